//! A turn in three steps, with a person in between, and a turn that is stopped.

use std::future::pending;
use std::time::Duration;

use mcp_dial::json;
use mcp_dial::model::Provider::{self, *};
use mcp_dial::model::Status::*;
use mcp_dial::model::{Outcome, Reply, Status, ToolCall, Toolbox, Turn};
use mcp_dial::server::{Registry, text_result};
use tokio::sync::mpsc;

use crate::support::{client_of, echoing, message, read_only, tool};

fn registry() -> Registry {
    echoing([tool("delete", "Deletes.", json!({})), read_only(tool("list", "Lists.", json!({})))])
}

fn statuses(turn: &Turn) -> Vec<Status> {
    turn.outcomes.iter().map(Outcome::status).collect()
}

fn texts(turn: &Turn) -> Vec<&str> {
    turn.messages.iter().map(|message| message["content"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_reply_is_stored_while_a_person_decides() {
    let calls = [
        ("delete", json!({"id": 777})),
        ("list", json!({})),
        ("delete", json!({})),
        ("x", json!({})),
    ];
    let text = message(OpenAiChat, &calls).to_string().replace("777", "100000000000000000001");
    let reply = Toolbox::new(registry(), OpenAiChat).read(&text).await.unwrap();
    let asks = Vec::from_iter(reply.calls.iter().map(ToolCall::is_destructive));
    assert_eq!(asks, [true, false, true, false]);
    assert_eq!(reply.calls[0].tool.as_ref().unwrap().description.as_deref(), Some("Deletes."));
    assert_eq!(reply.calls[2].id.as_deref(), Some("c2"));
    let mut stored = json!(reply);

    let toolbox = Toolbox::new(client_of(&registry()), OpenAiChat);
    let mut reply: Reply = serde_json::from_value(stored.clone()).unwrap();
    reply.calls[0].arguments.insert("soft".into(), true.into());
    reply.calls[2].deny("Ann said no");
    let outcomes = toolbox.execute_all(&reply.calls, pending::<()>()).await;
    let turn = toolbox.answer(reply, outcomes);
    assert_eq!(statuses(&turn), [Succeeded, Succeeded, Denied, Failed]);
    assert_eq!(texts(&turn)[0], r#"delete {"id":100000000000000000001,"soft":true}"#);
    assert_eq!(texts(&turn)[2], "The tool did not run: Ann said no");

    stored["version"] = 2.into();
    assert!(serde_json::from_value::<Reply>(stored).unwrap_err().to_string().contains("newer"));
}

#[tokio::test]
async fn a_stored_call_of_version_1_runs_unless_its_tool_has_changed() {
    let stored = json!({
        "version": 1, "position": 0, "id": "c0", "name": "delete", "action": "call",
        "tool": {"name": "delete", "inputSchema": {}}, "arguments": "{\"id\":7}",
    });
    let (call, registry) = (serde_json::from_value::<ToolCall>(stored).unwrap(), registry());
    let toolbox = Toolbox::new(registry.clone(), OpenAiChat);
    assert_eq!(toolbox.execute(&call).await.result.unwrap().text(), r#"delete {"id":7}"#);

    registry.replace_tools(&echoing([tool("delete", "Deletes.", json!({"required": ["all"]}))]));
    let error = toolbox.execute(&call).await.result.unwrap_err();
    assert!(!error.may_have_run() && error.to_string().contains("changed"), "{error}");
}

#[tokio::test]
async fn every_call_is_answered_in_order_whatever_the_host_brings() {
    let toolbox = Toolbox::new(registry(), OpenAiChat);
    let calls = message(OpenAiChat, &vec![("list", json!({})); 3]);
    let reply = toolbox.read(&calls).await.unwrap();
    let own = Outcome::new(&reply.calls[2], Ok(text_result("from the host")));
    let outcomes = [own, toolbox.execute(&reply.calls[0]).await];
    let turn = toolbox.answer(reply, outcomes);
    assert_eq!(statuses(&turn), [Succeeded, Interrupted, Succeeded]);
    assert_eq!([texts(&turn)[0], texts(&turn)[2]], ["list {}", "from the host"]);
}

#[tokio::test]
async fn a_stopped_turn_keeps_what_has_finished_and_cancels_the_rest() {
    let (events, mut seen) = mpsc::unbounded_channel();
    let registry = registry();
    let hang = move |_| {
        // The server drops this sender when the call is cancelled.
        let (held, dropped) = tokio::sync::oneshot::channel::<()>();
        events.send(dropped).unwrap();
        async move {
            let _held = held;
            pending().await
        }
    };
    registry.add_proxy_tool(tool("hang", "Hangs.", json!({})), hang).unwrap();
    let toolbox = Toolbox::new(client_of(&registry), OpenAiChat);
    let calls = ["delete", "hang", "delete"].map(|name| (name, json!({})));

    let mut dropped = None;
    let started = async { dropped = seen.recv().await };
    let turn = toolbox.run_until(&message(OpenAiChat, &calls), started).await.unwrap();
    assert_eq!(statuses(&turn), [Succeeded, Interrupted, Interrupted]);
    assert_eq!(
        texts(&turn),
        [
            "delete {}",
            "The tool may have run, so check before you call it again: the turn was interrupted",
            "The tool did not run: the turn was interrupted",
        ]
    );
    assert!(tokio::time::timeout(Duration::from_secs(60), dropped.unwrap()).await.is_ok());
}

#[tokio::test]
async fn a_turn_that_is_stopped_from_the_start_runs_nothing() {
    for &provider in Provider::ALL {
        let calls = message(provider, &[("delete", json!({})), ("delete", json!({}))]);
        for toolbox in
            [Toolbox::new(registry(), provider), Toolbox::new(client_of(&registry()), provider)]
        {
            let turn = toolbox.run_until(&calls, async {}).await.unwrap();
            assert_eq!(statuses(&turn), [Interrupted, Interrupted]);
            assert_eq!(json!(turn.messages).to_string().matches("did not run").count(), 2);

            let mut reply = toolbox.read(&calls).await.unwrap();
            reply.calls[1].deny("no");
            let outcomes = toolbox.execute_all(&reply.calls, async {}).await;
            assert_eq!(statuses(&toolbox.answer(reply, outcomes)), [Interrupted, Denied]);
        }
    }
}
