use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Number;

use super::json::lenient::Lenient;
use super::{ElicitRequest, ProtocolVersion, RawJson, json};

/// The id of a request, or a progress token.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RequestId {
    /// An integer.
    Number(i64),
    /// A string.
    String(String),
}

impl RequestId {
    /// The id as an integer. Some servers answer request `3` as `"3"`.
    pub(crate) fn as_number(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::String(text) => text.parse().ok(),
        }
    }
}

impl From<i64> for RequestId {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for RequestId {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::String(text) => text.fmt(f),
        }
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => serializer.serialize_i64(*number),
            Self::String(text) => serializer.serialize_str(text),
        }
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(IdVisitor)
    }
}

struct IdVisitor;

impl<'de> Visitor<'de> for IdVisitor {
    type Value = RequestId;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or an integer")
    }

    fn visit_i64<E>(self, number: i64) -> Result<RequestId, E> {
        Ok(number.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<RequestId, E> {
        i64::try_from(number).map(RequestId::Number).map_err(E::custom)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<RequestId, E> {
        if number.fract() != 0.0 {
            return Err(E::invalid_value(de::Unexpected::Float(number), &self));
        }
        Ok((number as i64).into())
    }

    fn visit_str<E>(self, text: &str) -> Result<RequestId, E> {
        Ok(text.into())
    }

    // This is how a number arrives if any crate turns on serde_json's `arbitrary_precision`.
    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<RequestId, A::Error> {
        let number = Number::deserialize(de::value::MapAccessDeserializer::new(map))?;
        match number.as_u64() {
            Some(number) => self.visit_u64(number),
            None => self.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
        }
    }
}

impl Lenient for RequestId {}

object! {
    /// A JSON-RPC error, as the other side sent it.
    #[derive(thiserror::Error)]
    #[error("{message} (code {code})")]
    RpcError {
        /// What kind of error it is. The standard codes are constants of this type.
        code: i64,
        /// A short description.
        #[serde(default, deserialize_with = "json::or_default")]
        message: String,
    } optional {
        /// Details, in a shape that depends on the code.
        #[serde(deserialize_with = "json::optional_kept")]
        data: RawJson,
    }
}

impl RpcError {
    /// The message was not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The message was not a valid request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The method is unknown or not offered.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name a tool, prompt, resource or task that does not exist.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// The resource does not exist (up to 2025-11-25).
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// The HTTP headers do not match the body.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CLIENT_CAPABILITY: i64 = -32021;
    /// The server does not speak the request's protocol version.
    pub const UNSUPPORTED_PROTOCOL_VERSION: i64 = -32022;
    /// The user must visit a URL first (2025-11-25).
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    /// The versions that the server speaks, if this is [`Self::UNSUPPORTED_PROTOCOL_VERSION`].
    pub fn supported_versions(&self) -> Option<Vec<ProtocolVersion>> {
        self.detail(Self::UNSUPPORTED_PROTOCOL_VERSION, "supported")
    }

    /// The pages that the user must visit before the request is made again, if this is
    /// [`Self::URL_ELICITATION_REQUIRED`].
    pub fn required_elicitations(&self) -> Option<Vec<ElicitRequest>> {
        self.detail(Self::URL_ELICITATION_REQUIRED, "elicitations")
    }

    /// Whether only a server of the 2026-07-28 era sends this code.
    pub(crate) fn is_modern(&self) -> bool {
        (Self::UNSUPPORTED_PROTOCOL_VERSION..=Self::HEADER_MISMATCH).contains(&self.code)
    }

    /// One member of `data`.
    pub(crate) fn member<T: de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.data.as_ref()?.parse::<BTreeMap<String, RawJson>>().ok()?.get(name)?.parse().ok()
    }

    fn detail<T: de::DeserializeOwned>(&self, code: i64, member: &str) -> Option<T> {
        (self.code == code).then(|| self.member(member))?
    }
}

open_enum! {
    /// Who may share a cached result.
    CacheScope {
        /// Anyone.
        Public = "public",
        /// Only callers with the same authorization.
        Private = "private",
    }
}
