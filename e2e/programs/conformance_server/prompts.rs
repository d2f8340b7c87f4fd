//! Prompts with each kind of content, with completion, and with a question.

use std::future::ready;

use mcp_dial::Result;
use mcp_dial::protocol::{Content, GetPromptResult, PromptMessage, Role};
use mcp_dial::server::{PromptDefinition, Server, ToolResult, text_prompt, text_result};

use crate::input::ask;
use crate::tools::{add, image, note};

pub fn add_all(server: &Server) -> Result<()> {
    server.add_prompt(prompt("test_simple_prompt"), |_| ready(Ok(text_prompt("Say hello."))))?;

    let two = prompt("test_prompt_with_arguments")
        .required("arg1", "A city.")
        .required("arg2", "Any text.")
        .complete("arg1", |asked, _| async move {
            let cities = ["oslo", "paris", "parma"].map(String::from).into_iter();
            Ok(cities.filter(|city| city.starts_with(&asked.argument.value)).collect())
        });
    server.add_prompt(two, |call| ready(Ok(text_prompt(format!("{:?}", call.arguments())))))?;

    let embedding = prompt("test_prompt_with_embedded_resource").required("resourceUri", "A URI.");
    server.add_prompt(embedding, |call| {
        ready(Ok(about(note(call.arg("resourceUri").unwrap_or_default()))))
    })?;
    server.add_prompt(prompt("test_prompt_with_image"), |_| ready(Ok(about(image()))))?;
    server.add_prompt(prompt("test_input_required_result_prompt"), |call| async move {
        Ok(text_prompt(ask(&call, "context").await?))
    })?;

    let changing = server.clone();
    add(server, "test_trigger_prompt_change", move |_| ready(toggle(&changing)))
}

fn prompt(name: &str) -> PromptDefinition {
    PromptDefinition::new(name, "A prompt for the suite.")
}

fn about(content: Content) -> GetPromptResult {
    let blocks = [content, Content::text("Describe that.")];
    GetPromptResult::new(blocks.map(|block| PromptMessage::new(Role::User, block)))
}

fn toggle(server: &Server) -> ToolResult {
    if !server.remove_prompt("test_passing") {
        server.add_prompt(prompt("test_passing"), |_| ready(Ok(text_prompt("Be quick."))))?;
    }
    Ok(text_result("The list has changed."))
}
