//! Follows a server's tool list as it changes. The same code works in every protocol revision.
//!
//! `cargo run --example watch`

use std::time::Duration;

use mcp_dial::futures::TryStreamExt;
use mcp_dial::protocol::SubscriptionFilter;
use mcp_dial::server::{JsonSchema, Server, text_result};
use mcp_dial::{Client, Result};

const PLUGINS: [&str; 3] = ["search", "translate", "summarize"];

#[tokio::main]
async fn main() -> Result<()> {
    let server = Server::new("plugins", "1.0");
    let client = Client::connect(server.start_http("127.0.0.1:0").await?).await?;

    let mut changes = client.watch(SubscriptionFilter::new().tools()).await?;
    tokio::spawn(load_plugins(server));
    while let Some(change) = changes.try_next().await? {
        let names: Vec<_> = client.list_tools().await?.into_iter().map(|tool| tool.name).collect();
        println!("{change:?} changed: {names:?}");
        if names.len() == PLUGINS.len() {
            break;
        }
    }
    client.close().await
}

async fn load_plugins(server: Server) -> Result<()> {
    for name in PLUGINS {
        tokio::time::sleep(Duration::from_millis(300)).await;
        server.add_tool_fn(name, "A plug-in.", JsonSchema::new(), |_| async {
            Ok(text_result(""))
        })?;
    }
    Ok(())
}
