//! A caller hears when a legacy server has lost what earlier tool calls left there.

use futures::StreamExt;
use mcp_dial::{Client, ErrorKind, json};

use crate::peer::*;

/// A client that has listed three tools and called one.
async fn after_a_call(wire: Wire, era: Era) -> (Peer, Client) {
    let (peer, client) = Peer::pair(wire, era).await;
    let tool = |name, hints| json!({"name": name, "annotations": hints});
    let listed = [
        tool("work", json!({})),
        tool("look", json!({"readOnlyHint": true})),
        tool("delete", json!({"destructiveHint": true})),
    ];
    peer.always("tools/list", json!({"tools": listed}));
    client.list_tools().await.unwrap();
    peer.assert_serves(&client).await;
    (peer, client)
}

async fn crash(peer: &Peer, client: &Client) {
    peer.stream().hang_up();
    until(|| !client.is_initialized()).await;
}

#[tokio::test]
async fn after_an_unseen_crash_one_tool_call_fails_unsent_and_says_why() {
    let (peer, client) = after_a_call(Wire::Stdio, Era::Legacy).await;
    crash(&peer, &client).await;
    peer.always("tools/call", text("ran"));
    client.list_tools().await.unwrap();
    client.call_tool("look", ()).await.unwrap();
    client.call_tool("work", ()).idempotent().await.unwrap();

    let error =
        assert_fails(client.call_tool("work", ()).await, ErrorKind::Restarted, "ended (exit");
    assert!(!error.may_have_run() && !error.is_retryable());
    assert_eq!(peer.count("tools/call"), 3);
    client.call_tool("delete", ()).await.unwrap();
}

#[tokio::test]
async fn all_calls_that_wait_for_the_restart_are_told() {
    let (peer, client) = after_a_call(Wire::Io, Era::Legacy).await;
    crash(&peer, &client).await;
    let (first, second) =
        tokio::join!(client.call_tool("work", ()), client.call_tool("delete", ()));
    assert_fails(first, ErrorKind::Restarted, "restarted");
    assert_fails(second, ErrorKind::Restarted, "restarted");
    peer.assert_serves(&client).await;
}

#[tokio::test]
async fn no_call_fails_for_a_loss_that_was_reported_or_cost_nothing() {
    let (peer, client) = after_a_call(Wire::Io, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    request.hang_up();
    assert_fails(done(call).await, ErrorKind::ConnectionLost, "closed");
    peer.assert_serves(&client).await;

    for (peer, client) in
        [after_a_call(Wire::Io, Era::Modern).await, Peer::pair(Wire::Io, Era::Legacy).await]
    {
        crash(&peer, &client).await;
        peer.assert_serves(&client).await;
    }
}

#[tokio::test]
async fn after_a_lost_http_session_only_a_destructive_tool_is_held_back() {
    let (peer, client) = after_a_call(Wire::Streamable, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    request.refuse_session(404, "");
    peer.next("tools/call").await.reply(text("healed"));
    assert_eq!(done(call).await.unwrap().text(), "healed");

    peer.always("tools/call", text("ran"));
    assert_fails(client.call_tool("delete", ()).await, ErrorKind::Restarted, "404");
    assert_eq!(peer.count("tools/call"), 3);
    client.call_tool("delete", ()).await.unwrap();
}

#[tokio::test]
async fn a_stream_of_items_does_not_take_its_cursor_to_a_new_connection() {
    let (peer, client) = Peer::pair(Wire::Io, Era::Legacy).await;
    peer.always("tools/list", with(tools(&["a"]), json!({"nextCursor": "2"})));
    let mut items = client.iter_tools();
    items.next().await.unwrap().unwrap();
    crash(&peer, &client).await;
    assert_fails(soon(items.next()).await.unwrap(), ErrorKind::SessionExpired, "list again");
    assert!(items.next().await.is_none());
    assert_eq!(peer.count("tools/list"), 1);
}

#[tokio::test]
async fn a_session_that_is_denied_like_its_ping_is_replaced_and_no_tool_is_sent_again() {
    for (status, is_replaced) in
        [(401, true), (403, true), (410, true), (408, false), (429, false), (500, false)]
    {
        let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
        let (call, request) = peer.call(&client).await;
        request.refuse_session(status, "no");
        assert_eq!(done(call).await.unwrap_err().status().unwrap(), status);
        peer.assert_serves(&client).await;
        assert_eq!(peer.count("tools/call"), 2, "{status}");
        assert_eq!(peer.count("initialize"), 1 + usize::from(is_replaced), "{status}");
    }
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    request.http(403, "", "not this tool");
    assert_fails(done(call).await, ErrorKind::Unauthorized, "not this tool");
    assert!(client.is_initialized());
}
