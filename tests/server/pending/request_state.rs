//! `requestState`, and handlers that are kept between rounds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcp_dial::json;
use mcp_dial::server::{Server, ServerOptions, text_result};
use mcp_dial::url::Url;
use serde_json::Value;

use crate::raw::*;
use crate::support::*;

async fn replica(options: ServerOptions) -> Url {
    let server = server_with(options);
    for name in ["twice", "other"] {
        add(&server, name, |call| async move {
            let first = ask(&call.named("first"), "one").await?;
            Ok(text_result(first + &ask(&call, "two").await?))
        });
    }
    server.start_http("127.0.0.1:0").await.unwrap()
}

fn keyed(key: &str) -> ServerOptions {
    ServerOptions::new().request_state_key(key)
}

fn message(reply: &Value) -> &str {
    reply["error"]["message"].as_str().unwrap_or_else(|| panic!("no error in {reply}"))
}

#[tokio::test]
async fn servers_take_turns_within_a_process_with_a_shared_key_or_with_a_key_that_is_changing() {
    for (a, b) in [
        (ServerOptions::new(), ServerOptions::new()),
        (keyed("k"), keyed("k")),
        (keyed("old").request_state_key("new"), keyed("new").request_state_key("old")),
    ] {
        let (a, b, call) = (replica(a).await, replica(b).await, json!({"name": "twice"}));
        let first = reply(modern_call(&a, call.clone())).await;
        let second = reply(modern_call(&b, next_round(call.clone(), &first, "x"))).await;
        let third = reply(modern_call(&a, next_round(call, &second, "y"))).await;
        assert_eq!(third["result"]["content"][0]["text"], "xy");
    }
}

#[tokio::test]
async fn state_is_signed_by_default_and_tied_to_its_key_caller_and_request() {
    let tokens = |options: ServerOptions| options.bearer_token("ann", "a").bearer_token("bo", "b");
    let (url, stranger) =
        (replica(tokens(ServerOptions::new())).await, replica(tokens(keyed("x"))).await);
    let send = |url, token, params| reply(modern_call(url, params).bearer_auth(token));
    let call = json!({"name": "twice", "arguments": {"n": 1}});
    let first = send(&url, "a", call.clone()).await;
    let second = send(&url, "a", next_round(call.clone(), &first, "yes")).await;
    let last = next_round(call, &second, "!");
    let with = |member: &str, value: Value| {
        let mut changed = last.clone();
        changed[member] = value;
        changed
    };
    let forged = last["requestState"].as_str().unwrap().replace("yes", "no");
    for (url, token, params) in [
        (&stranger, "a", last.clone()),
        (&url, "b", last.clone()),
        (&url, "a", with("name", json!("other"))),
        (&url, "a", with("arguments", json!({"n": 2}))),
        (&url, "a", with("requestState", json!(forged))),
        (&url, "a", with("requestState", json!("{}"))),
    ] {
        assert!(message(&send(url, token, params).await).contains("`requestState` is not one"));
    }
    assert_eq!(send(&url, "a", last).await["result"]["content"][0]["text"], "yes!");
}

#[tokio::test]
async fn signed_state_expires_and_an_empty_key_signs_nothing() {
    let (url, call) =
        (replica(keyed("k").request_state_ttl(Duration::ZERO)).await, json!({"name": "twice"}));
    let first = reply(modern_call(&url, call.clone())).await;
    let late = reply(modern_call(&url, next_round(call.clone(), &first, "x"))).await;
    assert!(message(&late).contains("request_state_ttl"));
    let refused = reply(modern_call(&replica(keyed("")).await, call)).await;
    assert!(message(&refused).contains("request_state_key"));
}

#[tokio::test]
async fn a_named_answer_is_not_taken_for_a_question_that_has_changed() {
    let (server, runs) = (server(), Arc::new(AtomicUsize::new(0)));
    add(&server, "delete", move |call| {
        let question = if runs.fetch_add(1, SeqCst) == 0 { "one file" } else { "all files" };
        async move { Ok(text_result(ask(&call.named("sure"), question).await?)) }
    });
    let client = local(&server, shouting(), ERAS[1].clone()).await;
    assert_eq!(client.call_tool("delete", ()).await.unwrap().text(), "ALL FILES");
}

fn keeping(options: ServerOptions) -> (Server, Arc<AtomicUsize>, Events) {
    let (server, runs, ended) =
        (server_with(options), Arc::new(AtomicUsize::new(0)), Events::new());
    let shared = (runs.clone(), ended.clone());
    add(&server, "once", move |call| {
        let ((runs, ended), watched) = (shared.clone(), call.clone());
        async move {
            runs.fetch_add(1, SeqCst);
            tokio::spawn(async move {
                watched.cancelled().await;
                ended.happen();
            });
            call.keep_between_rounds();
            let (a, b) = tokio::try_join!(ask(&call, "a"), ask(&call, "b"))?;
            Ok(text_result(a + &b + &ask(&call, "c").await?))
        }
    });
    (server, runs, ended)
}

#[tokio::test]
async fn a_kept_handler_runs_once() {
    let (server, runs, _) = keeping(keyed("k"));
    for client in everywhere(&server, shouting()).await {
        assert_eq!(client.call_tool("once", ()).await.unwrap().text(), "ABC");
        assert_eq!(runs.swap(0, SeqCst), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn kept_handlers_are_limited_in_number_and_in_time_and_never_run_again() {
    let options =
        ServerOptions::new().max_paused_calls(1).request_state_ttl(Duration::from_secs(9));
    let (server, runs, ended) = keeping(options);
    let (mut client, call) = (Lines::new(&server), modern_params(json!({"name": "once"})));
    let first = client.call("tools/call", call.clone()).await;
    assert!(message(&client.call("tools/call", call.clone()).await).contains("max_paused_calls"));
    ended.next().await;
    ended.next().await;
    let late = client.call("tools/call", next_round(call, &first, "x")).await;
    assert!(message(&late).contains("request_state_ttl"));
    assert_eq!(runs.load(SeqCst), 2);
}
