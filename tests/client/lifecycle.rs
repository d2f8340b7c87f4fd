//! Connecting and closing at awkward moments, and streams that stall or end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::FutureExt;
use mcp_dial::protocol::ElicitResult;
use mcp_dial::transport::InProcessServer;
use mcp_dial::{Client, ErrorKind, Io};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::peer::*;

#[tokio::test]
async fn calls_that_come_first_share_one_negotiation() {
    let peer = Peer::start(Wire::InProcess, Era::Legacy).await;
    let client = Client::new(peer.transport());
    soon(futures::future::try_join_all((0..10).map(|_| client.ping()))).await.unwrap();
    assert_eq!((peer.count("server/discover"), peer.count("initialize")), (1, 1));
}

#[tokio::test]
async fn closing_ends_a_negotiation() {
    for wire in [Wire::Streamable, Wire::Sse, Wire::Stdio] {
        let peer = Peer::start(wire, Era::Legacy).await;
        peer.hold("initialize");
        let client = Client::new(peer.transport());
        let call = tokio::spawn(client.call_tool("work", ()));
        let handshake = peer.next("initialize").await;
        soon(client.close()).await.unwrap();
        assert!(!assert_fails(done(call).await, ErrorKind::Closed, "closed").may_have_run());
        handshake.closed().await;
    }
}

#[tokio::test]
async fn a_close_that_is_dropped_still_ends_the_session() {
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Legacy).await;
    assert!(client.close().now_or_never().is_none());
    drop(client);
    assert_eq!(peer.next("DELETE").await.headers["mcp-session-id"], SESSION);
}

#[tokio::test]
async fn a_handler_may_close_the_client() {
    let builder = Client::builder().on_elicitation(|_, context| async move {
        context.client().close().await?;
        Ok(ElicitResult::cancel())
    });
    let (peer, client) = Peer::pair_with(Wire::Streamable, Era::Legacy, builder).await;
    let (call, request) = peer.call(&client).await;
    request.put(question());
    assert_fails(done(call).await, ErrorKind::Closed, "closed");
    assert_eq!(peer.next("DELETE").await.headers["mcp-session-id"], SESSION);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_calls_the_client_during_the_handshake_cannot_hang_it() {
    let builder = Client::builder().on_elicitation(|_, context| async move {
        context.client().ping().await?;
        Ok(ElicitResult::cancel())
    });
    let peer = Peer::start(Wire::InProcess, Era::Legacy).await;
    peer.on("initialize", |handshake| handshake.put(question()));
    let outcome = timeout(Duration::from_secs(7200), builder.connect(peer.transport())).await;
    assert_fails(outcome.expect("it hangs"), ErrorKind::Timeout, "request_timeout");
    assert_eq!(peer.count("initialize"), 1);
}

#[tokio::test]
async fn a_given_stream_is_used_until_it_ends() {
    let peer = Peer::start(Wire::InProcess, Era::Modern).await;
    let (ours, theirs) = tokio::io::duplex(64);
    tokio::spawn(peer.serve(theirs));
    let (reader, writer) = tokio::io::split(ours);
    let client = soon(Client::connect(Io::new(reader, writer))).await.unwrap();
    peer.assert_serves(&client).await;
    peer.stream().hang_up();
    assert_fails(soon(client.ping()).await, ErrorKind::Closed, "`Io::new` has no other");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_reads_holds_up_neither_a_call_nor_closing() {
    let (ours, _theirs) = tokio::io::duplex(16);
    let (reader, writer) = tokio::io::split(ours);
    let client = Client::new(Io::new(reader, writer));
    assert_fails(client.call_tool("work", ()).await, ErrorKind::Timeout, "request_timeout");
    soon(client.close()).await.unwrap();
}

/// Counts its connections, and answers the handshake with a version that never existed.
struct Unintelligible(Arc<AtomicUsize>);

impl InProcessServer for Unintelligible {
    fn serve(&self, stream: tokio::io::DuplexStream) -> futures::future::BoxFuture<'static, ()> {
        self.0.fetch_add(1, SeqCst);
        let (reader, mut writer) = tokio::io::split(stream);
        let mut lines = BufReader::new(reader).lines();
        Box::pin(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                let id = &serde_json::from_str::<serde_json::Value>(&line).unwrap()["id"];
                let reply = mcp_dial::json!({"jsonrpc": "2.0", "id": id, "result": initialized("1999-01-01")});
                writer.write_all(format!("{reply}\n").as_bytes()).await.unwrap();
            }
        })
    }
}

#[tokio::test]
async fn a_half_initialized_server_is_not_initialized_again() {
    let connections = Arc::<AtomicUsize>::default();
    let server = mcp_dial::InProcess::new(Unintelligible(connections.clone()));
    let client = Client::builder().legacy_protocol_only().build(server);
    for attempt in 1..=2 {
        assert_fails(client.initialize().await, ErrorKind::Unsupported, "1999-01-01");
        assert_eq!(connections.load(SeqCst), attempt);
    }
}

#[tokio::test]
async fn a_client_outlives_the_runtime_that_connected_it() {
    for wire in [Wire::Sse, Wire::InProcess] {
        let peer = Peer::start(wire, Era::Legacy).await;
        let transport = peer.transport();
        let connect = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(Client::connect(transport)).unwrap()
        };
        let client = tokio::task::spawn_blocking(connect).await.unwrap();
        peer.assert_serves(&client).await;
    }
}
