//! Stopping.

mod request_state;
mod tasks;

use std::time::Duration;

use mcp_dial::futures::FutureExt;
use mcp_dial::protocol::SubscriptionFilter;
use mcp_dial::server::ServerOptions;
use mcp_dial::{Client, ErrorKind};
use tokio::io::AsyncWriteExt;

use crate::raw::{connect, head, http, status, until_closed};
use crate::support::*;

#[tokio::test]
async fn it_does_nothing_if_the_server_never_started() {
    let server = server();
    assert_eq!(server.shutdown().now_or_never(), Some(()));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    Client::connect(url).await.unwrap().ping().await.unwrap();
}

#[tokio::test]
async fn running_calls_finish_and_open_streams_do_not_hold_it_up() {
    let server = server_with(ServerOptions::new().shutdown_timeout(Duration::MAX));
    let (started, release) = (Events::new(), Events::new());
    let events = (started.clone(), release.clone());
    add(&server, "wait", move |call| {
        let (started, release) = events.clone();
        async move {
            started.happen();
            release.next().await;
            ok(call).await
        }
    });
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let clients = everywhere(&server, Client::builder().healing(false)).await;
    let mut running = Vec::new();
    for client in &clients {
        let watch = client.watch(SubscriptionFilter::new().tools()).await.unwrap();
        running.push((tokio::spawn(client.call_tool("wait", ())), watch));
        started.next().await;
    }

    let mut shutdown = Box::pin(server.shutdown());
    assert_eq!((&mut shutdown).now_or_never(), None);
    clients.iter().for_each(|_| release.happen());
    soon(shutdown).await;
    for (call, _watch) in running {
        assert_eq!(call.await.unwrap().unwrap().text(), "ok");
    }
    assert_eq!(Client::connect(url).await.unwrap_err().kind(), ErrorKind::Connect);
}

#[tokio::test]
async fn calls_that_outlast_the_timeout_are_cancelled() {
    let server = server_with(ServerOptions::new().shutdown_timeout(Duration::from_millis(20)));
    let stall = Stall::added_to(&server);
    let mut calls = Vec::new();
    for client in everywhere(&server, Client::builder()).await {
        calls.push(tokio::spawn(client.call_tool("stall", ())));
        stall.started.next().await;
    }
    soon(server.shutdown()).await;
    for call in calls {
        stall.cancelled.next().await;
        assert!(soon(call).await.unwrap().unwrap_err().may_have_run());
    }
}

#[tokio::test(start_paused = true)]
async fn every_call_of_it_waits_for_the_handlers() {
    let server = server();
    let stall = Stall::added_to(&server);
    let client = local(&server, Client::builder().healing(false), ERAS[0].clone()).await;
    tokio::spawn(client.call_tool("stall", ()));
    stall.started.next().await;
    let start = tokio::time::Instant::now();
    let shutdown = async || {
        server.shutdown().await;
        start.elapsed().as_secs()
    };
    assert_eq!(tokio::join!(shutdown(), shutdown()), (5, 5));
    stall.cancelled.next().await;
}

#[tokio::test]
async fn stalled_connections_end_with_it() {
    let options = ServerOptions::new().shutdown_timeout(Duration::from_millis(20));
    let server =
        server_with(options.stall_timeout(Duration::MAX).connection_idle_timeout(Duration::MAX));
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let mut sockets = Vec::new();
    for start in [String::new(), "POST /m".into(), head(&url, "", 100) + "{"] {
        let mut socket = connect(&url).await;
        socket.write_all(start.as_bytes()).await.unwrap();
        sockets.push(socket);
    }
    // Connections are accepted in order, so all have been once this is answered.
    assert_eq!(status(http().get(url.join("health").unwrap())).await, 200);
    soon(server.shutdown()).await;
    for socket in sockets {
        assert!(!until_closed(socket).await.contains("200 OK"));
    }
}
