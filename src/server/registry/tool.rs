//! Running a tool: what its handler sees of a call, and what it returns.

use std::fmt;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use http::HeaderMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::handler::{Handler, ProtocolError, missing_capability, with_causes};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::protocol::{
    CallToolResult, ClientCapabilities, Content, ExactObject, JsonObject, ProtocolVersion, RawJson,
    RpcError, Tool,
};
use crate::server::request::Request;
use crate::validator::Validator;

/// One call of a tool: its arguments, and the way back to the client. It is cheap to clone, and
/// derefs to its [`Request`].
///
/// On 2026-07-28 a handler that asks for input **runs again from the start** with each answer, so
/// ask first and act afterwards. See [asking for input](Request#asking-for-input).
///
/// ```
/// # use mcp_dial::protocol::{ElicitAction, ElicitRequest};
/// # use mcp_dial::server::{JsonSchema, ToolCall, ToolResult, text_result};
/// async fn deploy(call: ToolCall) -> ToolResult {
///     let question = format!("Deploy {}?", call.arg_str_required("service")?);
///     let answer = call.elicit(ElicitRequest::form(question, JsonSchema::new())).await?;
///     if answer.action != ElicitAction::Accept {
///         return Ok(text_result("Left as it was."));
///     }
///     call.progress(1.0, Some(2.0)).await;
///     Ok(text_result("Deployed."))
/// }
/// ```
#[derive(Clone)]
pub struct ToolCall {
    request: Request,
    arguments: Arc<ExactObject>,
}

impl ToolCall {
    fn new(request: Request, arguments: JsonObject) -> Self {
        let text = request.params().text("arguments").unwrap_or_default();
        let arguments = ExactObject::with_text(arguments, text);
        Self { request, arguments: Arc::new(arguments) }
    }

    /// All the arguments.
    pub fn arguments(&self) -> &ExactObject {
        &self.arguments
    }

    /// Decodes the arguments into a type of your own. A number arrives whole, if that type can hold
    /// it.
    pub fn parse_arguments<T: DeserializeOwned>(&self) -> Result<T> {
        self.arguments
            .parse()
            .map_err(|cause| Error::caused_by(ErrorKind::Tool, "invalid arguments", cause))
    }

    /// An argument, if it is there and is a string.
    pub fn arg_str(&self, name: &str) -> Option<&str> {
        self.arguments().get(name)?.as_str()
    }

    /// An argument, if it is there and is a number.
    pub fn arg_f64(&self, name: &str) -> Option<f64> {
        self.arguments().get(name)?.as_f64()
    }

    /// An argument, if it is there and is a boolean.
    pub fn arg_bool(&self, name: &str) -> Option<bool> {
        self.arguments().get(name)?.as_bool()
    }

    /// A string argument, or an error for `?` that tells the model what is missing.
    pub fn arg_str_required(&self, name: &str) -> Result<&str> {
        self.arg_str(name).ok_or_else(|| {
            Error::new(ErrorKind::Tool, format!("the argument `{name}` is required, as a string"))
        })
    }

    /// The request's headers, if it came by Streamable HTTP.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.caller().headers()
    }

    /// The revision that the client speaks.
    pub fn protocol_version(&self) -> &ProtocolVersion {
        self.caller().protocol_version()
    }

    /// What the client can be asked for.
    pub fn client_capabilities(&self) -> &ClientCapabilities {
        self.caller().capabilities()
    }
}

impl Deref for ToolCall {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

/// Shows no arguments, as they may be secret.
impl fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolCall").field("name", &self.name()).finish_non_exhaustive()
    }
}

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

/// A tool that is ready to run.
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
            let checked =
                self.validator.as_ref().map_or(Ok(()), |validator| validator.check(&arguments));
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
