//! The line framing of stdio.

use std::time::Duration;

use mcp_dial::protocol::ProtocolVersion;
use mcp_dial::server::{Server, ServerOptions};
use mcp_dial::{Client, json};
use serde_json::Value;

use crate::support::*;

/// The id and the error code of each reply to `input`.
async fn replies(server: &Server, input: &str) -> Vec<Value> {
    let mut output = Vec::new();
    server.serve_io(input.as_bytes(), &mut output).await.unwrap();
    let lines = str::from_utf8(&output).unwrap().lines().map(|line| line.parse::<Value>().unwrap());
    lines.map(|reply| json!([reply["id"], reply["error"]["code"]])).collect()
}

#[tokio::test]
async fn each_bad_line_gets_an_error_and_the_next_is_served() {
    let server = server_with(ServerOptions::new().max_message_size(500));
    let start = |id| format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping","params":"#);
    let input = [
        "nonsense".to_owned(),
        " \r".to_owned(),
        r#"{"id":1,"method":"ping"}"#.to_owned(),
        start(2) + &format!(r#"{{"a":"{}"}}}}"#, "x".repeat(5000)),
        start(3).replace("ping", "initialize")
            + &format!(
                r#"{{"protocolVersion":"","capabilities":{{"experimental":{{"a":{}{}}}}}}}}}"#,
                "[".repeat(150),
                "]".repeat(150)
            ),
        start(4) + "[1]}",
        start(5) + "{}}",
    ];
    let expected =
        json!([[null, -32700], [1, -32600], [2, -32600], [3, -32602], [4, -32602], [5, null]]);
    assert_eq!(json!(replies(&server, &input.join("\n")).await), expected);
}

#[tokio::test(start_paused = true)]
async fn calls_get_time_to_finish_after_the_input_ends() {
    let server = server();
    let stall = Stall::added_to(&server);
    add(&server, "slow", |call| async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        ok(call).await
    });
    let call = |id, name| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}});
    let input = format!("{}\n{}\n", call(1, "stall"), call(2, "slow"));
    assert_eq!(replies(&server, &input).await, [json!([2, null])]);
    stall.cancelled.next().await;
}

#[tokio::test]
async fn requests_in_progress_are_limited_and_end_with_their_client() {
    let server = server_with(ServerOptions::new().max_requests(1));
    let stall = Stall::added_to(&server);
    let client = local(&server, Client::builder(), ProtocolVersion::V2026_07_28).await;
    tokio::spawn(client.call_tool("stall", ()));
    stall.started.next().await;
    let refused = client.call_tool("stall", ()).await.unwrap_err();
    assert!(refused.to_string().contains("max_requests"), "{refused}");
    client.close().await.unwrap();
    stall.cancelled.next().await;
}

#[tokio::test(start_paused = true)]
async fn serving_ends_if_nobody_reads_the_output() {
    let server = server();
    server.add_tool_fn("long", "word ".repeat(10_000), json!({"type": "object"}), ok).unwrap();
    for (count, option) in [(1, "shutdown_timeout"), (1000, "stall_timeout")] {
        let list =
            |id| format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": "tools/list"}));
        let input = String::from_iter((0..count).map(list));
        let (output, _unread) = tokio::io::duplex(64);
        let error = server.serve_io(input.as_bytes(), output).await.unwrap_err();
        assert!(error.to_string().contains(option), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_only_pauses_loses_nothing() {
    let mut client = crate::raw::Lines::new(&server());
    let text = "x".repeat(100_000);
    let call = json!({"name": "echo", "arguments": {"text": text}});
    client.send(crate::raw::request(1, "tools/call", call)).await;
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert_eq!(client.next().await["result"]["content"][0]["text"], text);
}
