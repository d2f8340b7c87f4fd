//! What goes into a line stream that is slow, full or broken.

use std::time::Duration;

use futures::future::join_all;
use mcp_dial::protocol::ProtocolVersion;
use mcp_dial::{Client, ErrorKind, Io, json};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream};
use tokio::time::timeout;

use crate::peer::*;

/// A client whose stream holds 16 bytes, and the server's end of it.
async fn narrow() -> (Client, BufReader<DuplexStream>) {
    let (ours, theirs) = tokio::io::duplex(16);
    let (reader, writer) = tokio::io::split(ours);
    let client = Client::builder().healing(false).build(Io::new(reader, writer));
    client.resume(ProtocolVersion::V2026_07_28).await.unwrap();
    (client, BufReader::new(theirs))
}

#[tokio::test]
async fn a_call_dropped_halfway_out_does_not_tear_its_line() {
    let (client, mut theirs) = narrow().await;
    tokio::select! {
        _ = client.call_tool("work", ()) => panic!("nobody answered this"),
        start = theirs.fill_buf() => assert!(!start.unwrap().contains(&b'\n')),
    }
    let mut lines = theirs.lines();
    for method in ["tools/call", "notifications/cancelled"] {
        let line = soon(lines.next_line()).await.unwrap().unwrap();
        assert_eq!(line.parse::<Value>().unwrap()["method"], method);
    }
}

#[tokio::test(start_paused = true)]
async fn senders_wait_for_a_slow_reader_and_closing_loses_none_of_their_lines() {
    let (client, mut theirs) = narrow().await;
    let count = |n: usize| client.notify("count", json!({"n": n}));
    let mut sent = 0;
    while let Ok(outcome) = timeout(Duration::from_secs(1), count(sent)).await {
        outcome.unwrap();
        sent += 1;
        assert!(sent < 1000, "nothing bounds the lines that wait");
    }
    let rest = async {
        for n in sent..1000 {
            count(n).await.unwrap();
        }
        client.close().await.unwrap();
    };
    let mut heard = String::new();
    soon(async { tokio::join!(rest, theirs.read_to_string(&mut heard)) }).await.1.unwrap();
    let heard = heard.lines().map(|line| line.parse::<Value>().unwrap()["params"]["n"].take());
    assert_eq!(Vec::from_iter(heard), Vec::from_iter(0..1000));
}

#[tokio::test]
async fn of_the_calls_on_a_broken_stream_only_the_one_begun_may_have_run() {
    let (client, mut theirs) = narrow().await;
    let calls = join_all((0..3).map(|_| client.call_tool("work", ())));
    let hang_up = async move { theirs.read_u8().await.unwrap() };
    let (outcomes, _) = soon(async { tokio::join!(biased; calls, hang_up) }).await;
    let ran = outcomes
        .into_iter()
        .map(|outcome| assert_fails(outcome, ErrorKind::ConnectionLost, "").may_have_run());
    assert_eq!(Vec::from_iter(ran), [true, false, false]);
}

#[tokio::test]
async fn a_childs_input_outlives_the_runtime_that_first_filled_it() {
    let (peer, client) = Peer::pair(Wire::Stdio, Era::Modern).await;
    peer.on("tools/call", |call| {
        call.reply(text(call.params()["arguments"]["long"].as_str().unwrap()))
    });
    let long = "x".repeat(1 << 20);
    let echo = || client.call_tool("echo", json!({"long": long}));
    let first = echo();
    let elsewhere = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.unwrap().block_on(first)
    };
    assert!(done(tokio::task::spawn_blocking(elsewhere)).await.unwrap().text() == long);
    assert!(soon(echo()).await.unwrap().text() == long);
    assert_eq!(peer.count("server/discover"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_given_up_before_any_of_it_is_written_is_never_sent() {
    let (client, mut theirs) = narrow().await;
    join_all((0..5).map(|_| client.call_tool("work", ()).timeout(Duration::from_secs(1)))).await;
    let mut heard = String::new();
    soon(async { tokio::join!(client.close(), theirs.read_to_string(&mut heard)) })
        .await
        .1
        .unwrap();
    assert_eq!(heard.matches("tools/call").count(), 1, "{heard}");
}
