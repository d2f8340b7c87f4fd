//! A server's sampling request as a provider's request, and the response as its result.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::definitions::Definitions;
use super::json;
use super::messages::{self, Answer, without_nulls};
use super::names::NameRule;
use super::provider::{Api, Provider};
use super::response::{self, Stop, WrittenCall, failed};
use super::shown::Writer;
use crate::error::{Result, excerpt};
use crate::protocol::{
    CallToolResult, Content, CreateMessageRequest, CreateMessageResult, RawJson, Role,
    SamplingContent, ToolChoiceMode, ToolUse,
};

/// The key in a tool use's `_meta` that carries Gemini's signature to the server and back.
const SIGNATURE: &str = "mcp-dial/thoughtSignature";

pub(super) fn body(provider: Provider, writer: Writer, request: &CreateMessageRequest) -> Value {
    let api = provider.api();
    let mut messages = conversation(api, writer, request);
    let tools = Some(definitions(provider, request)).filter(|tools| !tools.is_empty());
    let mode = request.tool_choice.as_ref().and_then(|choice| choice.mode.as_ref());
    // The provider's words for `required` and `none`. Its default is `auto`.
    let choice = |required, none| match mode.filter(|_| tools.is_some()) {
        Some(ToolChoiceMode::Required) => Some(required),
        Some(ToolChoiceMode::None) => Some(none),
        _ => None,
    };
    let system = request.system_prompt.as_ref().filter(|text| !text.trim().is_empty());
    let stop = request.stop_sequences.as_ref().filter(|all| !all.is_empty());
    let (max_tokens, temperature) = (request.max_tokens, request.temperature);
    without_nulls(match api {
        Api::Chat => {
            messages.splice(..0, system.map(|text| json!({"role": "system", "content": text})));
            json!({
                "messages": messages, "tools": tools, "tool_choice": choice("required", "none"),
                "max_completion_tokens": max_tokens, "temperature": temperature, "stop": stop,
            })
        }
        Api::Responses => json!({
            "input": messages, "instructions": system, "tools": tools,
            "tool_choice": choice("required", "none"),
            "max_output_tokens": max_tokens, "temperature": temperature,
        }),
        // Its newer models refuse a temperature.
        Api::Anthropic => json!({
            "messages": messages, "system": system, "tools": tools,
            "tool_choice": choice("any", "none").map(|mode| json!({"type": mode})),
            "max_tokens": max_tokens, "stop_sequences": stop,
        }),
        Api::Gemini => json!({
            "contents": messages, "tools": tools,
            "systemInstruction": system.map(|text| json!({"parts": [{"text": text}]})),
            "toolConfig": choice("ANY", "NONE").map(|mode| json!({"functionCallingConfig": {"mode": mode}})),
            "generationConfig": without_nulls(json!({
                "maxOutputTokens": max_tokens, "temperature": temperature, "stopSequences": stop,
            })),
        }),
        Api::Bedrock => {
            // It has no `none`, and refuses earlier calls in a request without tools.
            let has_calls = blocks(request).any(|block| matches!(block, Content::ToolUse(_)));
            let choice = choice("any", "none");
            let config =
                tools.as_ref().filter(|_| choice != Some("none") || has_calls).map(|tools| {
                    let choice = (choice == Some("any")).then(|| json!({"any": {}}));
                    without_nulls(json!({"tools": tools, "toolChoice": choice}))
                });
            json!({
                "messages": messages, "toolConfig": config,
                "system": system.map(|text| json!([{"text": text}])),
                "inferenceConfig": without_nulls(json!({
                    "maxTokens": max_tokens, "temperature": temperature, "stopSequences": stop,
                })),
            })
        }
    })
}

fn definitions(provider: Provider, request: &CreateMessageRequest) -> Definitions {
    Definitions::new(provider, request.tools.iter().flatten())
}

fn blocks(request: &CreateMessageRequest) -> impl Iterator<Item = &Content> {
    request.messages.iter().flat_map(|message| message.content.blocks())
}

