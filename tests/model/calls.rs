//! Running a model's calls.

use std::sync::Arc;
use std::time::Duration;

use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::Toolbox;
use mcp_dial::server::{Registry, ToolCall, text_result};
use mcp_dial::{Client, Error, ErrorKind, Hub, Stdio, json};
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc};

use crate::support::{client_of, echoing, for_apps_only, message, told, tool};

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
        for done in [message(*provider, &[]), json!({"role": "assistant", "content": "Done."})] {
            assert!(toolbox.run(&done).await.unwrap().messages.is_empty());
        }
        let other = if *provider == Bedrock { Anthropic } else { Bedrock };
        for wrong in [
            json!({"error": {"message": "quota"}}),
            json!("text"),
            message(other, &[("a", json!({}))]),
        ] {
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
async fn calls_run_together_up_to_the_limit_and_are_answered_in_order() {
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
    registry.add_proxy_tool(tool("wait", "Waits.", json!({})), wait).unwrap();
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
