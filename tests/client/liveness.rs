//! Whether a session or a peer is gone is settled by a ping.

use std::time::Duration;

use mcp_dial::{Client, ErrorKind, json};
use tokio::time::sleep;

use crate::peer::*;
use crate::tasks::{task, tasking};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn no_error_makes_a_tool_run_twice_while_its_session_answers() {
    for wire in [Wire::Streamable, Wire::Sse] {
        let (peer, client) = Peer::pair(wire, Era::Legacy).await;
        let checkout = r#"{"jsonrpc":"2.0","error":{"code":-32000,"message":"No valid session"}}"#;
        let errors = [(400, checkout), (400, "Server not initialized"), (404, ""), (404, checkout)];
        for (status, words) in errors {
            peer.on("tools/call", move |request| request.http(status, "", words));
            let error = soon(client.call_tool("pay", ())).await.unwrap_err();
            assert!(error.may_have_run() && error.status().unwrap() == status, "{error}");
        }
        assert_eq!((peer.count("tools/call"), peer.count("initialize")), (errors.len(), 1));
    }
}

#[tokio::test]
async fn a_call_that_fails_unlike_the_ping_is_not_sent_again() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    peer.lose_session(404, "");
    request.http(400, "", "Paid, and logged out");
    assert!(assert_fails(done(call).await, ErrorKind::Http, "Paid").may_have_run());
    peer.assert_serves(&client).await;
    assert_eq!((peer.count("tools/call"), peer.count("initialize")), (2, 2));
}

#[tokio::test]
async fn a_404_that_no_ping_can_settle_is_a_passing_fault_that_may_have_run() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    peer.on("ping", |ping| ping.hang_up());
    request.http(404, "", "");
    let error = assert_fails(done(call).await, ErrorKind::SessionExpired, "may be gone");
    assert!(error.may_have_run() && error.is_retryable());
    assert_eq!(peer.count("tools/call"), 1);
}

#[tokio::test]
async fn a_404_whose_body_is_cut_off_is_not_taken_for_the_pings() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    peer.lose_session(404, "");
    request.http(404, "content-length: 90\r\n", "{");
    assert!(assert_fails(done(call).await, ErrorKind::ConnectionLost, "404").may_have_run());
    assert_eq!(peer.count("tools/call"), 1);
}

#[tokio::test]
async fn a_session_that_fails_every_request_with_status_200_is_replaced() {
    const LOST: &str = r#"{"jsonrpc":"2.0","error":{"code":-32002,"message":"Who are you?"}}"#;
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    peer.lose_session(200, LOST);
    request.http(200, "", LOST);
    assert!(assert_fails(done(call).await, ErrorKind::Rpc, "Who").may_have_run());
    peer.assert_serves(&client).await;
    assert_eq!(peer.count("initialize"), 2);
}

#[tokio::test]
async fn a_tools_own_404_is_not_believed_because_the_session_was_given_up_meanwhile() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    let (call, request) = peer.call(&client).await;
    peer.hold("ping");
    let (other, other_request) = peer.call(&client).await;
    other_request.fail(-32000, "Slow down");
    peer.next("ping").await.fail(-32000, "Slow down");
    assert_fails(done(other).await, ErrorKind::Rpc, "Slow down");

    request.http(404, "", "Paid, but there is no such receipt");
    assert!(assert_fails(done(call).await, ErrorKind::Http, "Paid").may_have_run());
    assert_eq!(peer.count("tools/call"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_is_busy_holding_a_tasks_result_is_kept_for_max_request_time() {
    for (minutes, is_kept) in [(20, true), (40, false)] {
        let (peer, client) = tasking(Wire::InProcess, Era::Legacy, Client::builder()).await;
        peer.hold("ping");
        let call = tokio::spawn(client.call_tool("work", ()));
        peer.next("tasks/get").await.reply(task("input_required"));
        let held = peer.next("tasks/result").await;
        sleep(minutes * MINUTE).await;
        held.reply(text("at last"));
        match done(call).await {
            Ok(result) => assert!(is_kept && result.text() == "at last"),
            Err(error) => assert!(!is_kept && error.to_string().contains("max_request_time")),
        }
    }
}

/// A client whose one call has timed out, and the ping that followed.
async fn after_a_timeout() -> (Peer, Client, Incoming) {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    peer.hold("ping");
    assert_fails(client.call_tool("work", ()).await, ErrorKind::Timeout, "request_timeout");
    peer.next("tools/call").await;
    let ping = peer.next("ping").await;
    (peer, client, ping)
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_answers_not_even_a_ping_is_replaced() {
    let (peer, client, _ping) = after_a_timeout().await;
    sleep(2 * MINUTE).await;
    peer.assert_serves(&client).await;
    assert_eq!(peer.count("initialize"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_was_only_busy_is_kept_however_long_that_took() {
    let (peer, client, ping) = after_a_timeout().await;
    sleep(60 * MINUTE).await;
    ping.reply(json!({}));
    sleep(Duration::from_secs(1)).await;
    peer.assert_serves(&client).await;
    assert_eq!(peer.count("initialize"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_peer_is_not_replaced_under_a_call_that_was_given_more_time() {
    let (peer, client, _ping) = after_a_timeout().await;
    let patient = tokio::spawn(client.call_tool("slow", ()).request_timeout(60 * MINUTE));
    let request = peer.next("tools/call").await;
    sleep(10 * MINUTE).await;
    assert_fails(client.ping().await, ErrorKind::Timeout, "request_timeout");
    request.reply(text("at last"));
    assert_eq!(done(patient).await.unwrap().text(), "at last");
}

#[tokio::test(start_paused = true)]
async fn a_silent_peer_is_found_out_though_every_caller_gives_up_early() {
    let (peer, client) = Peer::pair(Wire::InProcess, Era::Legacy).await;
    peer.hold("ping");
    for _ in 0..20 {
        client.call_tool("work", ()).timeout(MINUTE / 6).await.unwrap_err();
    }
    assert_eq!(peer.count("initialize"), 2);
}
