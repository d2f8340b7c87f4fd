//! A tool that is ready to run.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use serde_json::Value;

use super::call::ToolCall;
use super::results::ToolResult;
use crate::protocol::{CallToolResult, JsonObject, Tool};
use crate::server::registry::handler::Handler;
use crate::server::request::Request;
use crate::validator::Validator;

pub struct ToolEntry {
    pub tool: Tool,
    /// A proxy tool has none.
    pub validator: Option<Validator>,
    pub handler: Handler<ToolCall, CallToolResult>,
}

impl ToolEntry {
    pub async fn call(&self, request: Request, arguments: Option<Value>) -> ToolResult {
        let run = async {
            let arguments = arguments.unwrap_or_else(|| JsonObject::new().into());
            let checked = self.validator.as_ref().map_or(Ok(()), |it| it.check(&arguments));
            checked.map_err(|mistakes| format!("invalid arguments: {mistakes}"))?;
            let Value::Object(arguments) = arguments else {
                return Err("invalid arguments: they must be a JSON object".into());
            };
            (self.handler)(ToolCall::new(request, arguments)).await
        };
        // A panic's own message may hold anything, so it goes to the panic hook alone.
        let caught = AssertUnwindSafe(run).catch_unwind().await;
        caught.unwrap_or_else(|_| Err("the tool's handler panicked".into()))
    }
}
