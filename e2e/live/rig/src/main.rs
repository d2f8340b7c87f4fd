//! Runs the recipe of `tools.rs`: a rig agent on llama.cpp calls a tool of server-everything.
//! `.ci/live` starts it, with the endpoint's URL as its argument.

mod tools;

use mcp_dial::{BoxError, Config, Hub};
use rig_agent::AgentBuilder;
use rig_agent::completion::PromptError;
use rig_core::message::ToolChoice;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::providers::openai::wire::LLAMACPP;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("usage: rig-recipe URL")?;
    let config =
        Config::parse(r#"{"mcpServers": {"demo": {"command": "mcp-server-everything"}}}"#)?;
    let hub = Hub::builder().allow("demo", "get-sum").connect(config).await;
    let model = OpenAIConfig::with_key(&LLAMACPP, "none").with_base_url(url).client().chat("smol");
    let agent = AgentBuilder::new(model).dynamic_tools(tools::rig_tools(hub.clone()).await?);

    // The small model calls a tool only if it must, and then never stops by itself. The second
    // turn shows that the endpoint takes the first one's result.
    let agent = agent.tool_choice(ToolChoice::Required).stop(["</tool_call>"]);
    let agent = agent.temperature(0.0).max_tokens(80).build();
    let outcome = agent.prompt("Add 2 and 3.").max_turns(2).await;
    hub.close().await;
    let history = match outcome {
        Ok(response) => response.messages,
        Err(PromptError::MaxTurns { chat_history, .. }) => chat_history,
        Err(error) => return Err(error.into()),
    };
    // The model may write the same words, so they must be in the message with the result.
    let mut messages = history.iter().map(|message| format!("{message:?}"));
    if !messages.any(|it| it.contains("ToolResult") && it.contains("The sum of")) {
        return Err(format!("the tool's result is missing: {history:?}").into());
    }
    println!("rig called the hub's tool, and gave its result to the model");
    Ok(())
}
