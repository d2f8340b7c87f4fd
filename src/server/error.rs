//! The JSON-RPC errors that a [`Backend`](super::Backend) or a handler can answer with.
//!
//! For any other code, use [`RpcError::new`].

use std::fmt::Display;

use serde_json::{Value, json};

use crate::error::excerpt;
use crate::protocol::RpcError;

/// Error -32602: a parameter is wrong, or names a tool or prompt that does not exist.
pub fn invalid_params(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, message)
}

pub(super) fn invalid_request(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, message)
}

/// Error -32603, with `cause` as its message. The caller reads it, so keep secrets out.
pub fn internal_error(cause: impl Display) -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, cause.to_string())
}

/// Error -32601: the server does not have this method.
pub fn unknown_method(method: &str) -> RpcError {
    let message = format!("the server has no method {:?}", excerpt(method));
    RpcError::new(RpcError::METHOD_NOT_FOUND, message)
}

/// The error for a resource that does not exist. It is sent with the code of the caller's revision.
pub fn not_found(uri: &str) -> RpcError {
    let message = format!("there is no resource {:?}", excerpt(uri));
    let data = Some(json!({"uri": uri}).into());
    RpcError { data, ..RpcError::new(RpcError::RESOURCE_NOT_FOUND, message) }
}

/// Error -32021: the request needs a client that declares `required`, such as `{"sampling": {}}`.
pub fn missing_capability(required: &Value) -> RpcError {
    let message = format!("the request needs a client with the capability {required}");
    let data = Some(json!({"requiredCapabilities": required}).into());
    RpcError { data, ..RpcError::new(RpcError::MISSING_CLIENT_CAPABILITY, message) }
}

/// For a result that there is no memory to keep.
pub(super) fn result_dropped(cause: &str) -> RpcError {
    let data = Some(json!({"kind": "Limit", "mayHaveRun": true}).into());
    RpcError {
        data,
        ..internal_error(format!("the request ran, but its result was dropped: {cause}"))
    }
}

/// A panic's own message may hold anything, so it goes to the panic hook alone.
pub(super) fn panicked<T>(_: impl Sized) -> Result<T, RpcError> {
    Err(internal_error("the handler panicked"))
}
