//! Tools that give each kind of content, report, and change the list.

use std::future::ready;

use mcp_dial::protocol::{
    CallToolResult, Content, EmbeddedResource, LoggingLevel, ResourceContents,
};
use mcp_dial::server::{
    JsonSchema, JsonSchemaProperty as Property, Server, ToolCall, ToolResult, text_result,
};
use mcp_dial::{Result, json};

/// A GIF of one pixel, and a WAV file of no samples.
const IMAGE: &str = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=";
const SOUND: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

pub fn add_all(server: &Server) -> Result<()> {
    let text = Content::text("Some text.");
    for (name, content) in [
        ("test_simple_text", vec![text.clone()]),
        ("test_image_content", vec![image()]),
        ("test_audio_content", vec![Content::audio(SOUND, "audio/wav")]),
        ("test_embedded_resource", vec![note("test://note")]),
        ("test_multiple_content_types", vec![text.clone(), image(), note("test://note")]),
        ("test_reconnection", vec![text]),
    ] {
        add(server, name, move |_| ready(Ok(CallToolResult::new(content.clone()))))?;
    }
    add(server, "test_error_handling", |_| async { Err("This tool always fails.".into()) })?;
    for name in ["test_tool_with_progress", "test_tool_with_logging", "test_logging_tool"] {
        add(server, name, report)?;
    }
    let changing = server.clone();
    add(server, "test_trigger_tool_change", move |_| ready(toggle(&changing)))?;

    let region = Property::string().keyword("x-mcp-header", "Region");
    let schema = JsonSchema::new().required("region", region);
    server.add_tool_fn("test_mirrored", "Has a mirrored argument.", schema, |call| async move {
        Ok(text_result(call.arg_str_required("region")?))
    })?;

    let open = json!({"type": "object", "properties": {"anything": true}});
    server.add_tool_fn("test_any_value", "Has a `true` schema.", open, report)?;

    let text = json!({"type": "string"});
    let address = json!({"$anchor": "addressDef", "type": "object", "properties": {"city": text}});
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": address},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": text, "email": text},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    });
    server.add_tool_fn("json_schema_2020_12_tool", "Has a rich schema.", schema, report)
}

pub fn add<F>(
    server: &Server,
    name: &str,
    handler: impl Fn(ToolCall) -> F + Send + Sync + 'static,
) -> Result<()>
where
    F: Future<Output = ToolResult> + Send + 'static,
{
    server.add_tool_fn(name, "A tool for the suite.", JsonSchema::new(), handler)
}

pub fn image() -> Content {
    Content::image(IMAGE, "image/gif")
}

pub fn note(uri: &str) -> Content {
    let mut contents = ResourceContents::new(uri);
    (contents.mime_type, contents.text) = (Some("text/plain".into()), Some("A note.".into()));
    Content::Resource(EmbeddedResource::new(contents).into())
}

async fn report(call: ToolCall) -> ToolResult {
    for percent in [0, 50, 100] {
        call.progress(percent.into(), Some(100.0)).await;
        call.log(LoggingLevel::Info, format!("{percent}% done")).await;
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    Ok(text_result("Done."))
}

fn toggle(server: &Server) -> ToolResult {
    if !server.remove_tool("test_passing") {
        add(server, "test_passing", report)?;
    }
    Ok(text_result("The list has changed."))
}
