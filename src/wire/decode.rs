//! Decodes JSON that the other side wrote.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::RawJson;
use crate::protocol::lenient::{self, Lenient};

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidResponse, message)
}

/// Decodes JSON from the other side, putting U+FFFD where its Unicode is broken.
pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    // Checking all the UTF-8 at once is many times faster than serde_json's check of each string.
    let text =
        simdutf8::basic::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Cow::from);
    let decoded = serde_json::from_str(&text).or_else(|error| match repair(text.as_bytes()) {
        Some(mended) => serde_json::from_str(&String::from_utf8_lossy(&mended)),
        None => Err(error),
    });
    decoded.map_err(|error| match excerpt(&error.to_string()) {
        cause if cause.starts_with("recursion limit") => {
            Error::new(ErrorKind::Limit, "a message reaches the JSON nesting limit of 128 levels")
        }
        cause => invalid(format!("the message is malformed: {cause}")),
    })
}

/// Like [`decode`], but a part that cannot be read costs only itself.
pub(crate) fn decode_lenient<T: Lenient>(json: &[u8]) -> Result<T> {
    decode(json).or_else(|error| mend(json, error))
}

/// The second try at `json`, for which a strict parse gave `error`.
pub(super) fn mend<T: Lenient>(json: &[u8], error: Error) -> Result<T> {
    if error.kind() != ErrorKind::InvalidResponse {
        return Err(error);
    }
    let repaired = repair(json);
    let text = str::from_utf8(repaired.as_deref().unwrap_or(json)).ok();
    text.and_then(|text| lenient::parse(text.trim())).ok_or(error)
}

/// Copies JSON from the other side so that whoever parses it later finds no broken Unicode.
pub(crate) fn keep(json: &RawValue) -> RawJson {
    let mended = repair(json.get().as_bytes()).and_then(|json| serde_json::from_slice(&json).ok());
    mended.unwrap_or_else(|| json.to_owned().into())
}

/// Replaces invalid UTF-8 and escaped halves of surrogate pairs, which come of cutting text at a
/// fixed length. `None` if there are neither.
pub(super) fn repair(json: &[u8]) -> Option<Vec<u8>> {
    let mut text = match String::from_utf8_lossy(json) {
        Cow::Borrowed(_) => Cow::Borrowed(json),
        Cow::Owned(mended) => Cow::Owned(mended.into_bytes()),
    };
    let mut at = 0;
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match (code_unit(&text, at), code_unit(&text, at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                text.to_mut().get_mut(at..at + 6)?.copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    matches!(text, Cow::Owned(_)).then(|| text.into_owned())
}

/// The value of the `\uXXXX` escape at `at`.
fn code_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
