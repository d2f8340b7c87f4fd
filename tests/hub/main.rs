//! The hub, over servers in process, on sockets and as children.
#![cfg(all(feature = "hub", feature = "server"))]

#[cfg(unix)]
mod catalogue;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/deadlock.rs"]
mod deadlock;
mod lists;
mod policy;
#[cfg(unix)]
mod processes;
mod servers;

use std::time::Duration;

use futures::StreamExt;
use mcp_dial::server::Server;
use mcp_dial::{Client, Config, Hub, InProcess, json};
use serde_json::Value;

fn client_of(server: &Server) -> Client {
    Client::new(InProcess::new(server.clone()))
}

fn config(servers: Value) -> Config {
    Config::parse(&json!({"mcpServers": servers}).to_string()).unwrap()
}

fn names(hub: &Hub) -> Vec<String> {
    hub.tools().iter().map(|tool| tool.name.clone()).collect()
}

/// Also shows that `watch` reports whatever makes the condition true.
async fn until(hub: &Hub, holds: impl Fn() -> bool) {
    let changes = hub.watch().any(|_| std::future::ready(holds()));
    assert!(tokio::time::timeout(Duration::from_secs(30), changes).await.is_ok(), "{hub:?}");
}
