//! The streams of OpenAI's two APIs and of Gemini, whose events are shaped like the response.

use serde_json::{Value, json};

use super::{Assembler, append, malformed, take_objects, text_of, update};
use crate::error::Result;
use crate::model::json::{self, take_object, with};
use crate::model::response::{failed, shown_text};
use crate::protocol::{JsonObject, RawJson};

/// The first of the alternatives that a request can ask for, with its place in the list.
fn first(alternatives: Vec<JsonObject>) -> Option<(usize, JsonObject)> {
    alternatives
        .into_iter()
        .enumerate()
        .find(|(_, alternative)| alternative.get("index").is_none_or(|at| at == 0))
}

#[derive(Default)]
pub(super) struct Chat {
    response: JsonObject,
    choice: JsonObject,
    message: JsonObject,
    /// Each with the `index` that the stream knows it by.
    calls: Vec<(Option<Value>, JsonObject)>,
}

impl Chat {
    fn add_to_call(&mut self, mut piece: JsonObject) {
        // Some endpoints give every call the index 0, or none, so a new id starts a new call.
        let (index, id) = (piece.remove("index"), text_of(&piece, "id"));
        let same_index = self.calls.iter_mut().rfind(|(own, _)| *own == index || index.is_none());
        let function = piece.get_mut("function").and_then(Value::as_object_mut);
        let is_named =
            function.as_ref().is_some_and(|function| !text_of(function, "name").is_empty());
        match same_index.filter(|(_, call)| id.is_empty() || !is_named || text_of(call, "id") == id)
        {
            Some((_, call)) => {
                // Others repeat the name in every piece.
                let name = call.get("function").and_then(|function| function.get("name"));
                if let Some(function) = function.filter(|function| function.get("name") == name) {
                    function.remove("name");
                }
                append(call, piece);
            }
            None => self.calls.push((index, piece)),
        }
    }
}

impl Assembler for Chat {
    fn push(&mut self, mut event: JsonObject, _: &RawJson) -> Result<String> {
        let choice = first(take_objects(&mut event, "choices")?);
        update(&mut self.response, event);
        let Some((_, mut choice)) = choice else { return Ok(String::new()) };
        let mut delta = take_object(&mut choice, "delta");
        take_objects(&mut delta, "tool_calls")?.into_iter().for_each(|call| self.add_to_call(call));
        let text = text_of(&delta, "content") + &text_of(&delta, "refusal");
        append(&mut self.message, delta);
        append(&mut self.choice, choice.remove_entry("logprobs").into_iter().collect());
        choice.retain(|_, value| value != "");
        update(&mut self.choice, choice);
        Ok(text)
    }

    fn finish(self: Box<Self>) -> Option<RawJson> {
        let Self { mut response, mut choice, mut message, calls } = *self;
        choice.get("finish_reason")?.as_str()?;
        message.insert("role".into(), "assistant".into());
        message.entry("content").or_insert(Value::Null);
        if !calls.is_empty() {
            message.insert("tool_calls".into(), calls.into_iter().map(|(_, call)| call).collect());
        }
        choice.insert("message".into(), message.into());
        response.insert("object".into(), "chat.completion".into());
        response.insert("choices".into(), json!([choice]));
        Some(json::encode(&response))
    }
}

#[derive(Default)]
pub(super) struct Responses {
    /// The last event has the whole response, but some endpoints leave its `output` empty.
    items: Vec<Value>,
    response: Option<JsonObject>,
}

impl Assembler for Responses {
    fn push(&mut self, mut event: JsonObject, _: &RawJson) -> Result<String> {
        match text_of(&event, "type").as_str() {
            "response.output_text.delta" | "response.refusal.delta" => {
                return Ok(text_of(&event, "delta"));
            }
            "response.output_item.done" => self.items.extend(event.remove("item")),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.response = Some(take_object(&mut event, "response"));
            }
            _ => {}
        }
        Ok(String::new())
    }

    fn finish(self: Box<Self>) -> Option<RawJson> {
        let mut response = self.response?;
        if response.get("output").and_then(Value::as_array).is_none_or(Vec::is_empty) {
            response.insert("output".into(), self.items.into());
        }
        Some(json::encode(&response))
    }
}

#[derive(Default)]
pub(super) struct Gemini {
    response: JsonObject,
    candidate: JsonObject,
    parts: Vec<Part>,
}

enum Part {
    /// Text without a signature, which the next piece may go on with.
    Text(JsonObject),
    /// A signature is only valid on the part that it came with, so that part is never joined.
    Whole(RawJson),
}

impl Assembler for Gemini {
    fn push(&mut self, mut event: JsonObject, raw: &RawJson) -> Result<String> {
        let candidate = first(take_objects(&mut event, "candidates")?);
        update(&mut self.response, event);
        let Some((at, mut candidate)) = candidate else { return Ok(String::new()) };
        let parts = take_objects(&mut take_object(&mut candidate, "content"), "parts")?;
        update(&mut self.candidate, candidate);
        let raw_parts = json::at(raw, &format!("/candidates/{at}/content/parts"));
        let raw_parts: Vec<RawJson> =
            raw_parts.and_then(|parts| parts.parse().ok()).unwrap_or_default();
        if raw_parts.len() != parts.len() {
            return Err(malformed("parts"));
        }
        let mut text = String::new();
        for (part, raw) in parts.into_iter().zip(raw_parts) {
            let call = part.get("functionCall").unwrap_or(&Value::Null);
            if call.get("partialArgs").is_some() || call["willContinue"] == true {
                return Err(failed("`streamFunctionCallArguments` is not supported; turn it off"));
            }
            text += shown_text(&part.clone().into()).unwrap_or_default();
            let is_plain = part.keys().all(|key| key == "text" || key == "thought");
            match self.parts.last_mut() {
                _ if !is_plain => self.parts.push(Part::Whole(raw)),
                _ if text_of(&part, "text").is_empty() => {}
                Some(Part::Text(last)) if last.get("thought") == part.get("thought") => {
                    append(last, part);
                }
                _ => self.parts.push(Part::Text(part)),
            }
        }
        Ok(text)
    }

    fn finish(self: Box<Self>) -> Option<RawJson> {
        if self
            .response
            .get("promptFeedback")
            .is_some_and(|feedback| feedback.get("blockReason").is_some())
        {
            return Some(json::encode(&self.response));
        }
        self.candidate.get("finishReason")?.as_str()?;
        let parts = self.parts.into_iter().map(|part| match part {
            Part::Text(text) => json::encode(&text),
            Part::Whole(raw) => raw,
        });
        let content = with(&json!({"role": "model"}), "parts", &Vec::from_iter(parts));
        let candidate = with(&self.candidate.into(), "content", &content);
        Some(with(&self.response.into(), "candidates", &[candidate]))
    }
}
