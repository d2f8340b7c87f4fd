//! Tells what kind of message some bytes are, reading no more of them than that takes.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::protocol::RequestId;
use crate::protocol::json::lenient::repair;

pub(crate) enum Message<'a> {
    Request {
        id: RequestId,
        method: Cow<'a, str>,
        params: Option<&'a RawValue>,
    },
    Notification {
        method: Cow<'a, str>,
        params: Option<&'a RawValue>,
    },
    /// Meant as a response, though it may turn out to be malformed.
    Response {
        id: Option<RequestId>,
    },
    /// Not JSON-RPC.
    Noise,
}

impl Message<'_> {
    /// A longer batch is noise. Its messages can be two bytes each, and cost far more to handle.
    pub const MAX_BATCH: usize = 10_000;
}

/// Classifies a message, or just the start of one.
pub(crate) fn classify(bytes: &[u8]) -> Message<'_> {
    let mut seen = Seen::default();
    let whole = (&mut seen).deserialize(&mut serde_json::Deserializer::from_slice(bytes)).is_ok();
    let Seen { jsonrpc, id, method, params, result, error } = seen;
    match (method, id) {
        (Some(method), Some(id)) if jsonrpc && whole => Message::Request { id, method, params },
        (Some(method), None) if jsonrpc && whole => Message::Notification { method, params },
        (Some(_), _) => Message::Noise,
        // Log lines in JSON have ids and errors too, so those count only beside "jsonrpc".
        (None, Some(id)) if result || jsonrpc && (error || whole) => {
            Message::Response { id: Some(id) }
        }
        (None, None) if jsonrpc && error || result && (jsonrpc || !whole) => {
            Message::Response { id: None }
        }
        (None, _) => Message::Noise,
    }
}

/// Calls `each` for the message in `frame`, or for each one of a batch. Returns whether the frame
/// was anything but noise.
pub(crate) fn each_message(
    frame: &Bytes,
    max_batch: usize,
    mut each: impl FnMut(Message<'_>, &Bytes),
) -> bool {
    let understood = split(frame, max_batch, &mut each)
        || repair(frame).is_some_and(|mended| split(&mended.into(), max_batch, &mut each));
    if !understood {
        each(Message::Noise, frame);
    }
    understood
}

/// Returns whether the frame was anything but noise.
fn split(frame: &Bytes, max_batch: usize, each: &mut impl FnMut(Message<'_>, &Bytes)) -> bool {
    let text = frame.strip_prefix("\u{feff}".as_bytes()).unwrap_or(frame).trim_ascii();
    if text.starts_with(b"[") {
        // Counting allocates nothing.
        let length = serde_json::from_slice::<Vec<IgnoredAny>>(text).map(|batch| batch.len());
        if !length.is_ok_and(|length| (1..=max_batch).contains(&length)) {
            return false;
        }
        let Ok(batch) = serde_json::from_slice::<Vec<&RawValue>>(text) else { return false };
        for message in &batch {
            let bytes = frame.slice_ref(message.get().as_bytes());
            let mended = repair(&bytes).map_or(bytes, Bytes::from);
            each(classify(&mended), &mended);
        }
        return true;
    }
    match classify(text) {
        Message::Noise => return false,
        message if text.len() == frame.len() => each(message, frame),
        message => each(message, &frame.slice_ref(text)),
    }
    true
}

/// The members seen so far. They outlive a parse error, so a broken reply still finds its call.
#[derive(Default)]
struct Seen<'a> {
    jsonrpc: bool,
    id: Option<RequestId>,
    method: Option<Cow<'a, str>>,
    params: Option<&'a RawValue>,
    result: bool,
    error: bool,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Member {
    Jsonrpc,
    Id,
    Method,
    Params,
    Result,
    Error,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> DeserializeSeed<'a> for &mut Seen<'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for &mut Seen<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(member) = map.next_key()? {
            self.jsonrpc |= matches!(member, Member::Jsonrpc);
            self.result |= matches!(member, Member::Result);
            self.error |= matches!(member, Member::Error);
            match member {
                Member::Id => self.id = map.next_value()?,
                Member::Method => self.method = map.next_value::<Option<Text>>()?.map(|t| t.0),
                Member::Params => self.params = map.next_value()?,
                // The result may be huge, and the caller is about to read it anyway.
                Member::Result if self.id.is_some() && self.method.is_none() => break,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
