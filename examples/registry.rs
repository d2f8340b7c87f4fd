//! One endpoint in a router of your own, where the bearer token decides which tools a caller has.
//!
//! `cargo run --example registry`

use std::collections::HashMap;

use mcp_dial::server::{JsonSchema, Registry, streamable_http_handler, text_result};
use mcp_dial::{BoxError, Client, Result, StreamableHttp};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (reader, admin) = (registry(&["status"])?, registry(&["status", "restart"])?);
    println!("called directly: {}", admin.call_tool("restart", ()).await?.text());

    // A real service would verify the token, perhaps by asking another: `choose` is async.
    let by_token = HashMap::from([("reader-token", reader), ("admin-token", admin)]);
    let handler = streamable_http_handler("operations", "1.0", move |head| {
        let authorization = head.headers.get("authorization").and_then(|it| it.to_str().ok());
        let token = authorization.and_then(|value| value.strip_prefix("Bearer "));
        std::future::ready(token.and_then(|token| by_token.get(token)).cloned())
    });
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    let router = axum::Router::new().route_service("/mcp", handler);
    tokio::spawn(axum::serve(listener, router).into_future());

    for (who, token) in [("admin", "admin-token"), ("reader", "reader-token"), ("stranger", "?")] {
        if let Err(error) = visit(who, StreamableHttp::new(&url)?.bearer_token(token)).await {
            println!("{who} is refused: {error}");
        }
    }
    Ok(())
}

async fn visit(who: &str, transport: StreamableHttp) -> Result<()> {
    let client = Client::connect(transport).await?;
    let names: Vec<_> = client.list_tools().await?.into_iter().map(|tool| tool.name).collect();
    println!("{who} sees {names:?}");
    println!("{who} gets: {}", client.call_tool("restart", ()).await?.text());
    client.close().await
}

fn registry(operations: &[&str]) -> Result<Registry> {
    let registry = Registry::new();
    for &name in operations {
        registry.add_tool_fn(
            name,
            format!("Runs {name}."),
            JsonSchema::new(),
            |call| async move { Ok(text_result(format!("{} done", call.name()))) },
        )?;
    }
    Ok(registry)
}
