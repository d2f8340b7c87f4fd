//! What one client can make the server hold, and for how long.

#[cfg(target_os = "linux")]
mod crowd;
mod revisions;

use std::sync::Arc;
use std::time::Duration;

use mcp_dial::intercept::Relay;
use mcp_dial::protocol::{CallToolResult, ClientCapabilities, InputRequest, RawJson, RpcError};
use mcp_dial::server::ServerOptions;
use mcp_dial::{Client, Error, ErrorKind, json};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::raw::*;
use crate::support::*;

fn cancellation(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

#[tokio::test]
async fn unread_batches_leave_room_for_others_and_no_task_after_shutdown() {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let options = ServerOptions::new().max_requests(200).shutdown_timeout(Duration::ZERO);
    let server = server_with(options);
    server.add_tool_fn("long", "word ".repeat(1000), json!({"type": "object"}), ok).unwrap();
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let session = format!("mcp-session-id: {}\r\n", open_session(&url).await);
    let mut sockets = Vec::new();
    for batch in 0..3u32 {
        let list = |id| request(batch * 10_000 + id, "tools/list", json!({}));
        let body = Value::from_iter((0..2500).map(list)).to_string();
        let mut socket = connect(&url).await;
        socket.write_all((head(&url, &session, body.len()) + &body).as_bytes()).await.unwrap();
        socket.readable().await.unwrap();
        sockets.push(socket);
    }
    for _ in 0..50 {
        assert_eq!(status(modern_call(&url, json!({"name": "long"}))).await, 200);
        assert!(tasks() < 200, "{}", tasks());
    }
    soon(server.shutdown()).await;
    soon(async {
        while tasks() > 0 {
            tokio::task::yield_now().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_session_cannot_take_the_last_requests() {
    let server = server_with(ServerOptions::new().max_requests(32));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let id = open_session(&url).await;
    for n in 0.. {
        let subscribe = request(1, "resources/subscribe", json!({"uri": format!("n://{n}")}));
        let answer = reply(post(&url, subscribe).header("mcp-session-id", &id)).await;
        if let Some(message) = answer["error"]["message"].as_str() {
            assert!(message.contains("max_requests") && n == 29, "{n}: {message}");
            break;
        }
    }
}

#[tokio::test]
async fn stalled_and_silent_connections_are_closed() {
    let brief = Duration::from_millis(50);
    let server = server_with(ServerOptions::new().stall_timeout(brief));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    for start in ["", "POST /mcp HT"] {
        let mut socket = connect(&url).await;
        socket.write_all(start.as_bytes()).await.unwrap();
        assert_eq!(until_closed(socket).await, "");
    }
    let mut upload = connect(&url).await;
    upload.write_all((head(&url, "", 100) + "{").as_bytes()).await.unwrap();
    let said = until_closed(upload).await;
    assert!(said.starts_with("HTTP/1.1 408") && said.contains("stall_timeout"), "{said}");

    let server = server_with(ServerOptions::new().connection_idle_timeout(brief));
    let mut idle = connect(&server.start_http("127.0.0.1:0").await.unwrap()).await;
    idle.write_all(b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n").await.unwrap();
    assert!(until_closed(idle).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_call_whose_reports_nobody_reads_is_ended() {
    let server = server_with(ServerOptions::new().stall_timeout(Duration::from_millis(200)));
    let stall = Stall::new();
    let own = stall.clone();
    add(&server, "flood", move |call| {
        tokio::spawn(own.clone().run(call.clone()));
        async move {
            loop {
                call.progress_with_message(1.0, None, "x".repeat(10_000)).await;
            }
        }
    });
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let mut params = modern_params(json!({"name": "flood"}));
    params["_meta"]["progressToken"] = 1.into();
    let body = request(1, "tools/call", params).to_string();
    let headers =
        "mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: flood\r\n";
    let mut socket = connect(&url).await;
    socket.write_all((head(&url, headers, body.len()) + &body).as_bytes()).await.unwrap();
    stall.cancelled.next().await;
}

#[tokio::test]
async fn memory_for_messages_is_limited_and_given_back() {
    let server = server_with(ServerOptions::new().max_buffered_bytes(1 << 20));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let client = Client::connect(url.clone()).await.unwrap();
    let echo = |size: usize| client.call_tool("echo", json!({"text": "{},".repeat(size / 3)}));
    let tiny_objects = json!({"text": "a", "more": vec![json!({"a": 1}); 5000]});
    let refused = client.call_tool("echo", tiny_objects).await.unwrap_err();
    assert!(refused.to_string().contains("max_buffered_bytes"), "{refused}");

    let mut upload = connect(&url).await;
    upload.write_all((head(&url, "", 900_000) + &" ".repeat(350_000)).as_bytes()).await.unwrap();
    let refused = soon(async {
        loop {
            // Its text is small enough that reading it cannot crowd the upload out.
            let objects = json!({"text": "a", "more": vec![json!({"a": 1}); 800]});
            if let Err(refused) = client.call_tool("echo", objects).await {
                break refused;
            }
        }
    });
    assert!(refused.await.to_string().contains("other messages are using"));
    echo(1000).await.unwrap();
    drop(upload);
    // A request and its result take three times the text: this fits, but not beside the upload.
    soon(async { while echo(200_000).await.is_err() {} }).await;
    let refused = echo(400_000).await.unwrap_err();
    assert!(refused.to_string().contains("its result was dropped"), "{refused}");
}

#[tokio::test]
async fn a_session_keeps_no_large_capabilities() {
    let url = server().start_http("127.0.0.1:0").await.unwrap();
    let capabilities = json!({"experimental": {"a": vec![json!({"a": 1}); 200]}});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities});
    let refusal = post(&url, request(1, "initialize", hello)).send().await.unwrap();
    assert!(!refusal.headers().contains_key("mcp-session-id"));
    assert!(refusal.text().await.unwrap().contains("max_capabilities_size"));
}

#[tokio::test]
async fn a_cancellation_that_overtakes_its_request_counts_but_a_late_one_does_not() {
    let url = server().start_http("127.0.0.1:0").await.unwrap();
    let id = open_session(&url).await;
    let send = async |message: Value| {
        let response = post(&url, message).header("mcp-session-id", &id).send().await.unwrap();
        response.text().await.unwrap()
    };
    let call =
        |id| request(id, "tools/call", json!({"name": "echo", "arguments": {"text": "ran"}}));
    send(cancellation(5)).await;
    assert!(!send(call(5)).await.contains("ran"));
    assert!(send(call(6)).await.contains("ran"));
    send(cancellation(6)).await;
    assert!(send(call(6)).await.contains("ran"));
}

#[tokio::test]
async fn a_request_and_its_result_count_until_the_response_is_read() {
    const MIB: usize = 1 << 20;
    let server = server_with(ServerOptions::new().max_buffered_bytes(65 * MIB / 2));
    // Large JSON is written as text, since a debug build is slow to encode it.
    let padded = |json: Value, size| json.to_string().replace("PAD", &"x".repeat(size));
    let mut big = CallToolResult::default();
    big.structured_content = serde_json::from_str(&padded(json!({"a": "PAD"}), 12 * MIB)).unwrap();
    add(&server, "big", move |_| std::future::ready(Ok(big.clone())));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let id = open_session(&url).await;
    let body = padded(request(1, "tools/call", json!({"name": "big", "pad": "PAD"})), 2 * MIB);
    let mut socket = connect(&url).await;
    let head = head(&url, &format!("mcp-session-id: {id}\r\n"), body.len());
    socket.write_all((head + &body).as_bytes()).await.unwrap();
    socket.readable().await.unwrap();
    // A refusal can also show as a reset, since the upload is not read to its end.
    let larger = padded(request(2, "ping", json!({"pad": "PAD"})), 6 * MIB);
    let is_served = async || {
        let sent = post(&url, &larger).header("mcp-session-id", &id).send().await;
        sent.is_ok_and(|response| response.status() == 200)
    };
    assert!(!is_served().await);
    let second = post(&url, request(3, "tools/call", json!({"name": "big"})));
    let dropped = reply(second.header("mcp-session-id", &id)).await;
    assert_eq!(dropped["error"]["data"], json!({"kind": "Limit", "mayHaveRun": true}));
    drop(socket);
    soon(async { while !is_served().await {} }).await;

    let long_id = json!({"jsonrpc": "2.0", "id": "x".repeat(5000), "method": "ping"});
    let refused = reply(post(&url, long_id).header("mcp-session-id", &id)).await;
    assert_eq!((&refused["id"], &refused["error"]["code"]), (&Value::Null, &json!(-32600)));
}

#[tokio::test]
async fn a_large_message_counts_twice_until_it_has_been_copied() {
    const MIB: usize = 1 << 20;
    let server = server_with(ServerOptions::new().max_buffered_bytes(10 * MIB));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let id = open_session(&url).await;
    let send = async |json: Value, size| {
        let body = json.to_string().replace("PAD", &"x".repeat(size));
        post(&url, body).header("mcp-session-id", &id).send().await.unwrap().text().await.unwrap()
    };
    // Only its last bytes are too many, so the refusal is not lost in a reset.
    let refused = send(request(1, "ping", json!({"pad": "PAD"})), 4 * MIB + 8192).await;
    assert!(refused.contains("the message needs too much"), "{refused}");

    // Decoded arguments take the place of the body, unless a batch still needs that.
    let call = |id| {
        request(id, "tools/call", json!({"name": "echo", "arguments": {"text": "ran", "a": "PAD"}}))
    };
    let alone = send(call(2), 3 * MIB).await;
    assert!(alone.contains(r#""text":"ran""#), "{alone}");
    let in_batch = send(json!([call(3), request(4, "ping", json!({}))]), 3 * MIB).await;
    assert!(in_batch.contains("max_buffered_bytes"), "{in_batch}");
}

#[tokio::test]
async fn a_relay_can_refuse_a_result_while_it_arrives() {
    struct Limit(usize);

    #[mcp_dial::async_trait]
    impl Relay for Limit {
        fn capabilities(&self) -> ClientCapabilities {
            ClientCapabilities::default()
        }

        async fn answer(&self, _: InputRequest) -> Result<RawJson, RpcError> {
            unreachable!()
        }

        fn receiving(&self, bytes: usize) -> mcp_dial::Result<()> {
            (bytes <= self.0).then_some(()).ok_or_else(|| Error::new(ErrorKind::Limit, "no room"))
        }
    }

    const SIZE: usize = 3 << 20;
    let server = server_with(ServerOptions::new());
    add(&server, "large", async |call| {
        // Each report is a message of its own, so together they may pass the limit.
        for step in 0..3 {
            call.progress_with_message(step.into(), None, "x".repeat(SIZE / 6)).await;
        }
        Ok(mcp_dial::server::text_result("x".repeat(SIZE)))
    });
    let client = Client::connect(server.start_http("127.0.0.1:0").await.unwrap()).await.unwrap();
    let name = serde_json::value::to_raw_value("large").unwrap();
    for is_streamed in [false, true] {
        let forward = |limit| {
            let call = client.forward("tools/call", [("name", &*name)], Arc::new(Limit(limit)));
            if is_streamed { call.on_progress(|_| ()) } else { call }
        };
        let result: CallToolResult = forward(SIZE + 1024).await.unwrap().parse().unwrap();
        assert!(result.text() == "x".repeat(SIZE));
        assert_eq!(forward(SIZE / 2).await.unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[tokio::test]
async fn the_limit_on_a_requests_head_can_be_set() {
    for (options, expected) in
        [(ServerOptions::new(), 200), (ServerOptions::new().max_head_size(16 << 10), 431)]
    {
        let url = server_with(options).start_http("127.0.0.1:0").await.unwrap();
        let client = mcp_dial::reqwest::Client::builder().no_proxy().build().unwrap();
        let health = client.get(url.join("/health").unwrap()).header("x-pad", "a".repeat(40 << 10));
        assert_eq!(health.send().await.unwrap().status(), expected);
    }
}

#[tokio::test]
async fn the_limits_on_a_batch_and_an_id_can_be_set_and_are_named() {
    let server = server_with(ServerOptions::new().max_batch_size(2).max_id_size(3));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let session = open_session(&url).await;
    let ping = |id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    for (body, option, is_refused) in [
        (json!([ping("a"), ping("b")]), "max_batch_size", false),
        (json!([ping("a"), ping("b"), ping("c")]), "max_batch_size", true),
        (ping("abc"), "max_id_size", false),
        (ping("abcd"), "max_id_size", true),
    ] {
        let reply = post(&url, body).header("mcp-session-id", &session).send().await.unwrap();
        let reply = reply.text().await.unwrap();
        assert_eq!(reply.contains(option), is_refused, "{reply}");
    }
}
