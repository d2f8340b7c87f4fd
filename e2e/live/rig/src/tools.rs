//! Gives a hub's tools to a rig agent: `AgentBuilder::new(model).dynamic_tools(rig_tools(hub).await?)`.

use std::sync::Arc;

use mcp_dial::model::{Provider, Status, Toolbox};
use mcp_dial::{BoxError, Hub, json, serde_json::Value};
use rig_core::message::ToolName;
use rig_core::tool::{DynamicTool, ToolExecutionError, ToolOutput};

/// The hub's tools as they are now. Their results are text, with a placeholder for media.
pub async fn rig_tools(hub: Hub) -> Result<Vec<DynamicTool>, BoxError> {
    let toolbox = Toolbox::new(hub, Provider::OpenAiChat);
    let toolbox = Arc::new(toolbox.search_above(usize::MAX).allow_media(|_| false));
    let mut tools = Vec::new();
    for definition in toolbox.definitions().await?.iter() {
        let (toolbox, name) = (toolbox.clone(), definition.name().to_owned());
        let function = &definition.json()["function"];
        let about = function["description"].as_str().unwrap_or_default();
        let schema = function["parameters"].clone();
        tools.push(DynamicTool::new(ToolName::new(&name)?, about, schema, move |arguments| {
            Box::pin(call(toolbox.clone(), json!({"name": name, "arguments": arguments})))
        }));
    }
    Ok(tools)
}

async fn call(toolbox: Arc<Toolbox>, function: Value) -> Result<ToolOutput, ToolExecutionError> {
    let message = json!({"role": "assistant", "tool_calls": [{"id": "1", "function": function}]});
    let turn = toolbox.run(&message).await.map_err(ToolExecutionError::from_error)?;
    let text = turn.messages[0]["content"].as_str().unwrap_or_default();
    match turn.outcomes[0].status() {
        Status::Succeeded => Ok(ToolOutput::text(text)),
        _ => Err(ToolExecutionError::other(text).with_model_feedback(text)),
    }
}
