//! Sorts a recording by which message of the client's led to each of the server's, and compares
//! a request with a recorded one.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::recorder::Line;
use crate::protocol::{ExactObject, RawJson, RequestId, keys, method};
use crate::wire::secrets::BLANK;
use crate::wire::{self, Message};

/// A request or a notification of the client's, and what the server sent because of it.
#[derive(Default)]
pub(super) struct Exchange {
    pub method: String,
    pub params: Value,
    pub long_numbers: Vec<String>,
    pub id: Option<i64>,
    /// Progress, logs and input requests, before the response.
    pub during: Vec<ServerMessage>,
    /// As the server wrote it, which may be malformed.
    pub response: Option<String>,
    /// What came between the response and the client's next message.
    pub after: Vec<ServerMessage>,
    pub was_cancelled: bool,
}

/// A request or a notification of the server's.
pub(super) struct ServerMessage {
    pub message: Value,
    /// As the server wrote it, with every digit.
    pub text: String,
}

#[derive(Default)]
struct Sorter {
    exchanges: Vec<Exchange>,
    /// These hold indexes into `exchanges`.
    by_id: HashMap<i64, usize>,
    by_token: HashMap<String, usize>,
    unanswered: BTreeSet<usize>,
    last_active: usize,
}

pub(super) fn exchanges(lines: Vec<Line>) -> Vec<Exchange> {
    let mut sorter = Sorter::default();
    for line in lines {
        if let Some(json) = line.sent {
            sorter.sent(&json);
        }
        if let Some(json) = line.received {
            sorter.received(&json);
        }
    }
    sorter.exchanges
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
        // The client's answers are not exchanges: what follows them belongs to the request that asked.
        let Some(name) = message["method"].as_str() else { return };
        let cancelled =
            number(message.pointer("/params/requestId")).filter(|_| name == method::CANCELLED);
        if let Some(index) = cancelled.and_then(|id| self.by_id.get(&id)) {
            self.unanswered.remove(index);
            self.exchanges
                .get_mut(*index)
                .into_iter()
                .for_each(|exchange| exchange.was_cancelled = true);
        }
        let (id, index) = (number(message.get("id")), self.exchanges.len());
        if let Some(id) = id {
            self.by_id.insert(id, index);
            // These two may never be answered, so later messages must not be attributed to them.
            self.unanswered
                .extend((!matches!(name, method::LISTEN | method::DISCOVER)).then_some(index));
        }
        if let Some(token) = message.pointer("/params/_meta/progressToken") {
            self.by_token.insert(token.to_string(), index);
        }
        self.last_active = index;
        let (method, params) = (name.to_owned(), compared_params(message));
        let long_numbers = long_numbers(json.as_str().as_bytes());
        self.exchanges.push(Exchange { method, params, long_numbers, id, ..Exchange::default() });
    }

    fn received(&mut self, json: &RawJson) -> Option<()> {
        // A message that is not valid JSON is held as a string.
        let text = json.parse().unwrap_or_else(|_| json.as_str().to_owned());
        match wire::classify(text.as_bytes()) {
            Message::Response { id } => self.responded(id, text),
            // Noise is recorded only where it came in place of a response, as an HTTP body.
            Message::Noise => self.responded(None, text),
            Message::Request { .. } | Message::Notification { .. } => {
                self.server_sent(wire::decode(text.as_bytes()).ok()?, text)
            }
        }
    }

    /// The exchange that a message belongs to if it names none.
    fn newest(&self) -> usize {
        self.unanswered.last().copied().unwrap_or(self.last_active)
    }

    fn responded(&mut self, id: Option<RequestId>, text: String) -> Option<()> {
        self.last_active = match id.and_then(|id| id.as_number()) {
            Some(id) => *self.by_id.get(&id)?,
            None => self.newest(),
        };
        self.unanswered.remove(&self.last_active);
        self.exchanges.get_mut(self.last_active)?.response.get_or_insert(text);
        Some(())
    }

    fn server_sent(&mut self, mut message: Value, text: String) -> Option<()> {
        let index = match message.get("method").and_then(Value::as_str) {
            Some(method::PROGRESS) => {
                *self.by_token.get(&message.pointer("/params/progressToken")?.to_string())?
            }
            Some(method::ACKNOWLEDGED) => {
                *self.by_id.get(&number(subscription_id(&mut message).as_deref())?)?
            }
            _ => self.newest(),
        };
        let exchange = self.exchanges.get_mut(index)?;
        let is_over = exchange.response.is_some() || exchange.id.is_none();
        if is_over { &mut exchange.after } else { &mut exchange.during }
            .push(ServerMessage { message, text });
        Some(())
    }
}

/// The parameters that must agree. `_meta` and the handshake's differ from run to run.
pub(super) fn compared_params(message: &Value) -> Value {
    let mut params = message.get("params").and_then(Value::as_object).cloned().unwrap_or_default();
    params.retain(|key, _| key != "_meta" && message["method"] != method::INITIALIZE);
    params.into()
}

/// The numbers among a request's arguments that a `Value` may round, so that they are compared too.
pub(super) fn long_numbers(message: &[u8]) -> Vec<String> {
    let params = serde_json::from_slice::<ExactObject>(message)
        .ok()
        .and_then(|message| message.get_raw("params"));
    let arguments =
        params.and_then(|params| params.parse::<ExactObject>().ok()?.get_raw("arguments"));
    arguments.iter().flat_map(RawJson::long_numbers).map(String::from).collect()
}

/// How many values differ. Zero is a match.
pub(super) fn differences(recorded: &Value, given: &Value) -> usize {
    match (recorded, given) {
        (Value::Object(recorded), Value::Object(given)) => {
            let added = given.keys().filter(|key| !recorded.contains_key(*key)).count();
            let changed =
                |(key, value)| given.get(key).map_or(1, |given| differences(value, given));
            added + recorded.iter().map(changed).sum::<usize>()
        }
        (Value::Array(recorded), Value::Array(given)) => {
            let changed: usize = recorded.iter().zip(given).map(|(a, b)| differences(a, b)).sum();
            changed + recorded.len().abs_diff(given.len())
        }
        (Value::String(recorded), Value::String(given)) => usize::from(!fits(recorded, given)),
        // A formatter may have rewritten 2.0 as 2.
        (Value::Number(recorded), Value::Number(given)) if recorded.is_f64() || given.is_f64() => {
            usize::from(recorded.as_f64() != given.as_f64())
        }
        _ => usize::from(recorded != given),
    }
}

/// Any text fits where a secret was blanked out.
fn fits(recorded: &str, given: &str) -> bool {
    let (Some((start, _)), Some((_, end))) =
        (recorded.split_once(BLANK), recorded.rsplit_once(BLANK))
    else {
        return recorded == given;
    };
    given.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
}
