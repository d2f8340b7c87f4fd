//! Reads a provider's response: why it ended, its text, its calls, and what to keep of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::json;
use super::provider::{Api, NameRule, Provider};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::RawJson;

/// Why a model stopped writing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Stop {
    /// It has written its answer or its calls. A message without its response counts as this.
    Finished,
    /// It reached the token limit, so its text or its last call is cut off.
    Length,
    /// It refused, or a filter stopped it. None of its calls is run.
    Refused,
    /// The provider paused a long turn. Send the conversation again, and the model goes on.
    Paused,
    /// A reason that this crate does not know. The last call counts as cut off.
    Other(String),
}

pub(super) struct Response {
    /// The model's message, safe to keep. Responses has a list of items in its place.
    pub messages: Vec<Value>,
    pub text: String,
    pub stop: Stop,
    pub calls: Vec<WrittenCall>,
    pub model: Option<String>,
}

/// A call as the model wrote it.
pub(super) struct WrittenCall {
    /// Only Gemini may give none.
    pub id: Option<String>,
    pub name: String,
    /// An object, or why the call cannot be run.
    pub arguments: Result<RawJson, String>,
    /// What Gemini needs to see again beside the call.
    pub signature: Option<Value>,
}

/// Where an API puts things, as JSON pointers.
struct Layout {
    /// In the response.
    message: &'static str,
    stop_reason: &'static str,
    /// In the message: the list that has the calls.
    blocks: &'static str,
    /// In a block: the object with the call's name.
    call: &'static str,
    id: &'static str,
    /// A key of the call.
    arguments: &'static str,
}

impl Layout {
    fn of(api: Api) -> Self {
        let (message, stop_reason, blocks) = match api {
            Api::Chat => ("/choices/0/message", "/choices/0/finish_reason", "/tool_calls"),
            Api::Responses => ("", "/status", "/output"),
            Api::Anthropic => ("", "/stop_reason", "/content"),
            Api::Gemini => ("/candidates/0/content", "/candidates/0/finishReason", "/parts"),
            Api::Bedrock => ("/output/message", "/stopReason", "/content"),
        };
        let (call, id, arguments) = match api {
            Api::Chat => ("/function", "/id", "arguments"),
            Api::Responses => ("", "/call_id", "arguments"),
            Api::Anthropic => ("", "/id", "input"),
            Api::Gemini => ("/functionCall", "/functionCall/id", "args"),
            Api::Bedrock => ("/toolUse", "/toolUse/toolUseId", "input"),
        };
        Self { message, stop_reason, blocks, call, id, arguments }
    }
}

/// Reads a whole response, or the message in it.
pub(super) fn read(provider: Provider, raw: &RawJson) -> Result<Response> {
    let (api, layout) = (provider.api(), Layout::of(provider.api()));
    let value = json::to_value(raw)
        .map_err(|cause| invalid(format!("cannot read the response: {cause}")))?;
    check_for_error(&value)?;
    let reason = stop_reason(api, &value);
    let mut stop = classify(api, reason)?;
    let (message, mut blocks, raw_blocks) = match find(api, &value, raw) {
        Some(found) => found,
        None if stop != Stop::Finished => return Err(no_answer(&stop, reason)),
        None => {
            let start = json::start_of(raw.as_str());
            return Err(invalid(format!(
                "this is not a message or response of {provider}: {start}"
            )));
        }
    };

    let mut calls = Vec::new();
    for (block, raw) in blocks.iter_mut().zip(&raw_blocks).filter(|(block, _)| is_call(api, block))
    {
        calls.push(take_call(api, &layout, block, raw)?);
    }
    if calls.is_empty() {
        check_no_call_is_missed(provider, &value, raw)?;
        let is_announced = matches!(reason, "tool_calls" | "tool_use" | "function_call");
        if is_announced && (api != Api::Chat || blocks.is_empty()) {
            return Err(failed("the response announces a tool call, and has none"));
        }
    }
    let (text, refusal) = (text_in(api, message, &blocks), refusal_in(message, &blocks));
    if !refusal.is_empty() {
        stop = Stop::Refused;
    }
    let text = text + &refusal;
    if calls.is_empty() && text.trim().is_empty() && !matches!(stop, Stop::Finished | Stop::Paused)
    {
        return Err(no_answer(&stop, reason));
    }
    // Endpoints close the JSON of a call that was cut off, so that it looks whole.
    let unfinished = match stop {
        Stop::Finished | Stop::Paused => 0,
        Stop::Length | Stop::Other(_) => 1,
        Stop::Refused => calls.len(),
    };
    for call in calls.iter_mut().rev().take(unfinished) {
        call.arguments = Err(cut_off(&stop));
    }
    let model = value.get("model").or(value.get("modelVersion")).and_then(Value::as_str);
    let messages = keep(api, message, blocks, &text);
    Ok(Response { messages, text, stop, calls, model: model.map(String::from) })
}

