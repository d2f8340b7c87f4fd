//! Writes what a model is shown as the provider's messages.

pub mod shown;

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use self::shown::{Format, MediaKind, Part, Shown};
use super::json::without_nulls;
use super::provider::Api;

/// What answers one call.
pub struct Answer<'a> {
    pub id: Option<&'a str>,
    pub name: &'a str,
    pub shown: Shown,
}

/// The messages that answer one turn's calls, in the order of the calls.
pub fn answers(api: Api, answers: &[Answer]) -> Vec<Value> {
    if answers.is_empty() {
        return Vec::new();
    }
    let each = |write: fn(&Answer) -> Value| Vec::from_iter(answers.iter().map(write));
    let mut messages = match api {
        Api::Chat => each(chat),
        Api::Responses => each(responses),
        Api::Anthropic => vec![json!({"role": "user", "content": each(anthropic)})],
        Api::Bedrock => vec![json!({"role": "user", "content": each(bedrock)})],
        Api::Gemini => vec![json!({"role": "user", "parts": each(gemini)})],
    };
    // A tool message holds only text. Gemini 2.5 refuses media in or beside a function response.
    if matches!(api, Api::Chat | Api::Gemini) {
        messages.extend(message(api, false, &attachments(answers), Vec::new()));
    }
    messages
}

/// A message of the user or the assistant, which may have `calls` in the provider's form.
pub fn message(api: Api, is_assistant: bool, parts: &[Part], calls: Vec<Value>) -> Vec<Value> {
    if parts.is_empty() && calls.is_empty() {
        return Vec::new();
    }
    let role = if is_assistant { "assistant" } else { "user" };
    let blocks = parts.iter().map(|part| block(api, part));
    match api {
        Api::Chat => {
            let calls = Some(calls).filter(|calls| !calls.is_empty());
            let content = text_or_blocks(api, parts);
            vec![without_nulls(json!({"role": role, "content": content, "tool_calls": calls}))]
        }
        Api::Responses => {
            let said = json!({"role": role, "content": text_or_blocks(api, parts)});
            (!parts.is_empty()).then_some(said).into_iter().chain(calls).collect()
        }
        Api::Gemini => {
            let role = if is_assistant { "model" } else { role };
            vec![json!({"role": role, "parts": Value::from_iter(blocks.chain(calls))})]
        }
        Api::Anthropic | Api::Bedrock => {
            vec![json!({"role": role, "content": Value::from_iter(blocks.chain(calls))})]
        }
    }
}

/// The media of all answers, under a line for each call.
fn attachments(answers: &[Answer]) -> Vec<Part> {
    let mut parts = Vec::new();
    for Answer { id, name, shown } in answers.iter().filter(|answer| has_media(&answer.shown.parts))
    {
        let call = id.unwrap_or(name);
        parts.push(Part::Text(format!("Attached by the tool call {call}, and not by the user:")));
        parts.extend(shown.parts.iter().filter(|part| matches!(part, Part::Media(..))).cloned());
    }
    parts
}

fn chat(Answer { id, shown, .. }: &Answer) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": as_text(&shown.parts)})
}

fn responses(Answer { id, shown, .. }: &Answer) -> Value {
    let output = text_or_blocks(Api::Responses, &shown.parts);
    json!({"type": "function_call_output", "call_id": id, "output": output})
}

fn anthropic(Answer { id, shown, .. }: &Answer) -> Value {
    let content: Value = shown.parts.iter().map(|part| block(Api::Anthropic, part)).collect();
    json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": shown.is_error})
}

fn gemini(Answer { id, name, shown }: &Answer) -> Value {
    let output = match shown.parts.as_slice() {
        // Gemini reads a `$ref` in a response as the name of an attachment.
        [Part::Json(data)] if !data.to_string().contains("\"$ref\":") => data.clone(),
        parts => as_text(parts).into(),
    };
    let key = if shown.is_error { "error" } else { "output" };
    let response = json!({"id": id, "name": name, "response": {key: output}});
    json!({"functionResponse": without_nulls(response)})
}

fn bedrock(Answer { id, shown, .. }: &Answer) -> Value {
    let content = shown.parts.iter().map(|part| match part {
        Part::Json(data) => json!({"json": data}),
        part => block(Api::Bedrock, part),
    });
    // Only some models take a status, so a success goes without.
    let status = shown.is_error.then_some("error");
    let result = json!({"toolUseId": id, "content": Value::from_iter(content), "status": status});
    json!({"toolResult": without_nulls(result)})
}

fn block(api: Api, part: &Part) -> Value {
    match (api, part) {
        (_, Part::Media(format, data)) => media_block(api, *format, data),
        (Api::Chat | Api::Anthropic, _) => json!({"type": "text", "text": part_text(part)}),
        (Api::Responses, _) => json!({"type": "input_text", "text": part_text(part)}),
        (Api::Gemini | Api::Bedrock, _) => json!({"text": part_text(part)}),
    }
}

fn media_block(api: Api, Format { kind, mime_type, name }: Format, data: &str) -> Value {
    let url = || format!("data:{mime_type};base64,{data}");
    match (api, kind) {
        (Api::Chat, MediaKind::Image) => json!({"type": "image_url", "image_url": {"url": url()}}),
        (Api::Chat, MediaKind::Audio) => {
            json!({"type": "input_audio", "input_audio": {"data": data, "format": name}})
        }
        (Api::Chat, MediaKind::Pdf) => {
            json!({"type": "file", "file": {"filename": "result.pdf", "file_data": url()}})
        }
        (Api::Responses, MediaKind::Image) => {
            json!({"type": "input_image", "image_url": url(), "detail": "auto"})
        }
        (Api::Responses, MediaKind::Audio) => json!({"type": "input_audio", "audio_url": url()}),
        (Api::Responses, MediaKind::Pdf) => {
            json!({"type": "input_file", "filename": "result.pdf", "file_data": url()})
        }
        (Api::Anthropic, _) => json!({
            "type": if kind == MediaKind::Pdf { "document" } else { "image" },
            "source": {"type": "base64", "media_type": mime_type, "data": data},
        }),
        (Api::Gemini, _) => json!({"inlineData": {"mimeType": mime_type, "data": data}}),
        (Api::Bedrock, MediaKind::Pdf) => {
            // A document's name must be unique in the conversation.
            let unique = format!("document {:016x}", RandomState::new().hash_one(()));
            json!({"document": {"format": name, "name": unique, "source": {"bytes": data}}})
        }
        (Api::Bedrock, _) => json!({"image": {"format": name, "source": {"bytes": data}}}),
    }
}

/// A plain string is what every compatible endpoint takes, so blocks are only for media.
fn text_or_blocks(api: Api, parts: &[Part]) -> Value {
    match has_media(parts) {
        true => parts.iter().map(|part| block(api, part)).collect(),
        false => as_text(parts).into(),
    }
}

fn has_media(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Media(..)))
}

/// One text, which marks the place of each attachment.
fn as_text(parts: &[Part]) -> String {
    parts.iter().map(part_text).collect::<Vec<_>>().join("\n")
}

fn part_text(part: &Part) -> String {
    match part {
        Part::Text(text) => text.clone(),
        Part::Json(data) => data.to_string(),
        Part::Media(format, _) => format!("[Attached: {}]", format.mime_type),
    }
}
