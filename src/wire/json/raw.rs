//! Reads and edits JSON as text, so that what is not edited passes byte for byte. The text must
//! have been checked, as that of a `RawJson` has.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::scan;
use crate::protocol::{RawJson, RpcError};
use crate::wire::mapped::{self, LARGE_MESSAGE};

/// Spare capacity, so that a result can become a response where it is.
const ENVELOPE_ROOM: usize = 80;

pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<RawJson, RpcError> {
    RawJson::new(value).map_err(internal_error)
}

pub fn from_text(json: String) -> Result<RawJson, RpcError> {
    RawValue::from_string(json).map(RawJson::from).map_err(internal_error)
}

/// A copy that is [`mapped`] if it is large.
pub fn copy(json: &RawValue) -> Result<RawJson, RpcError> {
    match json.get() {
        text if text.len() > LARGE_MESSAGE => from_text(empty_text(text.len()) + text),
        _ => Ok(json.to_owned().into()),
    }
}

fn empty_text(capacity: usize) -> String {
    let mut buffer = Vec::new();
    if capacity > LARGE_MESSAGE {
        mapped::reserve(&mut buffer);
    }
    buffer.reserve(capacity);
    String::from_utf8(buffer).unwrap_or_default()
}

fn internal_error(cause: serde_json::Error) -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, cause.to_string())
}

/// Calls `each` with the name and the text of every member. `false` if `json` is not an object.
pub fn each_member<'a>(json: &'a str, each: impl FnMut(&str, &'a str)) -> bool {
    scan::members(json, each).is_some()
}

/// The text of a member. Of two with one name the last counts, as it does in a decoded object.
pub fn member<'a>(json: &'a str, wanted: &str) -> Option<&'a str> {
    let mut found = None;
    each_member(json, |name, value| {
        if name == wanted {
            found = Some(value);
        }
    });
    found
}

/// An object that is being written.
pub struct Object(String);

impl Object {
    pub fn with_capacity(capacity: usize) -> Self {
        Self(empty_text(capacity + ENVELOPE_ROOM) + "{")
    }

    /// Adds a member whose value is JSON text.
    pub fn push(&mut self, name: &str, json: &str) {
        if self.0.len() > 1 {
            self.0.push(',');
        }
        if name.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            self.0.push_str(&Value::from(name).to_string());
        } else {
            self.0.extend(["\"", name, "\""]);
        }
        self.0.extend([":", json]);
    }

    pub fn finish(mut self) -> String {
        self.0.push('}');
        self.0
    }
}

/// Copies an object with each value as `edit` gives it, or left out for `None`. Anything but an
/// object is copied unchanged.
pub fn edit_members<'a>(
    json: &'a str,
    mut edit: impl FnMut(&str, &'a str) -> Option<Cow<'a, str>>,
) -> String {
    let mut object = Object::with_capacity(json.len());
    let is_object = each_member(json, |name, value| {
        if let Some(value) = edit(name, value) {
            object.push(name, &value);
        }
    });
    if is_object { object.finish() } else { json.to_owned() }
}

/// Copies an object with one member's value as `edit` gives it.
pub fn edit_member(json: &str, wanted: &str, edit: impl Fn(&str) -> String) -> String {
    edit_members(json, |name, value| {
        Some(if name == wanted { edit(value).into() } else { value.into() })
    })
}

/// Copies an array with each item as `edit` gives it. Anything else is copied unchanged.
pub fn edit_items(json: &str, edit: impl Fn(&str) -> String) -> String {
    let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) else { return json.to_owned() };
    format!("[{}]", Vec::from_iter(items.iter().map(|item| edit(item.get()))).join(","))
}

/// Copies an object with a member added or replaced. Anything but an object counts as empty.
pub fn with_member(json: &str, name: &str, value: &str) -> String {
    let mut object = Object::with_capacity(json.len() + name.len() + value.len() + 6);
    each_member(json, |other, value| {
        if other != name {
            object.push(other, value);
        }
    });
    object.push(name, value);
    object.finish()
}

/// Copies an object with a member of its `_meta` added or replaced.
pub fn with_meta(json: &str, key: &str, value: &str) -> String {
    with_member(json, "_meta", &with_member(member(json, "_meta").unwrap_or("{}"), key, value))
}

/// A `_meta` less one member, or `None` if that was its only one.
pub fn meta_without<'a>(meta: &'a str, unwanted: &str) -> Option<Cow<'a, str>> {
    if member(meta, unwanted).is_none() {
        return Some(meta.into());
    }
    let rest = edit_members(meta, |key, value| (key != unwanted).then(|| value.into()));
    (rest != "{}").then(|| rest.into())
}
