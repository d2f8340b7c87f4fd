//! Streams that are refused, silent or cut are opened again, and replies come by odd ways.

use std::time::Duration;

use futures::StreamExt;
use mcp_dial::protocol::SubscriptionFilter;
use mcp_dial::{Change, Client, ErrorKind, json};

use crate::peer::*;

#[tokio::test]
async fn a_first_get_that_fails_or_stays_silent_is_tried_again() {
    let faults: [fn(&Incoming); 3] = [|r| r.http(409, "", ""), |r| r.http(500, "", ""), |_| {}];
    for fault in faults {
        let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
        peer.hold("GET");
        let transport = streamable(peer.url()).listen_timeout(Duration::ZERO);
        let client = soon(Client::connect(transport)).await.unwrap();
        let mut watch = soon(client.watch(SubscriptionFilter::new().tools())).await.unwrap();
        let first = peer.next("GET").await;
        fault(&first);
        peer.next("GET").await.write(":\n\n");
        assert_eq!(soon(watch.next()).await.unwrap().unwrap(), Change::Missed);
    }
}

#[tokio::test]
async fn a_first_listen_that_meets_a_fault_is_tried_again() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    let watching = tokio::spawn(client.watch(SubscriptionFilter::new().tools()));
    peer.next("subscriptions/listen").await.http(500, "", "");
    let listen = peer.next("subscriptions/listen").await;
    crate::changes::acknowledge(&listen, &json!({"toolsListChanged": true}));
    assert_eq!(done(watching).await.unwrap().acknowledged(), &SubscriptionFilter::new().tools());
}

#[tokio::test]
async fn resuming_goes_on_through_refusals_and_empty_streams() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    peer.hold("GET");
    let (call, request) = peer.call(&client).await;
    request.write("id: e1\ndata:\n\n");
    request.hang_up();
    for status in [503, 503, 200, 503, 200, 502] {
        peer.next("GET").await.http(status, "content-type: text/event-stream\r\n", "");
    }
    peer.next("GET").await.send(request.response(text("late")));
    assert_eq!(done(call).await.unwrap().text(), "late");
}

#[tokio::test]
async fn a_reply_may_come_on_the_get_stream_before_or_after_the_202() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    for early in [true, false] {
        let (call, request) = peer.call(&client).await;
        let (reply, acknowledge) =
            (|| peer.stream().send(request.response(text("there"))), || request.acknowledge());
        if early {
            reply()
        } else {
            acknowledge()
        }
        soon(client.ping()).await.unwrap();
        if early {
            acknowledge()
        } else {
            reply()
        }
        assert_eq!(done(call).await.unwrap().text(), "there");
    }
}

#[tokio::test]
async fn on_http_sse_a_reply_may_be_the_body_of_its_post() {
    let (peer, client) = Peer::pair(Wire::Sse, Era::Legacy).await;
    peer.on("tools/call", |r| r.http(200, "", r.response(text("here")).to_string()));
    assert_eq!(soon(client.call_tool("work", ())).await.unwrap().text(), "here");
}

#[tokio::test]
async fn output_that_is_framed_for_a_language_server_is_refused_at_once() {
    let peer = Peer::start(Wire::InProcess, Era::Legacy).await;
    for method in ["server/discover", "initialize"] {
        peer.on(method, |request| request.write("Starting\nContent-Length: 2\r\n\r\n{}"));
    }
    let outcome = soon(Client::connect(peer.transport())).await;
    assert_fails(outcome, ErrorKind::InvalidResponse, "one message on each line");
}

#[tokio::test]
async fn a_coding_that_was_not_offered_is_named() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    peer.on("tools/call", |r| r.http(200, "content-encoding: zstd\r\n", b"\x28\xb5\x2f\xfd"));
    assert_fails(soon(client.call_tool("work", ())).await, ErrorKind::InvalidResponse, "zstd");
}

#[cfg(feature = "cookies")]
#[tokio::test]
async fn cookies_go_back_to_the_server_but_not_from_one_user_to_another() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    peer.on("tools/call", |request| {
        let user = request.headers.get("x-user").map_or("nobody", String::as_str);
        let seen = request.response(text(request.headers.get("cookie").map_or("", String::as_str)));
        request.http(200, &format!("set-cookie: for={user}; Path=/\r\n"), seen.to_string());
    });
    let call = || client.call_tool("work", ());
    for (call, cookies) in [
        (call(), ""),
        (call().header("x-user", "ann"), ""),
        (call().header("x-user", "bob"), ""),
        (call(), "for=nobody"),
    ] {
        assert_eq!(soon(call).await.unwrap().text(), cookies);
    }
}
