//! One call: as a future, with progress, cancelled, and its result.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, future, stream};
use mcp_dial::protocol::CallToolResult;
use mcp_dial::{Client, ErrorKind, json};
use serde_json::Value;

use crate::peer::*;

everywhere!(progress_comes_in_order_before_the_result);
async fn progress_comes_in_order_before_the_result(wire: Wire, era: Era) {
    const REPORTS: usize = 10_000;
    let (peer, client) = Peer::pair(wire, era).await;
    peer.on("tools/call", |request| {
        (0..REPORTS).for_each(|step| request.progress(step));
        request.reply(text("done"));
    });
    let (reports, heard) = std::sync::mpsc::channel();
    let call = client.call_tool("work", ());
    soon(call.on_progress(move |p| reports.send(p.progress as usize).unwrap())).await.unwrap();
    assert!(heard.try_iter().eq(0..REPORTS));
}

everywhere!(a_dropped_call_is_cancelled);
async fn a_dropped_call_is_cancelled(wire: Wire, era: Era) {
    let (peer, client) = Peer::pair(wire, era).await;
    let (call, request) = peer.call(&client).await;
    call.abort();
    request.assert_cancelled().await;
    request.reply(text("too late"));
    peer.assert_serves(&client).await;
    client.close().await.unwrap();
    let by_hanging_up = (wire, era) == (Wire::Streamable, Era::Modern);
    assert_eq!(peer.count("notifications/cancelled"), usize::from(!by_hanging_up));
}

everywhere!(closing_fails_the_calls_under_way);
async fn closing_fails_the_calls_under_way(wire: Wire, era: Era) {
    let (peer, client) = Peer::pair(wire, era).await;
    let (call, request) = peer.call(&client).await;
    soon(client.close()).await.unwrap();
    assert!(assert_fails(done(call).await, ErrorKind::Closed, "tools/call").may_have_run());
    assert!(!client.call_tool("work", ()).await.unwrap_err().may_have_run());
    request.closed().await;
}

#[tokio::test]
async fn a_call_is_a_lazy_future_that_fits_every_combinator() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
    peer.on("tools/call", |call| call.reply(text(&call.params()["arguments"]["n"].to_string())));
    let echo = |n: u32| client.call_tool("echo", json!({"n": n}));
    let number = |result: mcp_dial::Result<CallToolResult>| result.unwrap().parse::<u32>().unwrap();

    drop(echo(0));
    assert_eq!(number(done(tokio::spawn(echo(1))).await), 1);
    assert!(future::join_all((0..20).map(echo)).await.into_iter().map(number).eq(0..20));
    let unordered = stream::iter(0..20).map(echo).buffer_unordered(4).map(number);
    assert_eq!(unordered.collect::<Vec<_>>().await.iter().sum::<u32>(), 190);
    tokio::select! {
        result = echo(7) => assert_eq!(number(result), 7),
        _ = client.read_resource("never:answered") => panic!("nobody answered this"),
    }
    assert_eq!(peer.count("tools/call"), 42);
}

#[tokio::test]
async fn what_is_unknown_survives_a_round_trip() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let result = json!({
        "content": [
            {"type": "hologram", "depth": 3},
            {"type": "text", "text": "hi", "tone": "warm", "annotations": {"audience": ["robot"]}},
        ],
        "structuredContent": {"big": u64::MAX, "small": i64::MIN},
        "_meta": {"acme/cost": 2},
        "novel": [null],
    });
    let tool = json!({"name": "t", "inputSchema": {"x-y": 1}, "execution": {"taskSupport": "maybe"}, "new": 1});
    peer.always("tools/call", result.clone());
    peer.always("tools/list", json!({"tools": [tool]}));
    assert_eq!(json!(client.call_tool("t", ()).await.unwrap()), result);
    assert_eq!(json!(client.list_tools().await.unwrap()), json!([tool]));
}

