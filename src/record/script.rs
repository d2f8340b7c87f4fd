//! Sorts a recording by which message of the client's led to each of the server's.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::file::Line;
use super::matching::{essence, long_numbers};
use crate::protocol::{RawJson, RequestId, keys, method};
use crate::wire::{self, Message};

/// A request or a notification of the client's, and what the server sent because of it.
pub(super) struct Scene {
    pub method: String,
    pub params: Value,
    pub long_numbers: Vec<String>,
    pub id: Option<i64>,
    /// Progress, logs and questions, before the response.
    pub during: Vec<Announced>,
    /// As the server wrote it, which may be malformed.
    pub response: Option<String>,
    /// What came between the response and the client's next message.
    pub after: Vec<Announced>,
    pub was_cancelled: bool,
}

/// A request or a notification of the server's.
pub(super) struct Announced {
    pub message: Value,
    /// As the server wrote it, with every digit.
    pub text: String,
}

#[derive(Default)]
struct Sorter {
    scenes: Vec<Scene>,
    /// These hold indexes into `scenes`.
    by_id: HashMap<i64, usize>,
    by_token: HashMap<String, usize>,
    unanswered: BTreeSet<usize>,
    last_active: usize,
}

pub(super) fn scenes(lines: Vec<Line>) -> Vec<Scene> {
    let mut sorter = Sorter::default();
    for line in lines {
        if let Some(json) = line.sent {
            sorter.sent(&json);
        }
        if let Some(json) = line.received {
            sorter.received(&json);
        }
    }
    sorter.scenes
}

pub(super) fn number(id: Option<&Value>) -> Option<i64> {
    serde_json::from_value::<RequestId>(id?.clone()).ok()?.as_number()
}

pub(super) fn subscription_id(message: &mut Value) -> Option<&mut Value> {
    message.pointer_mut("/params/_meta")?.get_mut(keys::SUBSCRIPTION_ID)
}

impl Sorter {
    fn sent(&mut self, json: &RawJson) {
        let message: &Value = &json.parse().unwrap_or_default();
        // The client's answers are not scenes: what follows them belongs to the request that asked.
        let Some(name) = message["method"].as_str() else { return };
        let cancelled =
            number(message.pointer("/params/requestId")).filter(|_| name == method::CANCELLED);
        if let Some(index) = cancelled.and_then(|id| self.by_id.get(&id)) {
            self.unanswered.remove(index);
            self.scenes.get_mut(*index).into_iter().for_each(|scene| scene.was_cancelled = true);
        }
        let (id, index) = (number(message.get("id")), self.scenes.len());
        if let Some(id) = id {
            self.by_id.insert(id, index);
            // These two may never be answered, and must not be taken for the cause of all that follows.
            self.unanswered
                .extend((!matches!(name, method::LISTEN | method::DISCOVER)).then_some(index));
        }
        if let Some(token) = message.pointer("/params/_meta/progressToken") {
            self.by_token.insert(token.to_string(), index);
        }
        self.last_active = index;
        let (during, response, after, was_cancelled) = Default::default();
        let (method, params) = (name.to_owned(), essence(message));
        let long_numbers = long_numbers(json.as_str().as_bytes());
        self.scenes.push(Scene {
            method,
            params,
            long_numbers,
            id,
            during,
            response,
            after,
            was_cancelled,
        });
    }

    fn received(&mut self, json: &RawJson) -> Option<()> {
        // A message that is not valid JSON is held as a string.
        let text = json.parse().unwrap_or_else(|_| json.as_str().to_owned());
        match wire::classify(text.as_bytes()) {
            Message::Response { id } => self.responded(id, text),
            // Noise is recorded only where it came in place of a response, as an HTTP body.
            Message::Noise => self.responded(None, text),
            Message::Request { .. } | Message::Notification { .. } => {
                self.announced(wire::decode(text.as_bytes()).ok()?, text)
            }
        }
    }

    /// The scene that a message belongs to if it names none.
    fn newest(&self) -> usize {
        self.unanswered.last().copied().unwrap_or(self.last_active)
    }

    fn responded(&mut self, id: Option<RequestId>, text: String) -> Option<()> {
        self.last_active = match id.and_then(|id| id.as_number()) {
            Some(id) => *self.by_id.get(&id)?,
            None => self.newest(),
        };
        self.unanswered.remove(&self.last_active);
        self.scenes.get_mut(self.last_active)?.response.get_or_insert(text);
        Some(())
    }

    fn announced(&mut self, mut message: Value, text: String) -> Option<()> {
        let index = match message.get("method").and_then(Value::as_str) {
            Some(method::PROGRESS) => {
                *self.by_token.get(&message.pointer("/params/progressToken")?.to_string())?
            }
            Some(method::ACKNOWLEDGED) => {
                *self.by_id.get(&number(subscription_id(&mut message).as_deref())?)?
            }
            _ => self.newest(),
        };
        let scene = self.scenes.get_mut(index)?;
        let is_over = scene.response.is_some() || scene.id.is_none();
        if is_over { &mut scene.after } else { &mut scene.during }
            .push(Announced { message, text });
        Some(())
    }
}
