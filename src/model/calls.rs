//! Reads the tool calls in a model's message.

use serde_json::{Value, json};

use super::provider::{Api, Provider};
use crate::error::{Error, ErrorKind, Result};

/// A call as the model wrote it.
pub(super) struct ModelCall {
    /// Only Gemini may give none.
    pub id: Option<String>,
    pub name: String,
    arguments: Value,
}

impl ModelCall {
    /// The arguments, which OpenAI sends as JSON text.
    pub fn arguments(&self) -> Result<Value> {
        parse_arguments(&self.arguments)
    }
}

/// Models write no arguments in several ways, and some put JSON text where an object belongs.
pub(super) fn parse_arguments(arguments: &Value) -> Result<Value> {
    let parsed = match arguments {
        Value::String(text) if text.trim().is_empty() => Value::Null,
        Value::String(text) => serde_json::from_str(text).map_err(|cause| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("the arguments are not valid JSON: {cause}"),
            )
        })?,
        other => other.clone(),
    };
    Ok(if parsed.is_null() { json!({}) } else { parsed })
}

/// The calls in a model's message, or in the whole response around it.
pub(super) fn read(provider: Provider, message: &Value) -> Result<Vec<ModelCall>> {
    let invalid = |problem: String| Error::new(ErrorKind::InvalidInput, problem);
    let calls = find(provider.api(), message);
    if calls.as_ref().is_none_or(Vec::is_empty) {
        let has_calls =
            |other: &&Provider| find(other.api(), message).is_some_and(|it| !it.is_empty());
        if let Some(other) = Provider::ALL.iter().find(has_calls) {
            return Err(invalid(format!("the message has calls for {other}, not for {provider}")));
        }
    }
    let calls =
        calls.ok_or_else(|| invalid(format!("this is not a message or response of {provider}")))?;
    if provider.api() != Api::Gemini && calls.iter().any(|call| call.id.is_none()) {
        return Err(invalid(
            "a tool call in the message has no id, so it cannot be answered".into(),
        ));
    }
    Ok(calls)
}

/// `None` if the value is neither a message nor a response of this API.
fn find(api: Api, value: &Value) -> Option<Vec<ModelCall>> {
    let (in_response, in_message) = match api {
        Api::Chat => ("/choices/0/message", "tool_calls"),
        Api::Responses => ("", "output"),
        Api::Anthropic => ("", "content"),
        Api::Gemini => ("/candidates/0/content", "parts"),
        Api::Bedrock => ("/output/message", "content"),
    };
    let message = value.pointer(in_response).unwrap_or(value);
    let has = |pointer| message.pointer(pointer).is_some();
    let blocks = match message.get(in_message).unwrap_or(message) {
        Value::Array(blocks) => blocks.as_slice(),
        // One item of `output`.
        _ if api == Api::Responses && has("/type") => std::slice::from_ref(message),
        _ if has("/role") || api == Api::Chat && has("/content") => &[],
        // Gemini leaves out the content when it blocks a prompt or an answer.
        _ if api == Api::Gemini && (has("/candidates") || has("/promptFeedback")) => &[],
        _ => return None,
    };
    Some(blocks.iter().filter_map(|block| call_in(api, block)).collect())
}

fn call_in(api: Api, block: &Value) -> Option<ModelCall> {
    let if_type = |name: &str| (block.get("type")? == name).then_some(block);
    let (call, id, arguments) = match api {
        Api::Chat => (block.get("function")?, block.get("id"), "arguments"),
        Api::Responses => (if_type("function_call")?, block.get("call_id"), "arguments"),
        Api::Anthropic => (if_type("tool_use")?, block.get("id"), "input"),
        Api::Gemini => (block.get("functionCall")?, block.pointer("/functionCall/id"), "args"),
        Api::Bedrock => (block.get("toolUse")?, block.pointer("/toolUse/toolUseId"), "input"),
    };
    // Bedrock runs these itself.
    if !call.is_object() || call.get("type").is_some_and(|kind| kind == "server_tool_use") {
        return None;
    }
    Some(ModelCall {
        id: id.and_then(Value::as_str).map(String::from),
        name: call.get("name").and_then(Value::as_str).unwrap_or_default().to_owned(),
        arguments: call.get(arguments).cloned().unwrap_or_default(),
    })
}