#[test]
fn a_result_is_parsed_from_its_structure_or_its_text() {
    let parse = |result: Value| {
        serde_json::from_value::<CallToolResult>(result).unwrap().parse::<Vec<u8>>()
    };
    assert_eq!(parse(with(text("[1]"), json!({"structuredContent": [2]}))).unwrap(), [2]);
    assert_eq!(parse(text("[1]")).unwrap(), [1]);
    assert_fails(parse(text("one")), ErrorKind::InvalidResponse, "Vec<u8>");
    let failed = parse(with(text("disk full"), json!({"isError": true})));
    assert!(
        assert_fails(failed, ErrorKind::Tool, "disk full").detail::<CallToolResult>().is_some()
    );
}

#[cfg(feature = "validate")]
#[tokio::test]
async fn output_is_validated_without_fetching_anything() {
    let elsewhere = crate::mock::serve(Era::Modern, |_, _| None).await;
    let builder = Client::builder().validate_output(true);
    let (peer, client) = Peer::pair_with(Wire::InProcess, Era::Modern, builder).await;
    let listed = json!([
        {"name": "sum", "outputSchema": {"type": "object", "properties": {"sum": {"type": "integer"}}}},
        {"name": "maybe", "outputSchema": {"type": ["integer", "null"]}},
        {"name": "remote", "outputSchema": {"$ref": elsewhere.uri()}},
    ]);
    peer.always("tools/list", json!({"tools": listed}));
    peer.on("tools/call", |call| call.reply(call.params()["arguments"].clone()));
    let sum = |sum: Value| json!({"structuredContent": {"sum": sum}});

    client.call_tool("sum", sum(json!(3))).await.unwrap();
    client.call_tool("maybe", json!({"structuredContent": null})).await.unwrap();
    assert!(client.call_tool("sum", json!({"isError": true})).await.unwrap().is_error());
    for (tool, result, words) in [
        ("sum", sum(json!("three")), "/sum"),
        ("sum", text("3"), "no structured content"),
        ("remote", sum(json!(3)), "cannot fetch"),
    ] {
        assert_fails(client.call_tool(tool, result).await, ErrorKind::InvalidResponse, words);
    }
    assert_eq!(peer.count("tools/list"), 1);
    assert!(crate::mock::methods(&elsewhere).await.is_empty());
}

#[tokio::test]
async fn callbacks_run_in_the_order_added_and_survive_a_panic() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    let heard = Arc::new(Mutex::new(Vec::new()));
    let listener = |name: &'static str| {
        let heard = heard.clone();
        move |n: &mcp_dial::protocol::Notification| {
            heard.lock().unwrap().push(format!("{name} {}", n.method()))
        }
    };
    client.on_notification(listener("first"));
    client.on_notification(|_| panic!("a careless callback"));
    let (handle, late) = (client.clone(), listener("late"));
    client.on_notification(move |_| handle.on_notification(late.clone()));
    peer.stream().notify("a", json!({}));
    peer.stream().notify("b", json!({}));
    client.ping().await.unwrap();
    assert_eq!(*heard.lock().unwrap(), ["first a", "first b", "late b"]);
    client.close().await.unwrap();
}

#[tokio::test]
async fn a_call_keeps_its_client_alive() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
    peer.always("tools/call", text("done"));
    let call = client.call_tool("work", ());
    drop(client);
    assert_eq!(soon(call).await.unwrap().text(), "done");
    peer.stream().closed().await;
}

#[tokio::test]
async fn a_broken_listing_does_not_stop_a_call() {
    let peer = Peer::start(Wire::InProcess, Era::Legacy).await;
    let tasks = json!({"capabilities": {"tasks": {"requests": {"tools": {"call": {}}}}}});
    peer.always("initialize", with(initialized(LEGACY), tasks));
    peer.always("tools/list", json!({"tools": [{"title": "has no name"}]}));
    peer.assert_serves(&Client::connect(peer.transport()).await.unwrap()).await;
    assert_eq!(peer.count("tools/list"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_may_have_a_request_timeout_of_its_own() {
    let (_peer, client) = Peer::pair(Wire::InProcess, Era::Modern).await;
    for seconds in [1, 600] {
        let began = tokio::time::Instant::now();
        let call = client.call_tool("work", ()).request_timeout(Duration::from_secs(seconds));
        assert_fails(call.await, ErrorKind::Timeout, "request_timeout");
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
}
