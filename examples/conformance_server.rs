//! Serves the tools that the server scenarios of the official conformance suite call, and prints
//! its URL. `tests/interop/clients/run` runs the suite against it.

use mcp_dial::protocol::{
    CallToolResult, Content, CreateMessageRequest, ElicitRequest, LoggingLevel, Role,
    SamplingMessage,
};
use mcp_dial::server::{
    JsonSchema, JsonSchemaProperty as Property, Server, ToolCall, ToolDefinition, ToolResult,
    text_result,
};
use mcp_dial::{BoxError, Result, json};

/// A GIF of one pixel, and a WAV file of no samples.
const IMAGE: &str = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=";
const SOUND: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = Server::new("conformance", env!("CARGO_PKG_VERSION"));
    let resource: Content = serde_json::from_value(json!({
        "type": "resource",
        "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note."},
    }))?;
    let (text, image) = (Content::text("Some text."), Content::image(IMAGE, "image/gif"));
    for (name, content) in [
        ("test_simple_text", vec![text.clone()]),
        ("test_image_content", vec![image.clone()]),
        ("test_audio_content", vec![Content::audio(SOUND, "audio/wav")]),
        ("test_embedded_resource", vec![resource.clone()]),
        ("test_multiple_content_types", vec![text, image, resource]),
    ] {
        add(&server, name, move |_| std::future::ready(Ok(CallToolResult::new(content.clone()))))?;
    }
    add(&server, "test_error_handling", |_| async { Err("This tool always fails.".into()) })?;
    add(&server, "test_tool_with_progress", report)?;
    add(&server, "test_tool_with_logging", report)?;
    add(&server, "test_logging_tool", report)?;
    add(&server, "test_sampling", sample)?;
    add(&server, "test_missing_capability", sample)?;
    add(&server, "test_elicitation", elicit)?;
    add(&server, "test_streaming_elicitation", elicit)?;
    let changing = server.clone();
    add(&server, "test_trigger_tool_change", move |_| std::future::ready(toggle(&changing)))?;

    let region = Property::string().keyword("x-mcp-header", "Region");
    let schema = JsonSchema::new().required("region", region);
    server.add_tool_fn("test_mirrored", "Has a mirrored argument.", schema, |call| async move {
        Ok(text_result(call.arg_str_required("region")?))
    })?;

    println!("{}", server.start_http("127.0.0.1:0").await?);
    Ok(tokio::signal::ctrl_c().await?)
}

fn add<F>(
    server: &Server,
    name: &str,
    handler: impl Fn(ToolCall) -> F + Send + Sync + 'static,
) -> Result<()>
where
    F: Future<Output = ToolResult> + Send + 'static,
{
    server.add_tool(ToolDefinition::new(name, "A tool for the suite.", JsonSchema::new()), handler)
}

async fn report(call: ToolCall) -> ToolResult {
    for percent in [0, 50, 100] {
        call.progress(percent.into(), Some(100.0)).await;
        call.log(LoggingLevel::Info, format!("{percent}% done")).await;
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    Ok(text_result("Done."))
}

async fn sample(call: ToolCall) -> ToolResult {
    let prompt = Content::text(call.arg_str("prompt").unwrap_or("Say something."));
    let request = CreateMessageRequest::new([SamplingMessage::new(Role::User, prompt)], 100);
    Ok(CallToolResult::new(call.sample(request).await?.content.blocks()))
}

async fn elicit(call: ToolCall) -> ToolResult {
    let form = JsonSchema::new()
        .required("username", Property::string())
        .required("email", Property::string());
    let question = ElicitRequest::form(call.arg_str("message").unwrap_or("Who are you?"), form);
    Ok(text_result(json!(call.elicit(question).await?).to_string()))
}

fn toggle(server: &Server) -> ToolResult {
    if !server.remove_tool("test_passing") {
        add(server, "test_passing", report)?;
    }
    Ok(text_result("The list has changed."))
}
