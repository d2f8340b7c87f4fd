//! A command that shows a guide: the server's if it answers in time, or else its own copy.
//!
//! With a URL it asks that server. Without, it starts one, asks it, stops it and asks again.
//!
//! ```sh
//! GUIDE_TIMEOUT=500ms cargo run --example oneshot
//! ```

use mcp_dial::Result;
use mcp_dial::oneshot::OneShot;
use mcp_dial::server::{JsonSchema, Server, json_result};
use serde::Deserialize;
use serde_json::json;

const EMBEDDED_GUIDE: &str = "Run `tool init`, then `tool sync`.";

#[derive(Deserialize)]
struct Guide {
    text: String,
}

async fn show_guide(url: &str) -> Result<()> {
    let server = OneShot::new(url)?.timeout_from_env("GUIDE_TIMEOUT")?.version_lock("1.2.0");
    match server.call_tool::<Guide>("guide", json!({"topic": "start"})).await {
        Ok(guide) => println!("fresh: {}", guide.text),
        Err(error) => {
            eprintln!("{error}");
            println!("embedded: {EMBEDDED_GUIDE}");
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(url) = std::env::args().nth(1) {
        return show_guide(&url).await;
    }
    let server = Server::new("guides", "1.0");
    server.add_tool_fn("guide", "Gives a guide.", JsonSchema::new(), |call| async move {
        Ok(json_result(
            json!({"text": "Run `tool start`.", "served_for": call.arg_str("forVersion")}),
        ))
    })?;
    let url = server.start_http("127.0.0.1:0").await?;
    show_guide(url.as_str()).await?;
    server.shutdown().await;
    show_guide(url.as_str()).await
}
