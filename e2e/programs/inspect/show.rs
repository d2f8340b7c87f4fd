//! Answers as a person reads them.

use mcp_dial::protocol::{
    CallToolResult, Content, GetPromptResult, Prompt, ReadResourceResult, ResourceContents, Tool,
};
use serde_json::Value;

use crate::Overview;

/// A server's text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}

pub fn overview(overview: &Overview) -> String {
    let Overview { server, tools, resources, resource_templates: templates, prompts } = overview;
    let info = &server.server_info;
    [
        format!("{} {} (protocol {})\n", info.name, info.version, server.protocol_version),
        section("Tools", tools, |it| (tool_signature(it), &it.description)),
        section("Resources", resources, |it| (it.uri.clone(), &it.description)),
        section("Resource templates", templates, |it| (it.uri_template.clone(), &it.description)),
        section("Prompts", prompts, |it| (prompt_signature(it), &it.description)),
    ]
    .concat()
}

fn section<T>(title: &str, items: &[T], entry: fn(&T) -> (String, &Option<String>)) -> String {
    if items.is_empty() {
        return String::new();
    }
    let entries = items.iter().map(entry).map(|(name, description)| {
        match description.as_deref().and_then(|text| text.trim().lines().next()) {
            Some(summary) => format!("  {name}\n      {summary}\n"),
            None => format!("  {name}\n"),
        }
    });
    format!("\n{title} ({})\n{}", items.len(), entries.collect::<String>())
}

fn tool_signature(tool: &Tool) -> String {
    let schema: Value = tool.input_schema.parse().unwrap_or_default();
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let parameters = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let mark = if required.iter().any(|it| it == name) { "" } else { "?" };
        let kind = field["type"].as_str().map(|kind| format!(": {kind}"));
        format!("{name}{mark}{}", kind.unwrap_or_default())
    });
    format!("{}({})", tool.name, join(parameters, ", "))
}

fn prompt_signature(prompt: &Prompt) -> String {
    let parameters = prompt.arguments.iter().flatten().map(|argument| {
        format!("{}{}", argument.name, if argument.required == Some(true) { "" } else { "?" })
    });
    format!("{}({})", prompt.name, join(parameters, ", "))
}

pub fn tool_result(result: &CallToolResult) -> String {
    match &result.structured_content {
        Some(data) if result.content.is_empty() => format!("{data:#}"),
        _ => join(result.content.iter().map(content), "\n"),
    }
}

pub fn resource(result: &ReadResourceResult) -> String {
    join(result.contents.iter().map(contents), "\n")
}

pub fn prompt(result: &GetPromptResult) -> String {
    join(result.messages.iter().map(|it| format!("{}: {}", it.role, content(&it.content))), "\n")
}

fn content(content: &Content) -> String {
    match content {
        Content::Text(block) => block.text.clone(),
        Content::Image(media) | Content::Audio(media) => binary(&media.mime_type, &media.data),
        Content::ResourceLink(link) => format!("[link to {}]", link.uri),
        Content::Resource(embedded) => contents(&embedded.resource),
        other => serde_json::to_string(other).unwrap_or_default(),
    }
}

fn contents(contents: &ResourceContents) -> String {
    contents.text.clone().unwrap_or_else(|| {
        let kind = contents.mime_type.as_deref().unwrap_or("binary");
        binary(kind, contents.blob.as_deref().unwrap_or_default())
    })
}

fn binary(kind: &str, base64: &str) -> String {
    format!("[{kind}, {} bytes; --json has the data]", base64.trim_end_matches('=').len() * 3 / 4)
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts).join(separator)
}
