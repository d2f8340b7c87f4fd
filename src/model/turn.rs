//! What came of a model's calls.

use serde_json::Value;

use crate::error::Result;
use crate::protocol::{CallToolResult, JsonObject};

/// What came of the tool calls in one message of a model.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Turn {
    /// The messages to add to the conversation, after the model's own. There are none if the
    /// model called no tool.
    pub messages: Vec<Value>,
    /// Each call with its whole result, in the model's order.
    pub outcomes: Vec<Outcome>,
}

/// One call of a model, and how it went.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// The provider's id of the call. Gemini may give none.
    pub id: Option<String>,
    /// The tool's name in its source or, if the call was not understood, the name that the model
    /// wrote.
    pub tool_name: String,
    /// The arguments as the tool got them. They are empty if the call was not understood.
    pub arguments: JsonObject,
    /// The whole result, whatever the model was shown of it.
    pub result: Result<CallToolResult>,
    /// Whether text was cut or a block was left out of what the model is shown.
    pub is_partial: bool,
}
