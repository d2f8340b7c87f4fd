//! Draws a progress bar for a slow call. Ctrl-C drops the call, which stops the server's work.
//!
//! `cargo run --example progress`

use std::time::Duration;

use mcp_dial::protocol::Progress;
use mcp_dial::server::{JsonSchema, Server, ToolCall, ToolResult, text_result};
use mcp_dial::{Client, Result};

const STEPS: u32 = 40;

#[tokio::main]
async fn main() -> Result<()> {
    let server = Server::new("builder", "1.0");
    server.add_tool_fn("build", "Builds slowly.", JsonSchema::new(), build)?;
    let client = Client::connect(server.start_http("127.0.0.1:0").await?).await?;

    tokio::select! {
        result = client.call_tool("build", ()).on_progress(draw) => println!("\n{}", result?.text()),
        _ = tokio::signal::ctrl_c() => println!("\nCancelled."),
    }
    client.close().await
}

fn draw(report: &Progress) {
    let share = report.total.map_or(0.0, |total| report.progress / total).clamp(0.0, 1.0);
    eprint!("\r[{:<40}] {:>3.0}%", "#".repeat((share * 40.0) as usize), share * 100.0);
}

async fn build(call: ToolCall) -> ToolResult {
    for step in 1..=STEPS {
        tokio::time::sleep(Duration::from_millis(75)).await;
        call.progress(step.into(), Some(STEPS.into())).await;
    }
    Ok(text_result("Built."))
}
