//! Sessions with server-everything (legacy) and with the official SDKs (2026-07-28).

use std::pin::pin;
use std::sync::{Arc, Mutex};

use mcp_dial::futures::StreamExt;
use mcp_dial::futures::future::{Either, join_all, select};
use mcp_dial::protocol::{CreateMessageResult, ElicitResult, Root, SubscriptionFilter};
use mcp_dial::{Change, Client, Watch, json};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;

use crate::{interlude, later, text, until};

/// A client whose user answers through JavaScript.
async fn connect(url: &str, answer: &'static str) -> Client {
    let builder = Client::builder()
        .roots([Root::new("file:///project")])
        .on_elicitation(move |_, _| {
            SendWrapper::new(async move {
                let typed = later(answer).await.as_string().unwrap();
                let values: mcp_dial::serde_json::Value = typed.parse()?;
                Ok(ElicitResult::accept(values))
            })
        })
        .on_sampling(|request, _| async move {
            let prompt = request.messages[0].content.blocks()[0].as_text().unwrap();
            Ok(CreateMessageResult::text(format!("Hello, {prompt}"), "greeter"))
        });
    builder.connect(url).await.unwrap()
}

/// Gives the protocol's version, and the results of 20 calls that are made at once.
#[wasm_bindgen]
pub async fn call_many(url: &str, tool: &str) -> Vec<String> {
    let client = Client::connect(url).await.unwrap();
    let calls = (0..20).map(|a| text(client.call_tool(tool, json!({"a": a, "b": 100}))));
    let mut all = join_all(calls).await;
    all.insert(0, client.protocol_version().unwrap().as_str().into());
    client.close().await.unwrap();
    all
}

#[wasm_bindgen]
pub async fn call_with_input(url: &str, tool: &str, arguments: &str) -> String {
    let client = connect(url, r#"{"name": "Zoë 北", "interpretation": "snake"}"#).await;
    let arguments: mcp_dial::serde_json::Value = arguments.parse().unwrap();
    let result = text(client.call_tool(tool, arguments)).await;
    client.close().await.unwrap();
    result
}

/// Gives the first three reports of a call, and whether the call was still running then.
#[wasm_bindgen]
pub async fn progress(url: &str, tool: &str, arguments: &str) -> String {
    let client = Client::connect(url).await.unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let arguments: mcp_dial::serde_json::Value = arguments.parse().unwrap();
    let call = client.call_tool(tool, arguments);
    let call = call.on_progress(move |report| record.lock().unwrap().push(report.progress));
    let three = until(async || seen.lock().unwrap().len() >= 3);
    let running = matches!(select(pin!(text(call)), pin!(three)).await, Either::Right(_));
    client.close().await.unwrap();
    json!({"steps": seen.lock().unwrap()[..3], "running": running}).to_string()
}

/// Hears of a change, both before and after the server restarts.
#[wasm_bindgen]
pub async fn watch_and_reconnect(url: &str, uri: &str, touch: &str) {
    async fn read_until(watch: &mut Watch, wanted: Change) {
        while watch.next().await.expect("the watch ended").unwrap() != wanted {}
    }
    let client = Client::connect(url).await.unwrap();
    let mut watch = client.watch(SubscriptionFilter::new().resource(uri)).await.unwrap();
    text(client.call_tool(touch, ())).await;
    read_until(&mut watch, Change::Resource(uri.into())).await;
    interlude().await;
    read_until(&mut watch, Change::Missed).await;
    text(client.call_tool(touch, ())).await;
    read_until(&mut watch, Change::Resource(uri.into())).await;
    client.close().await.unwrap();
}

/// Ends once the server says that the work has started, and after the drop that it has stopped.
#[wasm_bindgen]
pub async fn drop_a_call(url: &str, tool: &str, legacy: bool) {
    let builder = if legacy { Client::builder().legacy_protocol_only() } else { Client::builder() };
    let client = builder.connect(url).await.unwrap();
    let running =
        async |count| until(async || text(client.call_tool("running", ())).await == count).await;
    let first = select(Box::pin(text(client.call_tool(tool, ()))), Box::pin(running("1"))).await;
    assert!(matches!(first, Either::Right(_)), "the work ended by itself");
    drop(first);
    running("0").await;
    client.close().await.unwrap();
}
