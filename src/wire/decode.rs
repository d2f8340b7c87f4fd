//! Decodes JSON that the other side wrote.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::RawJson;
use crate::protocol::json::lenient::{self, Lenient, repair, with_whole_characters};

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
    decoded.map_err(|error| match error.to_string() {
        cause if cause.rsplit("`: ").next().is_some_and(|it| it.starts_with("recursion limit")) => {
            Error::new(ErrorKind::Limit, "a message reaches the JSON nesting limit of 128 levels")
        }
        cause => invalid(format!("the message is malformed: {}", excerpt(&cause))),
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
    with_whole_characters(json.to_owned().into())
}
