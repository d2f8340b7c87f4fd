//! Writes messages from parts that were encoded beforehand.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use http::HeaderMap;
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{JsonObject, ProtocolVersion, RequestId, RpcError};

/// The members of a JSON object, encoded and without the braces, so that they can be joined.
#[derive(Clone, Default)]
pub(crate) struct Members(Vec<u8>);

impl Members {
    /// Adds a member whose value is plain data, which always encodes.
    pub fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.push_key(key);
        write_plain(&mut self.0, value);
        self
    }

    /// Adds a member whose value is the caller's, and must be an object or nothing.
    pub fn with_object(mut self, key: &str, value: &impl Serialize) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| {
            Error::new(ErrorKind::InvalidInput, format!("cannot encode the {key}: {cause}"))
        };
        self.push_key(key);
        let start = self.0.len();
        serde_json::to_writer(&mut self.0, value).map_err(|cause| invalid(&cause))?;
        match self.0.get(start..).unwrap_or_default() {
            [b'{', ..] => {}
            b"null" => drop(self.0.splice(start.., *b"{}")),
            _ => return Err(invalid(&"they must be a JSON object, or `()` for none")),
        }
        Ok(self)
    }

    pub fn with_all<'a>(
        self,
        object: impl IntoIterator<Item = (&'a String, &'a serde_json::Value)>,
    ) -> Self {
        object.into_iter().fold(self, |members, (key, value)| members.with(key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Decodes the members again. This is for rare paths only.
    pub fn to_object(&self) -> Result<JsonObject> {
        super::decode(&[b"{", self.0.as_slice(), b"}"].concat())
    }

    fn push_key(&mut self, key: &str) {
        if self.0.is_empty() {
            self.0.reserve(128);
        } else {
            self.0.push(b',');
        }
        write_plain(&mut self.0, key);
        self.0.push(b':');
    }
}

fn write_plain(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    let written = serde_json::to_writer(out, value);
    debug_assert!(written.is_ok(), "plain data always encodes");
}

/// Encodes a request whose `params` and `params._meta` are each made of several parts.
pub(crate) fn request(id: i64, method: &str, params: &[&Members], meta: &[&Members]) -> Bytes {
    let size: usize = params.iter().chain(meta).map(|part| part.0.len() + 1).sum();
    let mut out = Vec::with_capacity(size + method.len() + 80);
    out.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
    write_plain(&mut out, &id);
    out.extend_from_slice(br#","method":"#);
    write_plain(&mut out, method);
    out.extend_from_slice(br#","params":{"#);
    params.iter().for_each(|part| join(&mut out, &part.0));
    if meta.iter().any(|part| !part.is_empty()) {
        join(&mut out, br#""_meta":{"#);
        meta.iter().for_each(|part| join(&mut out, &part.0));
        out.push(b'}');
    }
    out.extend_from_slice(b"}}");
    one_line(out)
}

pub(crate) fn notification(method: &str, params: &Members) -> Bytes {
    let mut out = br#"{"jsonrpc":"2.0","method":"#.to_vec();
    write_plain(&mut out, method);
    if !params.is_empty() {
        out.extend_from_slice(br#","params":{"#);
        out.extend_from_slice(&params.0);
        out.push(b'}');
    }
    out.push(b'}');
    one_line(out)
}

/// Encodes the response to a request of the other side.
pub(crate) fn reply(id: &RequestId, outcome: &Result<impl Serialize, RpcError>) -> Bytes {
    let members = Members::default().with("jsonrpc", "2.0").with("id", id);
    let members = match outcome {
        Ok(result) => members.with("result", result),
        Err(error) => members.with("error", error),
    };
    one_line([b"{", members.0.as_slice(), b"}"].concat())
}

fn join(out: &mut Vec<u8>, members: &[u8]) {
    if !members.is_empty() && !out.ends_with(b"{") {
        out.push(b',');
    }
    out.extend_from_slice(members);
}

/// Raw JSON keeps its line breaks. They can only stand between tokens, where a space will do.
fn one_line(mut json: Vec<u8>) -> Bytes {
    if memchr::memchr2(b'\n', b'\r', &json).is_some() {
        json.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    }
    json.into()
}

/// An encoded message on its way to the server, with what a transport needs to know of it.
#[derive(Clone)]
pub struct Outgoing {
    pub(crate) body: Bytes,
    pub(crate) id: Option<i64>,
    pub(crate) method: Option<Cow<'static, str>>,
    pub(crate) version: Option<ProtocolVersion>,
    pub(crate) headers: HeaderMap,
    /// The call that this is a step of.
    pub(crate) call: Option<i64>,
}

impl Outgoing {
    /// The message: one JSON object, with no line break in it.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The id, if this is a request.
    pub fn id(&self) -> Option<RequestId> {
        self.id.map(RequestId::Number)
    }

    /// The method, unless this answers a request of the server's.
    pub fn method(&self) -> Option<&str> {
        self.method.as_deref()
    }

    /// The revision that the message is written in. `initialize` has none yet.
    pub fn version(&self) -> Option<&ProtocolVersion> {
        self.version.as_ref()
    }

    /// The MCP headers and the caller's own, if the transport's properties say that it carries
    /// headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }
}

impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing")
            .field("id", &self.id)
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}
