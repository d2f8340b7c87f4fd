//! Writes the replies to a model's calls as the provider's messages.

use serde_json::{Value, json};

use super::calls::ModelCall;
use super::media::{Format, Kind};
use super::provider::Api;
use super::reply::{Part, Reply};

/// The messages that answer one turn's calls, in the order of the calls.
pub(super) fn write(api: Api, replies: &[(&ModelCall, Reply)]) -> Vec<Value> {
    if replies.is_empty() {
        return Vec::new();
    }
    let each = |write: fn(&ModelCall, &Reply) -> Value| -> Vec<Value> {
        replies.iter().map(|(call, reply)| write(call, reply)).collect()
    };
    match api {
        Api::Chat => chat(replies),
        Api::Responses => each(responses),
        Api::Anthropic => vec![json!({"role": "user", "content": each(anthropic)})],
        Api::Bedrock => vec![json!({"role": "user", "content": each(bedrock)})],
        Api::Gemini => {
            // A function response holds no audio, so that follows the responses.
            let audio = replies.iter().flat_map(|(_, reply)| media(reply));
            let audio = audio.filter(|(format, _)| format.kind == Kind::Audio).map(inline_data);
            let parts: Vec<_> = each(gemini).into_iter().chain(audio).collect();
            vec![json!({"role": "user", "parts": parts})]
        }
    }
}

/// A tool message holds only text, so media follow in one user message.
fn chat(replies: &[(&ModelCall, Reply)]) -> Vec<Value> {
    let (mut messages, mut attached) = (Vec::new(), Vec::new());
    for (call, reply) in replies {
        messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": as_text(reply)}));
        if media(reply).next().is_some() {
            let id = call.id.as_deref().unwrap_or_default();
            let label = format!("Attached by the tool call {id}, and not by the user:");
            attached.push(json!({"type": "text", "text": label}));
        }
        attached.extend(media(reply).map(chat_attachment));
    }
    messages.extend((!attached.is_empty()).then(|| json!({"role": "user", "content": attached})));
    messages
}

fn chat_attachment((format, data): (Format, &str)) -> Value {
    let (kind, attachment) = match format.kind {
        Kind::Image => ("image_url", json!({"url": data_url(format, data)})),
        Kind::Audio => ("input_audio", json!({"data": data, "format": format.name})),
        Kind::Pdf => {
            ("file", json!({"filename": "result.pdf", "file_data": data_url(format, data)}))
        }
    };
    json!({"type": kind, kind: attachment})
}

fn responses(call: &ModelCall, reply: &Reply) -> Value {
    let item = |part: &Part| match *part {
        Part::Media(format, data) => {
            let url = data_url(format, data);
            match format.kind {
                Kind::Image => json!({"type": "input_image", "image_url": url}),
                Kind::Audio => json!({"type": "input_audio", "audio_url": url}),
                Kind::Pdf => {
                    json!({"type": "input_file", "filename": "result.pdf", "file_data": url})
                }
            }
        }
        _ => json!({"type": "input_text", "text": part_text(part)}),
    };
    let output: Value = match media(reply).next() {
        Some(_) => reply.parts.iter().map(item).collect(),
        None => as_text(reply).into(),
    };
    json!({"type": "function_call_output", "call_id": call.id, "output": output})
}

fn anthropic(call: &ModelCall, reply: &Reply) -> Value {
    let block = |part: &Part| match *part {
        Part::Media(format, data) => json!({
            "type": if format.kind == Kind::Pdf { "document" } else { "image" },
            "source": {"type": "base64", "media_type": format.mime_type, "data": data},
        }),
        _ => json!({"type": "text", "text": part_text(part)}),
    };
    let content: Value = reply.parts.iter().map(block).collect();
    json!({
        "type": "tool_result",
        "tool_use_id": call.id,
        "content": content,
        "is_error": reply.is_error,
    })
}

fn gemini(call: &ModelCall, reply: &Reply) -> Value {
    let output = match reply.parts.as_slice() {
        // Gemini reads a `$ref` in a response as the name of an attachment.
        [Part::Json(data)] if !data.to_string().contains("\"$ref\":") => json!(data),
        _ => as_text(reply).into(),
    };
    let key = if reply.is_error { "error" } else { "output" };
    let parts = media(reply).filter(|(format, _)| format.kind != Kind::Audio).map(inline_data);
    let parts = Some(parts.collect::<Vec<_>>()).filter(|parts| !parts.is_empty());
    let response =
        json!({"id": call.id, "name": call.name, "response": {key: output}, "parts": parts});
    json!({"functionResponse": without_nulls(response)})
}

fn bedrock(call: &ModelCall, reply: &Reply) -> Value {
    let block = |(index, part): (usize, &Part)| match *part {
        Part::Text(ref text) => json!({"text": text}),
        Part::Json(data) => json!({"json": data}),
        Part::Media(format, data) if format.kind == Kind::Pdf => {
            // A document's name must be unique in the conversation, and has few allowed characters.
            let id = call.id.as_deref().unwrap_or_default();
            let id = id.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            let name = format!("result {id} {index}");
            json!({"document": {"format": format.name, "name": name, "source": {"bytes": data}}})
        }
        Part::Media(format, data) => {
            json!({"image": {"format": format.name, "source": {"bytes": data}}})
        }
    };
    let content: Value = reply.parts.iter().enumerate().map(block).collect();
    // Only some models take a status, so a success goes without.
    let status = reply.is_error.then_some("error");
    let result = json!({"toolUseId": call.id, "content": content, "status": status});
    json!({"toolResult": without_nulls(result)})
}

fn media<'a>(reply: &'a Reply) -> impl Iterator<Item = (Format, &'a str)> {
    reply.parts.iter().filter_map(|part| match *part {
        Part::Media(format, data) => Some((format, data)),
        _ => None,
    })
}

/// A reply as one text, which marks the place of each attachment.
fn as_text(reply: &Reply) -> String {
    reply.parts.iter().map(part_text).collect::<Vec<_>>().join("\n")
}

fn part_text(part: &Part) -> String {
    match part {
        Part::Text(text) => text.clone(),
        Part::Json(data) => data.to_string(),
        Part::Media(format, _) => format!("[Attached: {}]", format.mime_type),
    }
}

fn data_url(format: Format, data: &str) -> String {
    format!("data:{};base64,{data}", format.mime_type)
}

fn inline_data((format, data): (Format, &str)) -> Value {
    json!({"inlineData": {"mimeType": format.mime_type, "data": data}})
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !value.is_null());
    }
    object
}