/// Fails for the body of an HTTP error, a failed response, and an error event of a stream.
pub(super) fn check_for_error(value: &Value) -> Result<()> {
    let member = |pointer| value.pointer(pointer).filter(|member| !member.is_null());
    let is_error = member("/type").or(member("/object")).is_some_and(|kind| kind == "error");
    let mut members = value.as_object().into_iter().flatten();
    let error = (member("/error").or(member("/choices/0/error")).or(member("/0/error")))
        .or(is_error.then_some(value))
        // These two are Bedrock's.
        .or(members.find(|(key, _)| key.ends_with("Exception")).map(|(_, error)| error))
        .or(member("/message").or(member("/Message")).filter(|message| message.is_string()));
    let Some(error) = error else { return Ok(()) };
    let message = error.get("message").unwrap_or(error);
    let message = message.as_str().map_or_else(|| message.to_string(), String::from);
    Err(failed(format!("the provider answered with an error: {}", excerpt(&message))))
}

/// It is empty if the response gives none.
fn stop_reason(api: Api, value: &Value) -> &str {
    let places =
        ["/incomplete_details/reason", "/promptFeedback/blockReason", Layout::of(api).stop_reason];
    places.iter().find_map(|place| value.pointer(place)?.as_str()).unwrap_or_default()
}

fn classify(api: Api, reason: &str) -> Result<Stop> {
    Ok(match reason.to_ascii_lowercase().as_str() {
        "" | "stop" | "completed" | "end_turn" | "stop_sequence" | "eos" | "eos_token"
        | "tool_calls" | "tool_use" | "function_call" => Stop::Finished,
        "length"
        | "model_length"
        | "max_tokens"
        | "max_output_tokens"
        | "incomplete"
        | "model_context_window_exceeded" => Stop::Length,
        "content_filter"
        | "content_filtered"
        | "guardrail_intervened"
        | "refusal"
        | "safety"
        | "recitation"
        | "blocklist"
        | "prohibited_content"
        | "spii"
        | "image_safety" => Stop::Refused,
        "pause_turn" => Stop::Paused,
        // Compatible endpoints make up reasons. All other reasons of Gemini's are failures.
        other if api != Api::Gemini && !is_failure(other) => Stop::Other(excerpt(reason)),
        _ => return Err(failed(format!("the model did not finish: {}", excerpt(reason)))),
    })
}

fn is_failure(reason: &str) -> bool {
    reason.starts_with("malformed")
        || matches!(reason, "error" | "abort" | "failed" | "cancelled" | "queued" | "in_progress")
}

