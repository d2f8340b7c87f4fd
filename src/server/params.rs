//! A request's parameters, which stay text until one is asked for.

use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::budget::Lease;
use super::errors::invalid_params;
use crate::error::excerpt;
use crate::protocol::{RawJson, RpcError, keys};
use crate::wire;
use crate::wire::json::raw;

/// The members that a call needs are found in one pass. Any other takes a pass of its own.
const INDEXED: [&str; 6] = ["_meta", "name", "arguments", "inputResponses", "requestState", "task"];
const INDEXED_META: [&str; 4] =
    [keys::PROTOCOL_VERSION, keys::CLIENT_CAPABILITIES, keys::LOG_LEVEL, keys::PROGRESS_TOKEN];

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
