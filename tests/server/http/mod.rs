//! What the HTTP endpoints refuse, and their sessions.

mod access;

use std::time::Duration;

use mcp_dial::protocol::TaskSupport;
use mcp_dial::server::{
    JsonSchema, JsonSchemaProperty, ServerOptions, ToolCall, ToolDefinition, text_result,
};
use mcp_dial::{Client, json};
use serde_json::Value;

use crate::raw::*;
use crate::support::*;

#[tokio::test]
async fn host_and_origin_are_checked_on_both_transports() {
    let server =
        server_with(ServerOptions::new().allow_host("good.test").allow_origin("https://app.test"));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let sse = server.start_sse("127.0.0.1:0").await.unwrap();
    for (name, value, expected) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "GOOD.test:443", 200),
        ("host", "bad.test", 403),
        ("host", "localhost.bad.test", 403),
        ("host", "127.0.0.1.bad.test", 403),
        ("origin", "http://localhost:3000", 200),
        ("origin", "https://app.test", 200),
        ("origin", "http://app.test", 403),
        ("origin", "http://192.0.2.1", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(status(initialize(&url).header(name, value)).await, expected, "{value}");
        assert_eq!(status(http().get(sse.clone()).header(name, value)).await, expected, "{value}");
    }
    let message = post(&sse.join("message").unwrap(), "{}");
    assert_eq!(status(message.header("origin", "http://bad.test")).await, 403);
}

#[tokio::test]
async fn bad_requests_get_their_status() {
    let server = server_with(ServerOptions::new().max_message_size(200));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let list = || post(&url, request(1, "tools/list", json!({})));
    assert_eq!(status(post(&url, " ".repeat(201))).await, 413);
    assert_eq!(status(post(&url, "{")).await, 400);
    assert_eq!(status(post(&url, "[]")).await, 400);
    assert_eq!(status(http().post(url.clone()).body("{}")).await, 415);
    assert_eq!(status(http().get(url.clone())).await, 405);
    assert_eq!(status(list()).await, 400);
    assert_eq!(status(list().header("mcp-session-id", "unknown")).await, 404);
}

#[tokio::test]
async fn sessions_are_limited_and_ending_one_makes_room() {
    let server =
        server_with(ServerOptions::new().max_sessions(1).session_idle_timeout(Duration::MAX));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let id = open_session(&url).await;
    assert_eq!(status(initialize(&url)).await, 503);
    Client::connect(url.clone()).await.expect("a modern client needs no session");
    assert_eq!(status(http().delete(url.clone()).header("mcp-session-id", id)).await, 200);
    assert_eq!(status(initialize(&url)).await, 200);

    let sse = server.start_sse("127.0.0.1:0").await.unwrap();
    let stream = http().get(sse.clone()).send().await.unwrap();
    assert_eq!(status(http().get(sse.clone())).await, 503);
    drop(stream);
    soon(async { while status(http().get(sse.clone())).await != 200 {} }).await;
}

#[tokio::test]
async fn an_idle_session_gives_way_but_one_with_a_stream_does_not() {
    let server = server_with(ServerOptions::new().max_sessions(1));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let (old, new) = (open_session(&url).await, open_session(&url).await);
    let get = |id| http().get(url.clone()).header("mcp-session-id", id);
    assert_eq!(status(get(old)).await, 404);
    let _stream = get(new).send().await.unwrap();
    assert_eq!(status(initialize(&url)).await, 503);
}

#[tokio::test]
async fn a_flood_of_sessions_ends_those_of_its_own_identity() {
    let options =
        ServerOptions::new().max_sessions(4).bearer_token("ann", "a").bearer_token("bo", "b");
    let url = server_with(options).start_http("127.0.0.1:0").await.unwrap();
    let opened = initialize(&url).bearer_auth("a").send().await.unwrap();
    for _ in 0..10 {
        assert_eq!(status(initialize(&url).bearer_auth("b")).await, 200);
    }
    let ping = post(&url, request(2, "ping", json!({}))).bearer_auth("a");
    assert_eq!(
        status(ping.header("mcp-session-id", &opened.headers()["mcp-session-id"])).await,
        200
    );
}

