//! A long call runs as a task: once awaited like any call, and once started by one client and
//! finished by another.
//!
//! `cargo run --example tasks`

use std::time::Duration;

use mcp_dial::protocol::TaskSupport;
use mcp_dial::server::{JsonSchema, Server, ToolCall, ToolDefinition, ToolResult, text_result};
use mcp_dial::{BoxError, Client};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = Server::new("reporter", "1.0");
    let definition = ToolDefinition::new("report", "Writes a report.", JsonSchema::new());
    server.add_tool(definition.task_support(TaskSupport::Required), report)?;
    let url = server.start_http("127.0.0.1:0").await?;

    let first = Client::connect(url.clone()).await?;
    println!("awaited: {}", first.call_tool("report", ()).await?.text());

    let handle = first.call_tool_as_task("report", ()).await?;
    let id = handle.id().ok_or("the server answered without a task")?;
    println!("started task {id}");
    first.close().await?;

    let second = Client::connect(url).await?;
    println!("a second client finds it {}", second.get_task(id).await?.status);
    second.wait_for_task(id, Duration::from_secs(1)).await?;
    println!("and gets: {}", second.task_result(id).await?.text());
    Ok(second.close().await?)
}

async fn report(call: ToolCall) -> ToolResult {
    call.continue_as_task().await;
    for chapter in 1..=3 {
        call.progress_with_message(chapter.into(), Some(3.0), format!("chapter {chapter}")).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(text_result("The report has 3 chapters."))
}
