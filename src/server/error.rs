//! The JSON-RPC errors that the server answers with.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::error::excerpt;
use crate::protocol::RpcError;

pub fn invalid_params(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, message)
}

pub fn invalid_request(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, message)
}

pub fn internal_error(cause: impl Display) -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, cause.to_string())
}

pub fn unknown_method(method: &str) -> RpcError {
    let message = format!("the server has no method {:?}", excerpt(method));
    RpcError::new(RpcError::METHOD_NOT_FOUND, message)
}

pub fn not_found(uri: &str) -> RpcError {
    let message = format!("there is no resource {:?}", excerpt(uri));
    let data = Some(json!({"uri": uri}).into());
    RpcError { data, ..RpcError::new(RpcError::RESOURCE_NOT_FOUND, message) }
}

pub fn missing_capability(required: &Value) -> RpcError {
    let message = format!("the request needs a client with the capability {required}");
    let data = Some(json!({"requiredCapabilities": required}).into());
    RpcError { data, ..RpcError::new(RpcError::MISSING_CLIENT_CAPABILITY, message) }
}

/// For a result that there is no memory to keep.
pub fn result_dropped(cause: &str) -> RpcError {
    let data = Some(json!({"kind": "Limit", "mayHaveRun": true}).into());
    RpcError {
        data,
        ..internal_error(format!("the request ran, but its result was dropped: {cause}"))
    }
}

/// A panic's own message may hold anything, so it goes to the panic hook alone.
pub fn panicked<T>(_: impl Sized) -> Result<T, RpcError> {
    Err(internal_error("the handler panicked"))
}