/// The message, and its list of blocks as values and as text. `None` if `value` is neither a
/// response of this API, nor a message, nor such a list.
fn find<'a>(
    api: Api,
    value: &'a Value,
    raw: &RawJson,
) -> Option<(&'a Value, Vec<Value>, Vec<RawJson>)> {
    let layout = Layout::of(api);
    let place = if value.pointer(layout.message).is_some() { layout.message } else { "" };
    let message = value.pointer(place)?;
    let has_role = message.get("role").is_some_and(|role| role == "assistant" || role == "model");
    let (blocks, place) = match (message, message.pointer(layout.blocks)) {
        (Value::Array(blocks), _) => (blocks, place.to_owned()),
        (_, Some(Value::Array(blocks))) => (blocks, format!("{place}{}", layout.blocks)),
        // One item of `output`.
        (_, None) if api == Api::Responses && is_item(message) => {
            return Some((message, vec![message.clone()], vec![raw.clone()]));
        }
        (_, None | Some(Value::Null))
            if has_role || api == Api::Chat && message.get("content").is_some() =>
        {
            return Some((message, Vec::new(), Vec::new()));
        }
        (_, Some(Value::String(text))) if api == Api::Anthropic && has_role => {
            let block = json!({"type": "text", "text": text});
            return Some((message, vec![block.clone()], vec![block.into()]));
        }
        _ => return None,
    };
    let is_block = |block: &Value| match api {
        Api::Chat => is_call(api, block) || block.get("custom").is_some(),
        Api::Responses | Api::Anthropic => block.get("type").is_some(),
        Api::Gemini | Api::Bedrock => block.is_object(),
    };
    let raw_blocks = json::at(raw, &place)?.parse().ok()?;
    blocks.iter().all(is_block).then(|| (message, blocks.clone(), raw_blocks))
}

fn is_item(value: &Value) -> bool {
    value.get("type").is_some_and(|kind| kind == "message" || kind == "function_call")
}

fn is_call(api: Api, block: &Value) -> bool {
    let call = block.pointer(Layout::of(api).call).filter(|call| !call.is_null());
    let kind = call.and_then(|call| call.get("type")?.as_str());
    match api {
        Api::Responses => kind == Some("function_call"),
        Api::Anthropic => kind == Some("tool_use"),
        // Bedrock runs these itself.
        Api::Chat | Api::Gemini | Api::Bedrock => call.is_some() && kind != Some("server_tool_use"),
    }
}

/// The message of one provider can look like another's final answer.
fn check_no_call_is_missed(provider: Provider, value: &Value, raw: &RawJson) -> Result<()> {
    let has_calls = |other: &&Provider| {
        let found = find(other.api(), value, raw);
        found.is_some_and(|(_, blocks, _)| blocks.iter().any(|block| is_call(other.api(), block)))
    };
    match Provider::ALL.iter().filter(|other| !other.is_strict()).find(has_calls) {
        Some(other) => Err(invalid(format!("the message has calls for {other}, not {provider}"))),
        None => Ok(()),
    }
}

/// Reads a call, and mends in its block whatever would make the endpoint refuse later requests.
fn take_call(api: Api, layout: &Layout, block: &mut Value, raw: &RawJson) -> Result<WrittenCall> {
    let id = block.pointer(layout.id).and_then(Value::as_str).map(String::from);
    if id.is_none() && api != Api::Gemini {
        return Err(invalid("a tool call in the message has no id, so it cannot be answered"));
    }
    // On Responses, llama.cpp calls every item completed, even one cut off before its arguments.
    let is_unfinished =
        block.get("status").and_then(Value::as_str).is_some_and(|status| status != "completed")
            || api == Api::Responses
                && block.get("arguments").is_some_and(|arguments| arguments == "");
    let signature = block.get("thoughtSignature").cloned();
    let Some(Value::Object(call)) = block.pointer_mut(layout.call) else {
        return Err(invalid("a tool call in the message is not an object"));
    };
    let name = call.get("name").and_then(Value::as_str).unwrap_or_default();
    let name = NameRule::for_tools(api).offered(name);
    let mut arguments =
        parse_arguments(json::at(raw, &format!("{}/{}", layout.call, layout.arguments)));

    let whole = arguments.clone().unwrap_or_else(|_| json!({}).into());
    let kept = match api {
        Api::Chat | Api::Responses => whole.as_str().into(),
        _ => json::to_value(&whole).unwrap_or_else(|_| json!({})),
    };
    // Gemini leaves out `args` if there are none, and its signature is for the part as it is.
    if api != Api::Gemini || call.contains_key(layout.arguments) {
        call.insert(layout.arguments.into(), kept);
    }
    call.insert("name".into(), name.as_str().into());
    if is_unfinished {
        arguments = Err(cut_off(&Stop::Length));
    }
    Ok(WrittenCall { id, name, arguments, signature })
}

