//! Line framing, envelopes and decoding.

use std::fmt::Debug;

use bytes::Bytes;
use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::protocol::{
    CallToolResult, InitializeResult, ListToolsResult, Notification, ReadResourceResult, RequestId,
    Task,
};
use crate::wire::{self, Line, LineReader, Message, Response};

/// The first two bytes choose a limit and where a read ends. The rest is the stream.
pub fn check(input: &[u8]) {
    let Some(([limit, cut], stream)) = input.split_first_chunk() else { return };
    check_lines(stream, usize::from(*limit), usize::from(*cut));
    for line in stream.split(|byte| *byte == b'\n') {
        wire::each_message(&Bytes::copy_from_slice(line), Message::MAX_BATCH, check_message);
        if let Ok(value) = wire::decode::<Value>(line) {
            check_envelope(&value);
        }
        if let Ok(value) = serde_json::from_slice::<Value>(line) {
            assert_eq!(wire::decode::<Value>(line).unwrap(), value, "sound JSON was mended");
        }
    }
}

fn check_lines(stream: &[u8], limit: usize, cut: usize) {
    let (first, second) = stream.split_at(cut.min(stream.len()));
    let mut lines = LineReader::new(first.chain(second), limit);
    let mut next = || lines.next().now_or_never().expect("the reader stalled").unwrap();
    for raw in stream.split_inclusive(|byte| *byte == b'\n') {
        let expected = raw.strip_suffix(b"\n").unwrap_or(raw);
        match next().expect("a line was lost") {
            Line::TooLong(start) => assert!(start.len() > limit && expected.starts_with(&start)),
            Line::Whole(line) => assert!(line.len() <= limit && line == expected && line != raw),
            Line::Unfinished(line) => assert!(line.len() <= limit && line == raw),
        }
    }
    assert!(next().is_none(), "a line was made up");
}

fn check_message(message: Message<'_>, bytes: &Bytes) {
    match message {
        Message::Response { .. } => {
            let response = Response::new(bytes.clone());
            let _ = response.result_type();
            if response.error().is_some() {
                assert!(response.result::<Value>().is_err(), "an error passed for a result");
            }
            check_result::<CallToolResult>(&response);
            check_result::<InitializeResult>(&response);
            check_result::<ListToolsResult>(&response);
            check_result::<ReadResourceResult>(&response);
            check_result::<Task>(&response);
        }
        Message::Notification { method, params } | Message::Request { method, params, .. } => {
            let notification = Notification::new(method, params.map(wire::keep));
            let _ = (notification.kind(), notification.subscription_id());
            if let Some(Err(error)) = notification.params().map(|kept| kept.parse::<Value>()) {
                let cause = error.to_string();
                assert!(cause.contains("recursion") || cause.contains("out of range"), "{cause}");
            }
        }
        Message::Noise => {}
    }
}

/// What decodes can be passed on, and what does not gets a short error on one line.
fn check_result<T: Serialize + DeserializeOwned + Debug>(response: &Response) {
    match response.result::<T>() {
        Ok(result) => {
            let encoded = serde_json::to_vec(&result).unwrap();
            let again = wire::decode::<T>(&encoded);
            assert!(again.is_ok(), "{result:?} does not decode again: {again:?}");
        }
        Err(error) => {
            let message = error.to_string();
            assert!(message.chars().count() < 1200 && !message.contains(char::is_control));
        }
    }
}

/// A well-formed message is taken for what a full parse shows it to be.
fn check_envelope(value: &Value) {
    let id = match &value["id"] {
        Value::String(text) => Some(RequestId::from(text.as_str())),
        Value::Null => None,
        other if other.is_i64() => other.as_i64().map(RequestId::from),
        _ => return,
    };
    let answers = value.get("result").or(value.get("error")).is_some();
    let encoded = serde_json::to_vec_pretty(value).unwrap();
    match (wire::classify(&encoded), &value["method"], answers) {
        _ if value["jsonrpc"] != "2.0" => {}
        (Message::Response { id: found }, Value::Null, true) => assert_eq!(found, id),
        (Message::Request { id: found, method, .. }, Value::String(name), false) => {
            assert_eq!((Some(found), &*method), (id, name.as_str()));
        }
        (Message::Notification { method, .. }, Value::String(name), false) => {
            assert_eq!((None, &*method), (id, name.as_str()));
        }
        (_, Value::Null, true) | (_, Value::String(_), false) => panic!("misread {value}"),
        _ => {}
    }
}
