//! Servers that are killed and started again under a connected client.

use mcp_dial::protocol::{LoggingLevel, SubscriptionFilter};
use mcp_dial::{Change, Client};
use serde_json::json;

use crate::everything::{FEATURES, STARTUP, assert_echoes};
use crate::support::{NOTE, Record, Server, await_change, eventually, text};

test_on!(the_next_call_restores_a_legacy_session: everything_stdio, everything_http, everything_sse);
async fn the_next_call_restores_a_legacy_session(mut server: Server) {
    let client = server.connect_with(Client::builder()).await;
    let heard = Record::notifications(&client);
    client.set_level(LoggingLevel::Warning).await.unwrap();
    client.subscribe(STARTUP).await.unwrap();
    let mut watch = client.watch(SubscriptionFilter::default().resource(FEATURES)).await.unwrap();

    server.restart().await;
    assert_echoes(&client).await;
    await_change(&mut watch, Change::Missed).await;

    // A server that has not been told the level logs this, ahead of the updates below.
    let unlogged = "demo://resource/dynamic/text/1";
    client.subscribe(unlogged).await.unwrap();
    text(client.call_tool("toggle-subscriber-updates", ())).await;
    await_change(&mut watch, Change::Resource(FEATURES.into())).await;
    eventually("the subscription is served", async || heard.updated(STARTUP)).await;
    assert!(!heard.logged(unlogged), "the log level was lost");
}

test_on!(a_legacy_watch_heals_with_no_call: everything_stdio, everything_http, everything_sse);
async fn a_legacy_watch_heals_with_no_call(mut server: Server) {
    let client = server.connect_with(Client::builder()).await;
    let mut watch = client.watch(SubscriptionFilter::default().resource(FEATURES)).await.unwrap();
    server.restart().await;
    await_change(&mut watch, Change::Missed).await;
    text(client.call_tool("toggle-subscriber-updates", ())).await;
    await_change(&mut watch, Change::Resource(FEATURES.into())).await;
}

test_on!(a_modern_watch_heals_with_no_call:
    typescript_stdio, typescript_http, python_stdio, python_http, python_sse);
async fn a_modern_watch_heals_with_no_call(mut server: Server) {
    let client = server.connect().await;
    let mut watch = client.watch(SubscriptionFilter::default().resource(NOTE)).await.unwrap();
    for _ in 0..2 {
        server.restart().await;
        await_change(&mut watch, Change::Missed).await;
        text(client.call_tool("touch", ())).await;
        await_change(&mut watch, Change::Resource(NOTE.into())).await;
    }
}

test_on!(a_call_in_flight_fails_and_is_not_run_again:
    typescript_stdio, typescript_http, python_stdio, python_http, python_sse);
async fn a_call_in_flight_fails_and_is_not_run_again(mut server: Server) {
    let client = server.connect().await;
    let running = async || text(client.call_tool("running", json!({}))).await;
    let call = tokio::spawn(client.call_tool("work", ()));
    eventually("the work starts", async || running().await == "1").await;

    server.restart().await;
    let error = call.await.unwrap().unwrap_err();
    assert!(error.may_have_run() && error.is_retryable(), "{error:?}");
    assert_eq!(running().await, "0");
}