#[tokio::test]
async fn a_session_gives_way_if_its_client_dies_during_a_question() {
    let server = server_with(ServerOptions::new().max_sessions(1));
    let tool = ToolDefinition::new("ask", "Asks.", JsonSchema::new());
    let handler = |call: ToolCall| async move { Ok(text_result(ask(&call, "one").await?)) };
    server.add_tool(tool.task_support(TaskSupport::Optional), handler).unwrap();
    for as_task in [false, true] {
        let url = server.start_http("127.0.0.1:0").await.unwrap();
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}});
        let opened = post(&url, request(1, "initialize", hello)).send().await.unwrap();
        let send = |method, params| {
            let id = &opened.headers()["mcp-session-id"];
            post(&url, request(2, method, params)).header("mcp-session-id", id).send()
        };
        let mut stream = if as_task {
            let started = send("tools/call", json!({"name": "ask", "task": {}})).await.unwrap();
            let started: Value = started.text().await.unwrap().parse().unwrap();
            send("tasks/result", json!({"taskId": started["result"]["task"]["taskId"]})).await
        } else {
            send("tools/call", json!({"name": "ask"})).await
        };
        let question = stream.as_mut().unwrap().chunk().await.unwrap().unwrap();
        assert!(str::from_utf8(&question).unwrap().contains("elicitation/create"));
        assert_eq!(status(initialize(&url)).await, 503);
        drop(stream);
        soon(async { while status(initialize(&url)).await != 200 {} }).await;
    }
}

#[tokio::test]
async fn every_message_of_a_batch_is_answered() {
    let url = server().start_http("127.0.0.1:0").await.unwrap();
    let batch: Value =
        (0..200).flat_map(|id| [request(id, "ping", json!({})), json!(id)]).collect();
    let reply = post(&url, batch).header("mcp-session-id", open_session(&url).await);
    let events = soon(reply.send().await.unwrap().text()).await.unwrap();
    assert_eq!(
        (events.matches("\"result\"").count(), events.matches("-32600").count()),
        (200, 200)
    );
}

#[tokio::test]
async fn a_batch_that_is_too_long_is_refused_whole() {
    let url = server().start_http("127.0.0.1:0").await.unwrap();
    let batch = |length| json!(vec![json!({"jsonrpc": "2.0", "method": "any"}); length]);
    assert_eq!(status(post(&url, batch(10_000))).await, 202);
    let refusal = post(&url, batch(10_001)).send().await.unwrap();
    assert_eq!(refusal.status(), 400);
    assert!(refusal.text().await.unwrap().contains("1 to 10000 messages"));
}

#[tokio::test]
async fn a_mirrored_argument_must_match_its_header() {
    let server = server();
    let region = JsonSchemaProperty::string().keyword("x-mcp-header", "Region");
    server
        .add_tool_fn("route", "Routes.", JsonSchema::new().optional("region", region), ok)
        .unwrap();
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let call =
        |arguments: Value| modern_call(&url, json!({"name": "route", "arguments": arguments}));
    let east = || call(json!({"region": "east"}));
    assert_eq!(status(east().header("mcp-param-region", "east")).await, 200);
    assert_eq!(status(east().header("mcp-param-region", "west")).await, 400);
    assert_eq!(status(east()).await, 400);
    assert_eq!(status(call(json!({}))).await, 200);
    assert_eq!(status(call(json!({})).header("mcp-param-region", "east")).await, 400);

    let client = Client::connect(url.clone()).await.unwrap();
    assert_eq!(client.call_tool("route", json!({"region": " 東 "})).await.unwrap().text(), "ok");
}
