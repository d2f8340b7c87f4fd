//! Running a model's calls.

use std::sync::Arc;
use std::time::Duration;

use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::{Status, ToolSource, Toolbox};
use mcp_dial::server::{Registry, ToolCall, text_result};
use mcp_dial::{Client, Error, ErrorKind, Hub, Stdio, json};
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc};

use crate::support::{client_of, echoing, for_apps_only, message, read_only, told, tool};

fn registry() -> Registry {
    let schema = json!({"type": "object", "properties": {"q": {"type": "string"}, "n": {"type": "integer"}}});
    let hidden = for_apps_only(tool("find_secrets", "Finds.", json!({})));
    echoing([tool("find_notes", "Finds.", schema), hidden])
}

#[tokio::test]
async fn each_provider_is_answered_in_its_own_form() {
    let text = r#"find_notes {"q":"a"}"#;
    for (provider, expected) in [
        (OpenAiChat, json!({"role": "tool", "tool_call_id": "c0", "content": text})),
        (OpenAiResponses, json!({"type": "function_call_output", "call_id": "c0", "output": text})),
        (
            Anthropic,
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c0", "is_error": false, "content": [{"type": "text", "text": text}]}]}),
        ),
        (
            Gemini,
            json!({"role": "user", "parts": [{"functionResponse": {"id": "c0", "name": "find_notes", "response": {"output": text}}}]}),
        ),
        (
            Bedrock,
            json!({"role": "user", "content": [{"toolResult": {"toolUseId": "c0", "content": [{"text": text}]}}]}),
        ),
    ] {
        let toolbox = Toolbox::new(client_of(&registry()), provider);
        let message = message(provider, &[("find_notes", json!({"q": "a"}))]);
        let response = match provider {
            OpenAiChat => json!({"choices": [{"message": message}]}),
            OpenAiResponses => json!({"output": [{"type": "reasoning"}, message[0]]}),
            Gemini => json!({"candidates": [{"content": message}]}),
            Bedrock => json!({"output": {"message": message}}),
            _ => message["content"].clone(),
        };
        for given in [message, response] {
            assert_eq!(json!(toolbox.run(&given).await.unwrap().messages), json!([expected]));
        }
    }
}

