//! Messages as bytes, in and out. This file sorts what a client sent by what the server must do.

pub mod budget;
pub mod mirrors;
pub mod output;
pub mod revisions;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::json;

use self::budget::Lease;
use super::error::{invalid_params, invalid_request};
use super::options::ServerOptions;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{Notification, RawJson, RequestId, RpcError, keys, method};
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
    /// The answer to an input request of the server's.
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
    pub fn new(frame: &Bytes, lease: Arc<Lease>, options: &ServerOptions) -> Self {
        let limits = Limits { batch: options.max_batch_size, id: options.max_id_size };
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
        match message {
            Message::Request { id, .. } if is_too_long(&id, limits.id) => Self::Invalid(
                None,
                invalid_request(format!("the id is over {} bytes (max_id_size)", limits.id)),
            ),
            Message::Request { id, method, params } => {
                let params = params.map_or_else(|| Ok(json!({}).into()), raw::copy);
                match params.and_then(|params| Params::new(params, lease.clone())) {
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
                let params = params.map(raw::copy).transpose();
                params.map_or(Self::Ignored, |it| Self::Notification(Notification::new(method, it)))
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
    let failed = |message: &str| {
        Error::new(ErrorKind::Handler, format!("the client answered: {}", excerpt(message)))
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

/// The members that a call needs are found in one pass. Any other takes a pass of its own.
const INDEXED: [&str; 6] = ["_meta", "name", "arguments", "inputResponses", "requestState", "task"];
const INDEXED_META: [&str; 4] =
    [keys::PROTOCOL_VERSION, keys::CLIENT_CAPABILITIES, keys::LOG_LEVEL, keys::PROGRESS_TOKEN];

/// A request's parameters, which stay text until one is asked for.
pub struct Params {
    json: RawJson,
    members: Index<6>,
    meta: Index<4>,
    lease: Arc<Lease>,
}

/// Where each value is in the text. The range of an absent one is empty.
type Index<const N: usize> = [Range<usize>; N];

impl Params {
    pub fn new(json: RawJson, lease: Arc<Lease>) -> Result<Self, RpcError> {
        let whole = json.as_str();
        let members = index(whole, whole, INDEXED);
        let members = members.ok_or_else(|| invalid_params("`params` must be an object"))?;
        let mut params = Self { json, members, meta: Default::default(), lease };
        if let Some(meta) = params.text("_meta") {
            let meta = index(params.json.as_str(), meta, INDEXED_META);
            params.meta = meta.ok_or_else(|| invalid_params("`_meta` must be an object"))?;
        }
        Ok(params)
    }

    pub fn json(&self) -> &RawJson {
        &self.json
    }

    pub fn lease(&self) -> &Arc<Lease> {
        &self.lease
    }

    /// The text of a parameter, unless it is absent or `null`.
    pub fn text(&self, name: &str) -> Option<&str> {
        let text = match INDEXED.iter().zip(&self.members).find(|(known, _)| **known == name) {
            Some((_, place)) => self.json.as_str().get(place.clone()),
            None => raw::member(self.json.as_str(), name),
        };
        text.filter(|text| !matches!(*text, "" | "null"))
    }

    /// The text of one of the protocol's own members of `_meta`.
    pub fn meta_text(&self, key: &str) -> Option<&str> {
        let (_, place) = INDEXED_META.iter().zip(&self.meta).find(|(known, _)| **known == key)?;
        self.json.as_str().get(place.clone()).filter(|text| !text.is_empty())
    }

    /// Decodes a parameter. One that is absent reads as `null`.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T, RpcError> {
        self.decode(name, self.text(name))
    }

    pub fn get_meta<T: DeserializeOwned>(&self, key: &str) -> Result<T, RpcError> {
        self.decode(key, self.meta_text(key))
    }

    /// Decodes text from the client, if there is memory for the result. Errors call it `name`.
    pub fn decode<T: DeserializeOwned>(
        &self,
        name: &str,
        text: Option<&str>,
    ) -> Result<T, RpcError> {
        let Some(text) = text else {
            return T::deserialize(serde_json::Value::Null)
                .map_err(|_| invalid_params(format!("`{name}` is missing")));
        };
        self.lease.grow(wire::decoded_size(text))?;
        wire::decode(text.as_bytes())
            .map_err(|cause| invalid_params(excerpt(&format!("`{name}` is not valid: {cause}"))))
    }
}

/// Finds members of `object`, which is a slice of `whole`. `None` if it is not an object.
fn index<const N: usize>(whole: &str, object: &str, names: [&str; N]) -> Option<Index<N>> {
    let mut places: Index<N> = std::array::from_fn(|_| 0..0);
    let is_object = raw::each_member(object, |name, value| {
        if let Some((_, place)) = names.iter().zip(&mut places).find(|(known, _)| **known == name) {
            let start = value.as_ptr().addr() - whole.as_ptr().addr();
            *place = start..start + value.len();
        }
    });
    is_object.then_some(places)
}
