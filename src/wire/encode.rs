//! Writes messages from parts that were encoded beforehand.

use std::fmt;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::decode::decode;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{JsonObject, RawJson, RequestId, RpcError, json};

/// The members of a JSON object, encoded and without the braces, so that they can be joined.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Decodes the members again. This is for rare paths only.
    pub fn to_object(&self) -> Result<JsonObject> {
        decode(&self.braced())
    }

    /// The members in order, with their values as they are written.
    pub fn entries(&self) -> Result<Vec<(String, RawJson)>> {
        entries(&self.braced())
    }

    /// Decodes one member.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let found = self.entries()?.into_iter().find(|(key, _)| key == name);
        found.and_then(|(_, value)| value.parse().ok()).ok_or_else(|| {
            Error::new(ErrorKind::InvalidInput, format!("`{name}` is missing or of the wrong type"))
        })
    }

    fn braced(&self) -> Vec<u8> {
        [b"{", self.0.as_slice(), b"}"].concat()
    }

    fn push_key(&mut self, key: &str) {
        if self.0.is_empty() {
            self.0.reserve(256);
        } else {
            self.0.push(b',');
        }
        write_plain(&mut self.0, key);
        self.0.push(b':');
    }
}

impl<'a> FromIterator<&'a (String, RawJson)> for Members {
    fn from_iter<I: IntoIterator<Item = &'a (String, RawJson)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::default(), |members, (key, value)| members.with(key, value))
    }
}

/// The members of a JSON object in order, with their values as they are written.
pub(crate) fn entries(object: &[u8]) -> Result<Vec<(String, RawJson)>> {
    #[derive(Deserialize)]
    struct Entries(#[serde(deserialize_with = "json::members_in_order")] Vec<(String, RawJson)>);
    decode(object).map(|Entries(entries)| entries)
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
    one_line(members.braced())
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
