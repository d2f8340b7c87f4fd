use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use mcp_dial::hub::Hub;
use mcp_dial::protocol::{SubscriptionFilter, Tool};
use mcp_dial::server::{JsonSchema, Registry, Server, ToolCall};
use mcp_dial::{Client, json};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::hub::client_of;
use crate::mirror;

const LIMIT: Duration = Duration::from_secs(30);

/// A hub with one server, its gateway, and a client of that in each era.
async fn gateway_to(tools: &Registry) -> (Hub, Server, [Client; 2]) {
    let hub = Hub::default();
    hub.add_client("up", client_of(&Server::from_registry("up", "1", tools)));
    hub.settled().await;
    let gateway = Server::from_registry("gateway", "1", &hub.registry());
    let url = gateway.start_http("127.0.0.1:0").await.unwrap();
    let legacy = Client::builder().legacy_protocol_only().connect(url.as_str()).await.unwrap();
    (hub, gateway, [Client::connect(url.as_str()).await.unwrap(), legacy])
}

#[tokio::test]
async fn passes_on_progress_meta_and_unknown_fields() {
    let tool = json!({"name": "work", "inputSchema": {"type": "object"}, "x-cost": 3});
    let tools = Registry::new();
    let work = |call: ToolCall| async move {
        for step in 0..100 {
            call.progress_with_message(step.into(), None, "busy").await;
        }
        Ok(serde_json::from_value(json!({
            "content": [{"type": "hologram", "of": call.arguments()}],
            "x-tenant": call.meta()["example.com/tenant"],
        }))?)
    };
    tools.add_proxy_tool(serde_json::from_str(&tool.to_string()).unwrap(), work).unwrap();
    let (_hub, _gateway, clients) = gateway_to(&tools).await;
    for client in clients {
        assert_eq!(client.list_tools().await.unwrap()[0].extra["x-cost"], 3);
        let steps = Arc::new(Mutex::new(Vec::new()));
        let heard = steps.clone();
        let call = client.call_tool("up__work", json!({"a": 1})).meta("example.com/tenant", "acme");
        let result =
            call.on_progress(move |p| heard.lock().unwrap().push(p.progress)).await.unwrap();
        assert_eq!(json!(result.content), json!([{"type": "hologram", "of": {"a": 1}}]));
        assert_eq!(result.extra["x-tenant"], "acme");
        assert_eq!(*steps.lock().unwrap(), (0..100).map(f64::from).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn passes_on_cancellation() {
    let (started, mut calls) = mpsc::unbounded_channel();
    let tools = Registry::new();
    let stall = move |call| {
        started.send(call).unwrap();
        std::future::pending()
    };
    tools.add_proxy_tool(Tool::new("stall", JsonSchema::new()), stall).unwrap();
    let (_hub, _gateway, clients) = gateway_to(&tools).await;
    for client in clients {
        let caller = tokio::spawn(client.call_tool("up__stall", ()));
        let upstream = timeout(LIMIT, calls.recv()).await.unwrap().unwrap();
        assert!(!upstream.is_cancelled());
        caller.abort();
        timeout(LIMIT, upstream.cancelled()).await.unwrap();
    }
}

#[tokio::test]
async fn follows_a_changed_tool_and_a_filter() {
    let tools = Registry::new();
    let offer = |description: &str| {
        let (registry, mut tool) = (Registry::new(), Tool::new("t", JsonSchema::new()));
        tool.description = Some(description.into());
        registry.add_proxy_tool(tool, |_| std::future::pending()).unwrap();
        tools.replace_tools(&registry);
    };
    offer("old");
    let (hub, _gateway, [client, _]) = gateway_to(&tools).await;
    let mut changes = client.watch(SubscriptionFilter::new().tools()).await.unwrap();
    let mut until_listed = async |expected: &[&str]| loop {
        let listed = client.list_tools().fresh().await.unwrap();
        if listed.iter().filter_map(|it| it.description.as_deref()).eq(expected.iter().copied()) {
            return;
        }
        timeout(LIMIT, changes.next()).await.unwrap();
    };
    until_listed(&["old"]).await;
    offer("new");
    until_listed(&["new"]).await;
    hub.set_filter(mcp_dial::hub::Filter::new().deny("up", "t"));
    until_listed(&[]).await;
}

#[tokio::test]
async fn follows_the_hub_and_does_not_keep_it_alive() {
    let (hub, _gateway, [client, _]) = gateway_to(&Registry::new()).await;
    let mut changes = client.watch(SubscriptionFilter::new().tools()).await.unwrap();
    hub.add_client("late", client_of(&mirror("late", &["t"])));
    timeout(LIMIT, changes.next()).await.unwrap();
    assert_eq!(client.list_tools().await.unwrap()[0].name, "late__t");
    drop(hub);
    timeout(LIMIT, changes.next()).await.unwrap();
    assert_eq!(client.list_tools().await.unwrap(), []);
}

#[tokio::test]
async fn the_last_of_a_burst_of_progress_arrives() {
    let tools = Registry::new();
    let burst = |call: ToolCall| async move {
        for step in 1..=5000 {
            call.progress(step.into(), None).await;
        }
        Ok(Default::default())
    };
    tools.add_proxy_tool(Tool::new("burst", JsonSchema::new()), burst).unwrap();
    let (_hub, _gateway, clients) = gateway_to(&tools).await;
    for client in clients {
        let last = Arc::new(Mutex::new(0.0));
        let heard = last.clone();
        let call = client.call_tool("up__burst", ());
        call.on_progress(move |p| *heard.lock().unwrap() = p.progress).await.unwrap();
        assert_eq!(*last.lock().unwrap(), 5000.0);
    }
}
