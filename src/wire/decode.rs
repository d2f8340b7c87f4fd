//! Decodes a response straight into the type that the caller wants.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{RawJson, RpcError};

/// A JSON-RPC response, as the bytes that were received.
#[derive(Clone)]
pub struct Response(Bytes);

/// How a result is to be read.
#[derive(PartialEq)]
pub(crate) enum ResultType {
    Complete,
    InputRequired,
    Task,
}

#[derive(Deserialize)]
struct Body<T> {
    result: Option<T>,
    error: Option<Value>,
}

impl Response {
    /// Wraps one whole response message. It is checked when its caller decodes it.
    pub fn new(message: impl Into<Bytes>) -> Self {
        Self(message.into())
    }

    /// The message.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The result, or the error that the server sent in its place.
    pub(crate) fn result<T: DeserializeOwned>(&self) -> Result<T> {
        match decode::<Body<T>>(&self.0) {
            Ok(Body { error: Some(error), .. }) => Err(rpc_error(error).into()),
            Ok(Body { result: Some(result), .. }) => Ok(result),
            Ok(_) if memchr::memmem::find(&self.0, b"\"result\"").is_some() => {
                // A null result is all that some servers say where there is nothing to say.
                decode(b"{}").map_err(|_| invalid("the result is null"))
            }
            Ok(_) => Err(invalid("the response has neither a result nor an error")),
            Err(malformed) => Err(self.error().map_or(malformed, Error::from)),
        }
    }

    /// The error that the server sent, if any.
    pub(crate) fn error(&self) -> Option<RpcError> {
        static ERROR: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"error\""));
        ERROR.find(&self.0)?;
        decode::<Body<IgnoredAny>>(&self.0).ok()?.error.map(rpc_error)
    }

    pub(crate) fn result_type(&self) -> Result<ResultType> {
        const KEY: &str = "\"resultType\"";
        static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(KEY));

        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Typed {
            result_type: Option<String>,
        }

        // A search settles nearly every case, and is many times faster than a parse.
        let complete_at = |at: usize| {
            let rest = self.0.get(at + KEY.len()..).unwrap_or_default();
            rest.starts_with(b":\"complete\"") || rest.starts_with(b": \"complete\"")
        };
        if FINDER.find_iter(&self.0).all(complete_at) {
            return Ok(ResultType::Complete);
        }
        match self.result::<Typed>()?.result_type.as_deref() {
            None | Some("complete") => Ok(ResultType::Complete),
            Some("input_required") => Ok(ResultType::InputRequired),
            Some("task") => Ok(ResultType::Task),
            Some(other) => Err(invalid(format!("unknown result type `{}`", excerpt(other)))),
        }
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Response({} bytes)", self.0.len())
    }
}

/// Keeps the server's words even where they are not in the shape of an error object.
fn rpc_error(error: Value) -> RpcError {
    RpcError::deserialize(&error).unwrap_or_else(|_| {
        let words = error.get("message").unwrap_or(&error);
        let message = words.as_str().map_or_else(|| words.to_string(), str::to_owned);
        RpcError { data: Some(error), ..RpcError::new(RpcError::INTERNAL_ERROR, message) }
    })
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidResponse, message)
}

/// Decodes JSON from the other side, putting U+FFFD where its Unicode is broken.
pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let decoded = serde_json::from_slice(json).or_else(|error| match repair(json) {
        Some(mended) => serde_json::from_slice(&mended),
        None => Err(error),
    });
    decoded.map_err(|error| match excerpt(&error.to_string()) {
        cause if cause.starts_with("recursion limit") => {
            Error::new(ErrorKind::Limit, "a message reaches the JSON nesting limit of 128 levels")
        }
        cause => invalid(format!("the message is malformed: {cause}")),
    })
}

/// Like [`decode`], but faster, as the UTF-8 needs no checking.
pub(crate) fn decode_text<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).or_else(|_| decode(json.as_bytes()))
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
