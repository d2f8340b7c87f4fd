//! What a client sent, sorted by what the server must do about it.

use std::fmt;

use bytes::Bytes;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{Cancelled, JsonObject, RequestId, RpcError, method};
use crate::wire::{self, Message, Response};

pub enum Incoming {
    Request(Request),
    Initialized,
    Cancelled(RequestId),
    /// The answer to a question of the server's.
    Answer(RequestId, Result<Value>),
    Invalid(Option<RequestId>, RpcError),
    Ignored,
}

pub struct Request {
    pub id: RequestId,
    pub method: String,
    pub params: JsonObject,
}

impl Incoming {
    /// The message in `frame`, or those of a batch. There is always at least one.
    pub fn all_in(frame: &Bytes) -> Vec<Self> {
        let mut all = Vec::new();
        wire::each_message(frame, |message, bytes| all.push(Self::new(message, bytes)));
        if all.is_empty() {
            all.push(Self::noise(frame));
        }
        all
    }

    /// A message that passed the size limit, of which only `start` was kept.
    pub fn too_large(start: &[u8], limit: usize) -> Self {
        let error = Error::too_large(limit);
        match wire::classify(start) {
            Message::Response { id: Some(id) } => Self::Answer(id, Err(error)),
            _ => Self::Invalid(find_id(start), invalid_request(error.to_string())),
        }
    }

    fn new(message: Message<'_>, bytes: &Bytes) -> Self {
        match message {
            Message::Request { id, method, params } => match decode::<Option<_>>(params) {
                Ok(params) => {
                    let params = params.unwrap_or_default();
                    Self::Request(Request { id, method: method.into_owned(), params })
                }
                Err(cause) => Self::Invalid(Some(id), invalid_params(cause.to_string())),
            },
            Message::Notification { method, params } => match &*method {
                method::INITIALIZED => Self::Initialized,
                method::CANCELLED => decode::<Cancelled>(params)
                    .map_or(Self::Ignored, |cancelled| Self::Cancelled(cancelled.request_id)),
                _ => Self::Ignored,
            },
            Message::Response { id: Some(id) } => Self::Answer(id, answer(bytes)),
            Message::Response { id: None } => Self::Ignored,
            Message::Noise => Self::noise(bytes),
        }
    }

    fn noise(bytes: &[u8]) -> Self {
        let error = match serde_json::from_slice::<IgnoredAny>(bytes) {
            Ok(_) if bytes.trim_ascii_start().starts_with(b"[") => {
                invalid_request(format!("a batch must hold 1 to {} messages", Message::MAX_BATCH))
            }
            Ok(_) => invalid_request("the message is not JSON-RPC 2.0"),
            Err(cause) => {
                RpcError::new(RpcError::PARSE_ERROR, format!("the message is not JSON: {cause}"))
            }
        };
        Self::Invalid(find_id(bytes), error)
    }
}

impl Request {
    /// Takes a parameter out. One that is absent reads as `null`.
    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, RpcError> {
        member(name, self.params.remove(name).as_ref())
    }

    pub fn unknown_method(&self) -> RpcError {
        let message = format!("the server has no method {:?}", excerpt(&self.method));
        RpcError::new(RpcError::METHOD_NOT_FOUND, message)
    }
}

/// Decodes the member of a request that is called `name`.
pub fn member<T: DeserializeOwned>(name: &str, value: Option<&Value>) -> Result<T, RpcError> {
    T::deserialize(value.unwrap_or(&Value::Null)).map_err(|cause| match value {
        Some(_) => invalid_params(excerpt(&format!("`{name}` is not valid: {cause}"))),
        None => invalid_params(format!("`{name}` is missing")),
    })
}

pub fn invalid_params(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, message)
}

pub fn invalid_request(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, message)
}

pub fn internal_error(cause: impl fmt::Display) -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, cause.to_string())
}

fn decode<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T> {
    wire::decode(params.map_or("null", RawValue::get).as_bytes())
}

fn answer(bytes: &Bytes) -> Result<Value> {
    let response = Response::new(bytes.clone());
    let Some(error) = response.error() else { return response.result() };
    let message = format!("the client answered: {}", excerpt(&error.to_string()));
    Err(Error::new(ErrorKind::Handler, message))
}

/// The id of a broken message, if it comes before the break, so that its sender need not wait.
fn find_id(bytes: &[u8]) -> Option<RequestId> {
    struct Finder<'a>(&'a mut Option<RequestId>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while map.next_key::<String>()?.is_some_and(|key| key != "id") {
                map.next_value::<IgnoredAny>()?;
            }
            map.next_value().map(|id| *self.0 = id)
        }
    }

    let mut id = None;
    let _ = serde_json::Deserializer::from_slice(bytes).deserialize_map(Finder(&mut id));
    id
}