/// Models write no arguments in several ways, and some put JSON text where an object belongs.
pub(super) fn parse_arguments(written: Option<RawJson>) -> Result<RawJson, String> {
    let written = written.unwrap_or_default();
    let parsed: RawJson = match written.parse::<String>() {
        Ok(text) if text.trim().is_empty() => Value::Null.into(),
        Ok(text) => serde_json::from_str(&text)
            .map_err(|cause| format!("the arguments are not valid JSON: {cause}"))?,
        Err(_) => written,
    };
    match parsed.as_str() {
        "null" => Ok(json!({}).into()),
        text if text.starts_with('{') => Ok(parsed),
        _ => Err("the arguments must be a JSON object".into()),
    }
}

fn text_in(api: Api, message: &Value, blocks: &[Value]) -> String {
    match api {
        Api::Chat => join(message.get("content"), "text"),
        Api::Responses if blocks.is_empty() => join(message.get("content"), "text"),
        Api::Responses => {
            let is_message = |item: &&Value| item["type"] == "message";
            blocks.iter().filter(is_message).map(|item| join(item.get("content"), "text")).collect()
        }
        _ => blocks.iter().filter_map(shown_text).collect(),
    }
}

/// The text of a block, unless it is one of Gemini's thoughts.
pub(super) fn shown_text(block: &Value) -> Option<&str> {
    block.get("text")?.as_str().filter(|_| block["thought"] != true)
}

/// OpenAI gives a refusal in place of the text.
fn refusal_in(message: &Value, blocks: &[Value]) -> String {
    let parts =
        blocks.iter().filter_map(|item| item.get("content").filter(|content| content.is_array()));
    parts.chain(message.get("refusal")).map(|part| join(Some(part), "refusal")).collect()
}

/// A string, or the strings under `key` in a list of parts.
fn join(content: Option<&Value>, key: &str) -> String {
    match content {
        Some(Value::Array(parts)) => {
            parts.iter().filter_map(|part| part.get(key)?.as_str()).collect()
        }
        content => content.and_then(Value::as_str).unwrap_or_default().to_owned(),
    }
}

/// The message for the conversation. Providers refuse one that is empty, or has blank text.
fn keep(api: Api, message: &Value, mut blocks: Vec<Value>, text: &str) -> Vec<Value> {
    match api {
        Api::Chat if blocks.is_empty() && text.is_empty() => Vec::new(),
        Api::Chat => {
            let mut message = message.as_object().cloned().unwrap_or_default();
            message.insert("role".into(), "assistant".into());
            message.remove("tool_calls");
            if blocks.is_empty() && message.get("content").is_none_or(Value::is_null) {
                message.insert("content".into(), text.into());
            }
            message.extend((!blocks.is_empty()).then(|| ("tool_calls".into(), blocks.into())));
            vec![message.into()]
        }
        Api::Responses => {
            // A reasoning item is refused without the item that it led to.
            while blocks
                .pop_if(|item| item.get("type").is_some_and(|kind| kind == "reasoning"))
                .is_some()
            {}
            blocks
        }
        Api::Gemini if blocks.is_empty() => Vec::new(),
        Api::Gemini => vec![json!({"role": "model", "parts": blocks})],
        Api::Anthropic | Api::Bedrock => {
            blocks.retain(|block| shown_text(block).is_none_or(|text| !text.trim().is_empty()));
            let has_blocks = !blocks.is_empty();
            Vec::from_iter(has_blocks.then(|| json!({"role": "assistant", "content": blocks})))
        }
    }
}

fn cut_off(stop: &Stop) -> String {
    match stop {
        Stop::Length => "the call was cut off by the token limit; write a shorter one".into(),
        _ => "the response was stopped before its end".into(),
    }
}

fn no_answer(stop: &Stop, reason: &str) -> Error {
    let kind = if *stop == Stop::Length { ErrorKind::Limit } else { ErrorKind::InvalidResponse };
    let message = format!("the model stopped before it wrote anything: {}", excerpt(reason));
    Error::new(kind, message).with_may_have_run(false)
}

pub(super) fn failed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidResponse, message).with_may_have_run(false)
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
