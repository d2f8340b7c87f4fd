//! Tools that run as tasks.

use std::time::Duration;

use mcp_dial::Result;
use mcp_dial::protocol::RpcError;
use mcp_dial::protocol::TaskSupport::{Optional, Required};
use mcp_dial::server::{JsonSchema, Server, ToolDefinition, protocol_error, text_result};

use crate::input::{ask, confirm};
use crate::tools::add;

pub fn add_all(server: &Server) -> Result<()> {
    add(server, "greet", |call| async move {
        Ok(text_result(format!("Hello, {}!", call.arg_str("name").unwrap_or("you"))))
    })?;
    let task = |name, support| {
        ToolDefinition::new(name, "A task for the suite.", JsonSchema::new()).task_support(support)
    };
    server.add_tool(task("slow_compute", Optional), |call| async move {
        let time = Duration::try_from_secs_f64(call.arg_f64("seconds").unwrap_or(0.0))?;
        call.continue_as_task().await;
        tokio::time::sleep(time).await;
        Ok(text_result("Computed."))
    })?;
    server.add_tool(task("failing_job", Required), |call| async move {
        call.continue_as_task().await;
        Err("This task always fails.".into())
    })?;
    server.add_tool(task("protocol_error_job", Optional), |call| async move {
        call.continue_as_task().await;
        Err(protocol_error(RpcError::new(RpcError::INTERNAL_ERROR, "This task always breaks.")))
    })?;
    server.add_tool(task("confirm_delete", Optional), |call| async move {
        call.continue_as_task().await;
        Ok(text_result(confirm(&call, "Delete it?").await?))
    })?;
    server.add_tool(task("multi_input", Optional), |call| async move {
        call.continue_as_task().await;
        let (name, action) = tokio::try_join!(ask(&call, "name"), confirm(&call, "Sure?"))?;
        Ok(text_result(format!("{name}: {action}")))
    })?;
    server.add_tool(task("test_tool_with_task", Required), |call| async move {
        let name = ask(&call.named("user_name"), "name").await?;
        call.continue_as_task().await;
        Ok(text_result(format!("Hello, {name}!")))
    })
}
