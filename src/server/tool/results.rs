//! Shorthands for what a handler returns.

use serde::Serialize;

use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::protocol::{CallToolResult, Content};

/// What a handler returns. An `Err` reaches the model as an `isError` result, with its causes.
pub type ToolResult<T = CallToolResult> = Result<T, BoxError>;

/// A result that is one block of text.
pub fn text_result(text: impl Into<String>) -> CallToolResult {
    CallToolResult::new([Content::text(text)])
}

/// A structured result, with a copy as text for clients that read nothing else. It fails if the
/// value cannot be written as JSON.
pub fn json_result(value: impl Serialize) -> ToolResult {
    let value = serde_json::to_value(value)?;
    let copy = text_result(value.to_string());
    Ok(CallToolResult { structured_content: Some(value), ..copy })
}

/// A failure that the model can read, and perhaps put right.
pub fn error_result(message: impl Into<String>) -> CallToolResult {
    CallToolResult { is_error: Some(true), ..text_result(message) }
}

/// A failure whose message goes on with `cause` and the causes of that.
pub fn error_result_with_cause(message: &str, cause: impl Into<BoxError>) -> CallToolResult {
    error_result(Error::caused_by(ErrorKind::Tool, message, &*cause.into()).to_string())
}
