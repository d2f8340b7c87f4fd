//! Sessions of Streamable HTTP, and their streams.

use std::time::{Duration, Instant};

use futures::StreamExt;
use mcp_dial::protocol::ProtocolVersion;
use mcp_dial::{Client, ErrorKind, json};
use wiremock::ResponseTemplate;

use crate::mock::{self, header, methods, received};
use crate::peer::*;

#[tokio::test]
async fn every_request_after_the_handshake_names_the_session_and_closing_deletes_it() {
    let server = mock::serve(Era::Legacy, |_, _| None).await;
    let client = Client::connect(http(server.uri())).await.unwrap();
    client.call_tool("echo", ()).await.unwrap();
    assert_eq!(client.session_id().as_deref(), Some(SESSION));
    client.close().await.unwrap();
    client.close().await.unwrap();

    assert_eq!(header(&received(&server, "initialize").await[0], "mcp-session-id"), None);
    for method in ["notifications/initialized", "GET", "tools/call", "DELETE"] {
        let [request] = &received(&server, method).await[..] else { panic!("not one {method}") };
        assert_eq!(header(request, "mcp-session-id"), Some(SESSION));
        assert_eq!(header(request, "mcp-protocol-version"), Some(LEGACY));
    }
    assert_fails(client.ping().await, ErrorKind::Closed, "closed");
}

#[tokio::test]
async fn a_detached_session_is_joined_without_a_handshake() {
    let server = mock::serve(Era::Legacy, |_, _| None).await;
    let quiet = || streamable(server.uri()).continuous_listening(false);
    let first = Client::connect(quiet()).await.unwrap();
    let (id, version) = (first.session_id().unwrap(), first.protocol_version().unwrap());
    first.detach().await.unwrap();
    drop(first);

    let second = Client::new(quiet().session(id));
    second.resume(version).await.unwrap();
    second.call_tool("echo", ()).await.unwrap();
    second.close().await.unwrap();
    assert_eq!(methods(&server).await[3..], ["tools/call", "DELETE"]);
    assert_eq!(header(&received(&server, "tools/call").await[0], "mcp-session-id"), Some(SESSION));
}

#[tokio::test]
async fn initialize_always_gets_a_new_session() {
    let server = mock::serve(Era::Legacy, |_, _| None).await;
    let client = Client::new(streamable(server.uri()).session("older"));
    client.resume(ProtocolVersion::V2025_11_25).await.unwrap();
    assert_eq!(client.session_id().as_deref(), Some("older"));
    client.initialize().await.unwrap();
    assert_eq!(header(&received(&server, "initialize").await[0], "mcp-session-id"), None);
    assert_eq!(client.session_id().as_deref(), Some(SESSION));
}

#[tokio::test]
async fn a_404_on_the_get_stream_leaves_the_session_alone() {
    let server =
        mock::serve(Era::Legacy, |m, _| (m == "GET").then(|| ResponseTemplate::new(404))).await;
    Client::connect(http(server.uri())).await.unwrap().call_tool("echo", ()).await.unwrap();
    assert_eq!(received(&server, "initialize").await.len(), 1);
}

#[tokio::test]
async fn a_server_that_answers_neither_get_nor_delete_holds_nothing_up() {
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    peer.hold("GET");
    peer.hold("DELETE");
    let brief = Duration::from_millis(200);
    let transport = streamable(peer.url()).listen_timeout(brief);
    let client = soon(Client::connect(transport.close_timeout(brief))).await.unwrap();
    peer.assert_serves(&client).await;
    soon(client.close()).await.unwrap();
    peer.next("GET").await.closed().await;
}

#[tokio::test]
async fn the_get_stream_is_open_on_connecting_and_resumes_after_a_delay() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    let mut heard = client.notifications();
    peer.hold("GET");
    peer.stream().write("id: 7\n");
    peer.stream().notify("notifications/first", json!({}));
    assert_eq!(soon(heard.next()).await.unwrap().unwrap().method(), "notifications/first");

    let ended = Instant::now();
    peer.stream().hang_up();
    assert_eq!(peer.next("GET").await.headers["last-event-id"], "7");
    assert!(ended.elapsed() >= Duration::from_millis(100));
}

#[tokio::test]
async fn a_broken_call_is_resumed_after_retry_and_never_sent_again() {
    for resumable in [true, false] {
        let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
        peer.hold("GET");
        let (call, request) = peer.call(&client).await;
        let broke = Instant::now();
        request.write("id: e1\nretry: 300\ndata:\n\n");
        request.hang_up();
        let resumed = peer.next("GET").await;
        assert!(broke.elapsed() >= Duration::from_millis(300));
        assert_eq!(resumed.headers["last-event-id"], "e1");
        if resumable {
            resumed.send(request.response(text("late")));
            assert_eq!(done(call).await.unwrap().text(), "late");
        } else {
            resumed.http(404, "", "");
            assert!(done(call).await.unwrap_err().may_have_run());
        }
        assert_eq!((peer.count("tools/call"), peer.count("initialize")), (1, 1));
    }
}

#[tokio::test]
async fn dropping_the_last_clone_deletes_the_session() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    let clone = client.clone();
    drop(client);
    peer.assert_serves(&clone).await;
    assert_eq!(peer.count("DELETE"), 0);
    drop(clone);
    assert_eq!(peer.next("DELETE").await.headers["mcp-session-id"], SESSION);
}

#[tokio::test]
async fn the_session_of_a_failed_handshake_is_deleted_but_not_one_that_was_only_named() {
    let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
    let named = Client::new(streamable(peer.url()).session("theirs"));
    named.start().await.unwrap();
    named.close().await.unwrap();

    peer.always("initialize", initialized("1999-01-01"));
    assert_fails(soon(Client::connect(http(peer.url()))).await, ErrorKind::Unsupported, "1999");
    assert_eq!(peer.next("DELETE").await.headers["mcp-session-id"], SESSION);
}

#[tokio::test]
async fn a_get_stream_that_is_refused_again_and_again_is_given_up() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    peer.on("GET", |stream| stream.http(404, "", ""));
    peer.stream().hang_up();
    // Skips the backoff. A clock that stayed paused would not wait for the sockets.
    let skip_ahead = async || {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(1)).await;
        tokio::time::resume();
        tokio::time::sleep(Duration::from_millis(2)).await;
    };
    for _ in 0..300 {
        skip_ahead().await;
    }
    assert!((5..=15).contains(&peer.count("GET")), "{:?}", peer.methods());
    peer.assert_serves(&client).await;
}

#[tokio::test]
async fn the_get_stream_opens_beside_the_end_of_the_handshake_or_else_after_it() {
    for is_refused_early in [false, true] {
        let peer = Peer::start(Wire::Streamable, Era::Legacy).await;
        peer.hold("GET");
        peer.hold("notifications/initialized");
        let connecting = tokio::spawn(Client::connect(peer.transport()));
        let mut stream = peer.next("GET").await;
        let initialized = peer.next("notifications/initialized").await;
        if is_refused_early {
            stream.http(400, "", "not initialized");
            initialized.acknowledge();
            stream = peer.next("GET").await;
        }
        stream.send(json!({"id": "early", "method": "ping"}));
        initialized.acknowledge();
        let _client = done(connecting).await.unwrap();
        assert_eq!(peer.next("answer").await.body["id"], "early");
    }
}
