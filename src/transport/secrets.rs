//! Keeps what was sent in confidence out of errors, even where a server repeats it.

use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::error::redact;
use crate::protocol::{RequestId, RpcError};
use crate::wire::{self, Response};

/// They are held as header values, since most are that already and so cost nothing to keep.
#[derive(Clone, Default)]
pub(super) struct Secrets(Vec<HeaderValue>);

impl Secrets {
    pub fn add_headers(&mut self, headers: &HeaderMap) {
        self.0.extend(headers.values().filter(|value| value.is_sensitive()).cloned());
    }

    /// Adds the values of the query, both as written and as decoded.
    pub fn add_url(&mut self, url: &Url) {
        let Some(query) = url.query() else { return };
        query.split('&').filter_map(|pair| pair.split_once('=')).for_each(|(_, v)| self.add(v));
        url.query_pairs().for_each(|(_, value)| self.add(&value));
    }

    pub fn add(&mut self, text: &str) {
        self.0.extend(text.lines().filter_map(|line| HeaderValue::from_str(line).ok()));
    }

    pub fn extend(&mut self, more: &Self) {
        self.0.extend_from_slice(&more.0);
    }

    pub fn redact(&self, text: &[u8]) -> String {
        let values = self.0.iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        // A token may be repeated without its scheme.
        let secrets = values.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]);
        redact(&String::from_utf8_lossy(text), secrets)
    }

    /// Redacts a JSON-RPC error. A result is the caller's data, and passes as it is.
    pub fn redact_error(&self, response: Response) -> Response {
        let Some(mut error) = (!self.0.is_empty()).then(|| response.error()).flatten() else {
            return response;
        };
        error.message = self.redact(error.message.as_bytes());
        let redacted = error.data.map(|data| self.redact(data.to_string().as_bytes()));
        error.data = redacted.and_then(|data| serde_json::from_str(&data).ok());
        // It has found its request by now, so the id no longer matters.
        Response::new(wire::reply(&RequestId::Number(0), &Err::<(), RpcError>(error)))
    }
}
