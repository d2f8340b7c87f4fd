//! Shorthands for what a handler returns.

use serde::Serialize;

use crate::error::{BoxError, Result};
use crate::protocol::{CallToolResult, Content, RawJson, RpcError};
use crate::server::registry::handler::{ProtocolError, missing_capability, with_causes};

/// What a handler returns. An `Err` reaches the model as an `isError` result, with its causes,
/// unless it is a [`protocol_error`](crate::server::protocol_error).
pub type ToolResult<T = CallToolResult> = Result<T, BoxError>;

/// A result that is one block of text.
pub fn text_result(text: impl Into<String>) -> CallToolResult {
    CallToolResult::new([Content::text(text)])
}

/// A structured result, with a copy as text for clients that read nothing else. A value that
/// cannot be written as JSON gives an [`error_result`].
pub fn json_result(value: impl Serialize) -> CallToolResult {
    match RawJson::new(&value) {
        Ok(value) => {
            let copy = text_result(value.to_string());
            CallToolResult { structured_content: Some(value), ..copy }
        }
        Err(cause) => error_result_with_cause("cannot encode the result", cause),
    }
}

/// A failure that the model can read, and perhaps put right.
pub fn error_result(message: impl Into<String>) -> CallToolResult {
    CallToolResult { is_error: Some(true), ..text_result(message) }
}

/// A failure whose message goes on with `cause` and the causes of that.
pub fn error_result_with_cause(
    message: impl Into<String>,
    cause: impl Into<BoxError>,
) -> CallToolResult {
    error_result(with_causes(message.into(), Some(&*cause.into())))
}

/// Turns a handler's error into a result, unless it is to fail the request.
pub fn settle(outcome: ToolResult, has_capability_error: bool) -> Result<CallToolResult, RpcError> {
    outcome.or_else(|error| {
        let explicit = error.downcast_ref().map(|ProtocolError(error)| error);
        match explicit.or(missing_capability(&error).filter(|_| has_capability_error)) {
            Some(error) => Err(error.clone()),
            None => Ok(error_result(with_causes(&error, error.source()))),
        }
    })
}
