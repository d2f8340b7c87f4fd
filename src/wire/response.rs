//! A response, kept as bytes until it is decoded straight into the type that the caller wants.

use std::fmt;
use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem::Finder;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::decode::{decode, invalid, mend};
use super::encode::reply;
use super::secrets::Secrets;
use crate::error::{Error, Result, excerpt};
use crate::protocol::json::lenient::{Lenient, with_whole_characters};
use crate::protocol::{CallToolResult, ExactObject, RawJson, RequestId, RpcError, json};

/// A JSON-RPC response, as the bytes that were received.
#[derive(Clone)]
pub struct Response {
    bytes: Bytes,
    /// What its request was sent with, which an error must not repeat.
    pub(crate) secrets: Secrets,
    /// Whether it has been through an `Inbox`, which shows it to `on_message`.
    pub(crate) was_delivered: bool,
}

/// How a result is to be read.
#[derive(PartialEq)]
pub(crate) enum ResultType {
    Complete,
    InputRequired,
    Task,
}

#[derive(Deserialize)]
struct Body<T, E = RawJson> {
    result: Option<T>,
    error: Option<E>,
}

impl Response {
    /// Wraps one whole response message. It is checked when its caller decodes it.
    pub fn new(message: impl Into<Bytes>) -> Self {
        Self { bytes: message.into(), secrets: Secrets::default(), was_delivered: false }
    }

    /// The message.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A response that the client makes itself.
    pub(crate) fn of(result: &impl Serialize) -> Self {
        Self::new(reply(&RequestId::Number(0), &Ok(result)))
    }

    /// Stands for the response where there is none, or it says nothing.
    pub(crate) fn empty() -> Self {
        Self::new(r#"{"result":{}}"#)
    }

    /// The result, or the error that the server sent in its place.
    pub(crate) fn result<T: DeserializeOwned>(&self) -> Result<T> {
        match decode::<Body<T>>(&self.bytes) {
            Ok(Body { error: Some(error), .. }) => Err(self.rpc_error(error).into()),
            Ok(Body { result: Some(result), .. }) => Ok(result),
            Ok(_) if memchr::memmem::find(&self.bytes, b"\"result\"").is_some() => {
                // A null result is all that some servers say where there is nothing to say.
                decode(b"{}").map_err(|_| invalid("the result is null"))
            }
            Ok(_) => Err(invalid("the response has neither a result nor an error")),
            Err(malformed) => {
                Err(self.error().map_or_else(|| self.redacted(malformed), Error::from))
            }
        }
    }

    /// Like [`result`](Self::result), but a part that cannot be read costs only itself.
    pub(crate) fn lenient<T: Lenient>(&self) -> Result<T> {
        self.result().or_else(|error| match self.result::<RawJson>() {
            Ok(json) => mend(json.as_str().as_bytes(), error),
            Err(_) => Err(error),
        })
    }

    /// Blanks out secrets if this is the result of a tool that failed, as they are in any error.
    pub(crate) fn without_secrets_in_failure(self) -> Self {
        static KEY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"isError\""));

        if self.secrets.is_empty() || self.values_after(&KEY).all(|it| it.starts_with(b"false")) {
            return self;
        }
        if self.lenient::<CallToolResult>().is_ok_and(|result| !result.is_error()) {
            return self;
        }
        let bytes = self.secrets.redact_json(&String::from_utf8_lossy(&self.bytes)).into();
        Self { bytes, ..self }
    }

    /// The error that the server sent, if any.
    pub(crate) fn error(&self) -> Option<RpcError> {
        static ERROR: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"error\""));
        ERROR.find(&self.bytes)?;
        decode::<Body<IgnoredAny>>(&self.bytes).ok()?.error.map(|error| self.rpc_error(error))
    }

    /// The code of that error. This builds nothing, and so is safe before the size is checked.
    pub(crate) fn error_code(&self) -> Option<i64> {
        #[derive(Deserialize)]
        struct Coded {
            code: i64,
        }
        let error = decode::<Body<IgnoredAny>>(&self.bytes).ok()?.error?;
        Some(error.parse().map_or(RpcError::INTERNAL_ERROR, |Coded { code }| code))
    }

    pub(crate) fn result_type(&self) -> Result<ResultType> {
        static KEY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"resultType\""));

        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Typed {
            result_type: Option<String>,
        }

        if self.values_after(&KEY).all(|value| value.starts_with(b"\"complete\"")) {
            return Ok(ResultType::Complete);
        }
        match self.result::<Typed>()?.result_type.as_deref() {
            None | Some("complete") => Ok(ResultType::Complete),
            Some("input_required") => Ok(ResultType::InputRequired),
            Some("task") => Ok(ResultType::Task),
            Some(other) => Err(invalid(format!("unknown result type `{}`", excerpt(other)))),
        }
    }

    /// For how many milliseconds the result stays fresh, if it says so.
    pub(crate) fn ttl_ms(&self) -> Option<u64> {
        static KEY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("\"ttlMs\""));

        #[derive(Deserialize)]
        struct Hint {
            #[serde(rename = "ttlMs", deserialize_with = "json::count")]
            ttl_ms: Option<u64>,
        }

        let mut values = self.values_after(&KEY).peekable();
        values.peek()?;
        if values.all(|value| matches!(value, [b'0', b',' | b'}', ..])) {
            return Some(0);
        }
        self.result::<Hint>().ok()?.ttl_ms
    }

    /// What follows each `key` at any depth. That settles nearly every case, and a search is many
    /// times faster than a parse.
    fn values_after<'a>(&'a self, key: &'a Finder<'_>) -> impl Iterator<Item = &'a [u8]> {
        key.find_iter(&self.bytes).map(|at| {
            let rest = self.bytes.get(at + key.needle().len()..).unwrap_or_default();
            rest.strip_prefix(b":").unwrap_or_default().trim_ascii_start()
        })
    }

    /// Keeps the server's words even where they are not in the shape of an error object.
    fn rpc_error(&self, error: RawJson) -> RpcError {
        let error = with_whole_characters(error);
        self.secrets.redact_error(error.parse().unwrap_or_else(|_| {
            let words = error.parse::<ExactObject>().ok().and_then(|it| it.get_raw("message"));
            let words = words.as_ref().unwrap_or(&error);
            let message = words.parse().unwrap_or_else(|_| words.to_string());
            RpcError { data: Some(error), ..RpcError::new(RpcError::INTERNAL_ERROR, message) }
        }))
    }

    /// The error of a parse quotes what it stumbled over.
    fn redacted(&self, malformed: Error) -> Error {
        Error::new(malformed.kind(), self.secrets.redact(&malformed.to_string()))
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Response({} bytes)", self.bytes.len())
    }
}