fn conversation(api: Api, mut writer: Writer, request: &CreateMessageRequest) -> Vec<Value> {
    let (mut written, mut names) = (Vec::new(), HashMap::new());
    for run in request.messages.chunk_by(|a, b| a.role == b.role) {
        let is_assistant = run.iter().all(|message| message.role == Role::Assistant);
        let (mut calls, mut results, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for block in run.iter().flat_map(|message| message.content.blocks()) {
            match block {
                Content::ToolUse(tool_use) if is_assistant => {
                    let name = NameRule::for_tools(api).offered(&tool_use.name);
                    calls.push(call(api, tool_use, &name));
                    names.insert(&tool_use.id, name);
                }
                Content::ToolResult(result) if !is_assistant => results.push(result),
                other => rest.push(other),
            }
        }
        let answers = results.into_iter().map(|answer| {
            let mut result = CallToolResult::new(answer.content.clone());
            (result.structured_content, result.is_error) =
                (answer.structured_content.clone(), answer.is_error);
            let name = names.get(&answer.tool_use_id).map_or("", String::as_str);
            Answer { id: Some(&answer.tool_use_id), name, shown: writer.outcome(&Ok(result)) }
        });
        written.extend(messages::answers(api, &Vec::from_iter(answers)));
        let parts = writer.message(is_assistant, rest).parts;
        written.extend(messages::message(api, is_assistant, &parts, calls));
    }
    written
}

/// An earlier call of the model's, in the provider's form.
fn call(api: Api, ToolUse { id, input, meta, .. }: &ToolUse, name: &str) -> Value {
    let text = json::encode(input);
    let input = json::to_value(&text).unwrap_or_else(|_| json!({}));
    match api {
        Api::Chat => {
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": text.as_str()}})
        }
        Api::Responses => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": text.as_str()})
        }
        Api::Anthropic => json!({"type": "tool_use", "id": id, "name": name, "input": input}),
        Api::Gemini => without_nulls(json!({
            "functionCall": {"id": id, "name": name, "args": input},
            "thoughtSignature": meta.as_ref().and_then(|meta| meta.get(SIGNATURE)),
        })),
        Api::Bedrock => json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}),
    }
}

pub(super) fn result(
    provider: Provider,
    request: &CreateMessageRequest,
    response: &RawJson,
    model: &str,
) -> Result<CreateMessageResult> {
    let mut response = response::read(provider, response)?;
    // The stop reason tells the server that something is missing.
    response.calls.retain(|call| response.stop == Stop::Finished || call.arguments.is_ok());
    let reason = match &response.stop {
        Stop::Finished if response.calls.is_empty() => "endTurn",
        Stop::Finished => "toolUse",
        Stop::Length => "maxTokens",
        Stop::Refused => "refusal",
        Stop::Paused => "pauseTurn",
        Stop::Other(reason) => reason,
    };
    let has_text = response.calls.is_empty() || !response.text.is_empty();
    let mut content = Vec::from_iter(has_text.then(|| Content::text(response.text)));
    let tools = definitions(provider, request);
    for (index, call) in response.calls.into_iter().enumerate() {
        let unique_id = format!("call_{}_{index}", request.messages.len());
        content.push(Content::ToolUse(tool_use(call, unique_id, &tools)?));
    }
    // Revisions before 2025-11-25 take one block, and no list.
    let content = match <[Content; 1]>::try_from(content) {
        Ok([block]) => SamplingContent::from(block),
        Err(blocks) => blocks.into(),
    };
    let model = response.model.as_deref().unwrap_or(model);
    let result = CreateMessageResult::new(Role::Assistant, content, model);
    Ok(CreateMessageResult { stop_reason: Some(reason.to_owned()), ..result })
}

fn tool_use(call: WrittenCall, unique_id: String, tools: &Definitions) -> Result<ToolUse> {
    let wrong = |why: String| failed(format!("the model's call of {}: {why}", excerpt(&call.name)));
    let definition = tools.get(&call.name).ok_or_else(|| wrong("there is no such tool".into()))?;
    let input = definition.restore(call.arguments.map_err(wrong)?)?;
    let meta =
        call.signature.map(|signature| [(SIGNATURE.to_owned(), signature)].into_iter().collect());
    Ok(ToolUse {
        meta,
        ..ToolUse::new(call.id.unwrap_or(unique_id), definition.tool_name(), input)
    })
}
