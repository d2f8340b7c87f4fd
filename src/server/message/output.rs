//! One encoded message on its way to the client.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use serde_json::json;

use super::budget::Lease;
use crate::protocol::{RequestId, RpcError};
use crate::wire::json::raw::Object;

#[derive(Clone)]
pub struct Frame {
    pub bytes: Bytes,
    /// For a response, the status that it has as the body of an HTTP reply.
    pub status: Option<StatusCode>,
    /// The memory of a request and of its response counts until that is written.
    pub leases: Vec<Arc<Lease>>,
}

impl Frame {
    /// The envelope is put around `result` where it is, since that may be large.
    pub fn result(id: &RequestId, mut result: String) -> Self {
        let id = serde_json::to_string(id).unwrap_or_default();
        let head = [r#"{"jsonrpc":"2.0","id":"#, &id, r#","result":"#].concat();
        result.reserve_exact(head.len() + 1);
        result.insert_str(0, &head);
        result.push('}');
        Self::of_text(result, Some(StatusCode::OK))
    }

    pub fn error(id: Option<&RequestId>, error: &RpcError, status: StatusCode) -> Self {
        let (id, error) = (json!(id).to_string(), json!(error).to_string());
        Self::new([("id", Some(&id)), ("error", Some(&error))], Some(status))
    }

    pub fn request(id: i64, method: &str, params: &str) -> Self {
        let (id, method) = (id.to_string(), json!(method).to_string());
        Self::new([("id", Some(&id)), ("method", Some(&method)), ("params", Some(params))], None)
    }

    pub fn notification(method: &str, params: Option<&str>) -> Self {
        Self::new([("method", Some(&json!(method).to_string())), ("params", params)], None)
    }

    fn new<const N: usize>(members: [(&str, Option<&str>); N], status: Option<StatusCode>) -> Self {
        let members = members.iter().filter_map(|(name, value)| Some((*name, (*value)?)));
        let size: usize = members.clone().map(|(_, value)| value.len()).sum();
        let mut message = Object::with_capacity(size);
        message.push("jsonrpc", r#""2.0""#);
        members.for_each(|(name, value)| message.push(name, value));
        Self::of_text(message.finish(), status)
    }

    fn of_text(mut text: String, status: Option<StatusCode>) -> Self {
        // Raw JSON keeps its line breaks. They can only stand between tokens.
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
            text = text.replace(['\n', '\r'], " ");
        }
        Self { bytes: text.into(), status, leases: Vec::new() }
    }
}
