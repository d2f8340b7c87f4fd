//! What a client sent, sorted by what the server must do about it.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::json;
use serde_json::value::RawValue;

use super::budget::Lease;
use super::errors::invalid_request;
use super::options::ServerOptions;
use super::params::Params;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{Notification, RawJson, RequestId, RpcError, method};
use crate::wire::json::raw;
use crate::wire::{self, Message};

#[derive(Clone, Copy)]
struct Limits {
    batch: usize,
    id: usize,
}

pub enum Incoming {
    Request(Box<RpcRequest>),
    Cancelled(RequestId),
    Notification(Notification),
    /// The answer to a question of the server's.
    Answer(RequestId, Result<RawJson>),
    Invalid(Option<RequestId>, RpcError),
    Ignored,
}

pub struct RpcRequest {
    pub id: RequestId,
    pub method: String,
    pub params: Params,
}

/// The message in a line or body, or those of a batch. There is always at least one.
pub struct Messages {
    first: Option<Incoming>,
    /// These are read only when their turn comes, since a waiting batch should hold little.
    rest: std::vec::IntoIter<Bytes>,
    has_requests: bool,
    lease: Arc<Lease>,
    limits: Limits,
}

impl Messages {
    pub fn new(frame: &Bytes, lease: Lease, options: &ServerOptions) -> Self {
        let limits = Limits { batch: options.max_batch_size, id: options.max_id_size };
        let lease = Arc::new(lease);
        let (mut first, mut rest, mut has_requests) = (None, Vec::new(), false);
        wire::each_message(frame, limits.batch, |message, bytes| {
            has_requests |= matches!(message, Message::Request { .. });
            match first {
                None => first = Some(Incoming::new(message, bytes, &lease, limits)),
                Some(_) => rest.push(bytes.clone()),
            }
        });
        if let Err(refusal) = lease.grow(rest.capacity() * size_of::<Bytes>()) {
            (first, rest) = (Some(Incoming::Invalid(None, refusal)), Vec::new());
        }
        let first = first.or_else(|| Some(Incoming::noise(frame, limits)));
        Self { first, rest: rest.into_iter(), has_requests, lease, limits }
    }

    pub fn has_requests(&self) -> bool {
        self.has_requests
    }

    pub fn is_batch(&self) -> bool {
        self.rest.len() > 0
    }

    /// The request, if that is all there is.
    pub fn lone_request(&self) -> Option<&RpcRequest> {
        match &self.first {
            Some(Incoming::Request(request)) if !self.is_batch() => Some(request),
            _ => None,
        }
    }
}

impl Iterator for Messages {
    type Item = Incoming;

    fn next(&mut self) -> Option<Incoming> {
        self.first.take().or_else(|| {
            let bytes = self.rest.next()?;
            Some(Incoming::new(wire::classify(&bytes), &bytes, &self.lease, self.limits))
        })
    }
}

impl Incoming {
    /// A message that passed the size limit, of which only `start` was kept.
    pub fn too_large(start: &[u8], options: &ServerOptions) -> Self {
        let error = Error::too_large(options.max_message_size);
        match wire::classify(start) {
            Message::Response { id: Some(id) } => Self::Answer(id, Err(error)),
            _ => Self::Invalid(
                find_id(start, options.max_id_size),
                invalid_request(error.to_string()),
            ),
        }
    }

    fn new(message: Message<'_>, bytes: &Bytes, lease: &Arc<Lease>, limits: Limits) -> Self {
        let keep = |params: &RawValue| RawJson::from(params.to_owned());
        match message {
            Message::Request { id, .. } if is_too_long(&id, limits.id) => Self::Invalid(
                None,
                invalid_request(format!("the id is over {} bytes (max_id_size)", limits.id)),
            ),
            Message::Request { id, method, params } => {
                match Params::new(params.map_or_else(|| json!({}).into(), keep), lease.clone()) {
                    Ok(params) => {
                        Self::Request(Box::new(RpcRequest { id, method: method.into(), params }))
                    }
                    Err(error) => Self::Invalid(Some(id), error),
                }
            }
            Message::Notification { method, params } if method == method::CANCELLED => params
                .and_then(|params| raw::member(params.get(), "requestId"))
                .and_then(|id| serde_json::from_str(id).ok())
                .map_or(Self::Ignored, Self::Cancelled),
            Message::Notification { method, params } => {
                Self::Notification(Notification::new(method, params.map(keep)))
            }
            Message::Response { id: Some(id) } => Self::Answer(id, answer(bytes, lease)),
            Message::Response { id: None } => Self::Ignored,
            Message::Noise => Self::noise(bytes, limits),
        }
    }

    fn noise(bytes: &[u8], limits: Limits) -> Self {
        let error = match serde_json::from_slice::<IgnoredAny>(bytes) {
            Ok(_) if bytes.trim_ascii_start().starts_with(b"[") => invalid_request(format!(
                "a batch must hold 1 to {} messages (max_batch_size)",
                limits.batch
            )),
            Ok(_) => invalid_request("the message is not JSON-RPC 2.0"),
            Err(cause) => {
                RpcError::new(RpcError::PARSE_ERROR, format!("the message is not JSON: {cause}"))
            }
        };
        Self::Invalid(find_id(bytes, limits.id), error)
    }
}

/// The result in a client's response. Its error, if it sent one, is the detail of ours.
fn answer(bytes: &[u8], lease: &Lease) -> Result<RawJson> {
    #[derive(Deserialize)]
    struct Body {
        result: Option<RawJson>,
        error: Option<RawJson>,
    }

    let Body { result, error } = wire::decode(bytes)?;
    let Some(error) = error else { return Ok(result.unwrap_or_else(|| json!({}).into())) };
    let failed = |words: &str| {
        Error::new(ErrorKind::Handler, format!("the client answered: {}", excerpt(words)))
    };
    let affordable = lease.grow(wire::decoded_size(error.as_str())).ok();
    Err(match affordable.and_then(|()| error.parse::<RpcError>().ok()) {
        Some(error) => failed(&error.to_string()).with_detail(error),
        None => failed(error.as_str()),
    })
}

/// The id of a broken message, if it comes before the break, so that its sender need not wait.
fn find_id(bytes: &[u8], limit: usize) -> Option<RequestId> {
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
    id.filter(|id| !is_too_long(id, limit))
}

fn is_too_long(id: &RequestId, limit: usize) -> bool {
    matches!(id, RequestId::String(text) if text.len() > limit)
}