#[tokio::test]
async fn a_message_without_calls_ends_the_loop_and_a_wrong_one_is_an_error() {
    for provider in Provider::ALL {
        let toolbox = Toolbox::new(client_of(&registry()), *provider);
        let turn = toolbox.run(&message(*provider, &[])).await.unwrap();
        assert!(turn.is_final() && turn.history().next().is_none(), "{provider}");
        let other = if *provider == Bedrock { Anthropic } else { Bedrock };
        for wrong in [json!("text"), message(other, &[("a", json!({}))])] {
            assert_eq!(toolbox.run(&wrong).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    }
}

#[tokio::test]
async fn a_hubs_names_and_arguments_are_mapped_back() {
    let hub = Hub::default();
    hub.add_client("1st", client_of(&registry()));
    hub.settled().await;
    for (provider, arguments) in
        [(Gemini, json!({"q": "a"})), (OpenAiChatStrict, json!({"q": "a", "n": null}))]
    {
        let toolbox = Toolbox::new(hub.clone(), provider);
        let definitions = toolbox.definitions().await.unwrap();
        let name = definitions.iter().next().unwrap().name();
        assert_eq!(name.starts_with("_1st__find_notes_"), provider == Gemini);
        let turn = toolbox.run(&message(provider, &[(name, arguments)])).await.unwrap();
        assert_eq!(turn.outcomes[0].tool_name, "1st__find_notes");
        assert_eq!(turn.outcomes[0].result.as_ref().unwrap().text(), r#"find_notes {"q":"a"}"#);
        if provider == Gemini {
            assert_eq!(turn.messages[0]["parts"][0]["functionResponse"]["name"], name);
        }
    }
}

#[tokio::test]
async fn a_bad_call_is_an_error_for_the_model_and_spoils_no_other() {
    let toolbox = Toolbox::new(client_of(&registry()), OpenAiChat);
    let calls = [
        (
            "notes",
            "{}",
            r#"The tool did not run: there is no tool named "notes"; the closest are find_notes"#,
        ),
        (
            "find_secrets",
            "{}",
            r#"The tool did not run: there is no tool named "find_secrets"; the closest are find_notes"#,
        ),
        (
            "find_notes",
            r#"{"q": "#,
            "The tool did not run: the arguments are not valid JSON: EOF while parsing a value at line 1 column 6",
        ),
        ("find_notes", "[1]", "The tool did not run: the arguments must be a JSON object"),
        ("find_notes", "", "find_notes {}"),
    ];
    let written = calls.map(|(name, arguments, _)| json!({"id": "c", "function": {"name": name, "arguments": arguments}}));
    let turn = toolbox.run(&json!({"role": "assistant", "tool_calls": written})).await.unwrap();
    let texts: Vec<_> = turn.messages.iter().map(|it| it["content"].as_str().unwrap()).collect();
    assert_eq!(texts, calls.map(|(.., text)| text));
}

#[tokio::test]
async fn a_tool_that_was_hidden_since_the_offer_cannot_be_called() {
    let registry = registry();
    let toolbox = Toolbox::new(client_of(&registry), OpenAiChat);
    assert_eq!(toolbox.definitions().await.unwrap().iter().len(), 1);
    registry.replace_tools(&echoing([for_apps_only(tool("find_notes", "Finds.", json!({})))]));
    assert!(told(&toolbox, "find_notes", json!({})).await.contains("there is no tool named"));
}

#[tokio::test]
async fn a_failure_says_whether_the_tool_may_have_run() {
    let failing = |kind| {
        let fail = move |_, _| async move { Err(Error::new(kind, "stderr: token=abc")) };
        Toolbox::new(client_of(&registry()), OpenAiChat).call_with(fail)
    };
    assert_eq!(
        told(&failing(ErrorKind::ConnectionLost), "find_notes", json!({})).await,
        "The tool may have run, so check before you call it again: the connection to its server was lost"
    );
    let missing = Toolbox::new(Client::new(Stdio::command("no-such-mcp-server")), OpenAiChat);
    assert_eq!(missing.definitions().await.unwrap_err().kind(), ErrorKind::Connect);
    assert_eq!(
        told(&missing, "a", json!({})).await,
        "The tool did not run: its server could not be reached"
    );

    for (provider, flag, set) in [
        (Anthropic, "/content/0/is_error", json!(true)),
        (Bedrock, "/content/0/toolResult/status", json!("error")),
        (
            Gemini,
            "/parts/0/functionResponse/response/error",
            json!(r#"The tool did not run: there is no tool named "x""#),
        ),
    ] {
        let toolbox = Toolbox::new(client_of(&registry()), provider);
        let turn = toolbox.run(&message(provider, &[("x", json!({}))])).await.unwrap();
        assert_eq!(turn.messages[0].pointer(flag), Some(&set));
    }
}

// Time is paused, so a timeout passes only once every task waits.
#[tokio::test(start_paused = true)]
async fn read_only_calls_run_together_up_to_the_limit_and_are_answered_in_order() {
    let (started, mut starts) = mpsc::unbounded_channel();
    let gates: Arc<[Semaphore]> = (0..5).map(|_| Semaphore::new(0)).collect();
    let (registry, waiting) = (Registry::new(), Arc::clone(&gates));
    let wait = move |call: ToolCall| {
        let (started, gates) = (started.clone(), Arc::clone(&waiting));
        async move {
            let n = call.arg_f64("n").unwrap() as usize;
            started.send(n).unwrap();
            drop(gates[n].acquire().await);
            Ok(text_result(n.to_string()))
        }
    };
    registry.add_proxy_tool(read_only(tool("wait", "Waits.", json!({}))), wait).unwrap();
    let toolbox = Toolbox::new(client_of(&registry), OpenAiChat).concurrency(2);
    let calls: Vec<_> = (0..5).map(|n| ("wait", json!({"n": n}))).collect();
    let turn = tokio::spawn(async move { toolbox.run(&message(OpenAiChat, &calls)).await });

    let mut next =
        async || tokio::time::timeout(Duration::from_secs(1), starts.recv()).await.ok().flatten();
    assert_eq!(next().await.unwrap() + next().await.unwrap(), 1);
    // The first call stays open, and holds up none of the others.
    for n in 1..4 {
        assert_eq!(next().await, None);
        gates[n].add_permits(1);
        assert_eq!(next().await, Some(n + 1));
    }
    gates[4].add_permits(1);
    gates[0].add_permits(1);
    let answers: Vec<Value> = turn.await.unwrap().unwrap().messages;
    for (n, answer) in answers.iter().enumerate() {
        assert_eq!(
            *answer,
            json!({"role": "tool", "tool_call_id": format!("c{n}"), "content": n.to_string()})
        );
    }
    assert_eq!(answers.len(), 5);
}

/// Tools that log when each call starts and ends. A call takes as many seconds as its `n` says.
fn logging(log: &Arc<std::sync::Mutex<Vec<String>>>) -> Registry {
    let registry = Registry::new();
    for tool in [tool("edit", "Edits.", json!({})), read_only(tool("read", "Reads.", json!({})))] {
        let log = Arc::clone(log);
        let work = move |call: ToolCall| {
            let log = Arc::clone(&log);
            async move {
                let n = call.arg_f64("n").unwrap() as u64;
                log.lock().unwrap().push(format!("+{n}"));
                tokio::time::sleep(Duration::from_secs(n)).await;
                log.lock().unwrap().push(format!("-{n}"));
                Ok(text_result("done"))
            }
        };
        registry.add_proxy_tool(tool, work).unwrap();
    }
    registry
}

#[tokio::test(start_paused = true)]
async fn a_call_that_may_write_keeps_its_place_on_its_server() {
    let log = Arc::default();
    let hub = Hub::default();
    hub.add_client("a", client_of(&logging(&log)));
    hub.add_client("b", client_of(&logging(&log)));
    hub.settled().await;
    let toolbox = Toolbox::new(hub.and(logging(&log)), OpenAiChat);
    for (calls, expected) in [
        ([("a__edit", 3), ("a__edit", 2), ("a__read", 1)], "+3 -3 +2 -2 +1 -1"),
        ([("a__read", 3), ("a__read", 2), ("a__edit", 1)], "+3 +2 -2 -3 +1 -1"),
        ([("a__edit", 5), ("b__edit", 2), ("b__edit", 1)], "+5 +2 -2 +1 -1 -5"),
        // A source that names no server may share its state with any.
        ([("a__edit", 3), ("read", 2), ("b__edit", 1)], "+3 -3 +2 -2 +1 -1"),
    ] {
        let calls = calls.map(|(name, n)| (name, json!({"n": n})));
        toolbox.run(&message(OpenAiChat, &calls)).await.unwrap();
        assert_eq!(std::mem::take(&mut *log.lock().unwrap()).join(" "), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_call_that_reports_progress_does_not_time_out() {
    let registry = Registry::new();
    let work = |call: ToolCall| async move {
        for step in 1..=11 {
            tokio::time::sleep(Duration::from_secs(6)).await;
            call.progress(step.into(), None).await;
        }
        Ok(text_result("done"))
    };
    registry.add_proxy_tool(tool("work", "Works.", json!({})), work).unwrap();
    let hub = Hub::default();
    hub.add_client("a", client_of(&registry));
    hub.settled().await;
    assert_eq!(told(&Toolbox::new(hub, OpenAiChat), "a__work", json!({})).await, "done");
    let toolbox = Toolbox::new(client_of(&registry), OpenAiChat);
    assert_eq!(told(&toolbox, "work", json!({})).await, "done");
}

#[tokio::test]
async fn a_refusal_by_the_host_is_a_call_that_did_not_run() {
    let refuse = |_, _| async { Err(Error::new(ErrorKind::Refused, "not today")) };
    let server = mcp_dial::server::Server::from_registry("test", "1", &registry());
    let guarded = Client::builder().intercept(|request, next| async move {
        match request.method() {
            "tools/call" => Err("not today".into()),
            _ => Ok(next.run(request).await?),
        }
    });
    for toolbox in [
        Toolbox::new(registry(), OpenAiChat).call_with(refuse),
        Toolbox::new(guarded.build(mcp_dial::InProcess::new(server)), OpenAiChat),
    ] {
        let turn = toolbox.run(&message(OpenAiChat, &[("find_notes", json!({}))])).await.unwrap();
        let text = turn.messages[0]["content"].as_str().unwrap();
        assert!(
            text.starts_with("The tool did not run: ") && text.ends_with("not today"),
            "{text}"
        );
        assert_eq!(turn.outcomes[0].status(), Status::Denied);
    }
}

#[tokio::test]
async fn arguments_keep_their_digits_on_every_way_to_the_tool() {
    const DIGITS: &str = "[100000000000000000001,0.1234567890123456789012]";
    let schema =
        json!({"properties": {"n[]": {"type": "array", "items": {"type": "number"}}, "more": {}}});
    let registry = echoing([tool("t", "A tool.", schema)]);
    for &provider in Provider::ALL {
        let name = match provider {
            Anthropic | Gemini | Bedrock => "n__",
            _ => "n[]",
        };
        let direct = ("t", json!({name: [777]}));
        let searched = ("call_tool", json!({"name": "t", "arguments": r#"{"n[]":[777]}"#}));
        for (call, above) in [(direct, 9), (searched, 0)] {
            let text = message(provider, &[call]).to_string().replace("[777]", DIGITS);
            let toolbox = Toolbox::new(client_of(&registry), provider).search_above(above);
            let turn = toolbox.run(&text).await.unwrap();
            let echoed = turn.outcomes[0].result.as_ref().unwrap().text();
            assert_eq!(echoed, format!(r#"t {{"n[]":{DIGITS}}}"#), "{provider}");
            let kept = json!(turn.reply.messages).to_string().replace('"', "");
            assert!(kept.contains(DIGITS), "{kept}");
        }
    }
}

#[tokio::test]
async fn after_a_restart_the_later_calls_of_the_message_do_not_write() {
    let tools = [tool("edit", "Edits.", json!({})), read_only(tool("read", "Reads.", json!({})))];
    for kind in [ErrorKind::Restarted, ErrorKind::ConnectionLost] {
        let toolbox = Toolbox::new(echoing(tools.clone()), OpenAiChat);
        let toolbox = toolbox.call_with(move |_, arguments| async move {
            match arguments.is_empty() {
                true => Ok(text_result("done")),
                false => Err(Error::new(kind, "stderr: token=abc")),
            }
        });
        let calls = [("edit", json!({"crash": true})), ("edit", json!({})), ("read", json!({}))];
        let answers = toolbox.run(&message(OpenAiChat, &calls)).await.unwrap().messages;
        assert!(!answers[0].to_string().contains("token"));
        let refusal = "The tool did not run: its server has restarted, and has lost its state";
        assert_eq!([&answers[1]["content"], &answers[2]["content"]], [refusal, "done"]);
    }
}
