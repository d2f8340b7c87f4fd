//! What a tool's handler sees of a call.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use http::HeaderMap;
use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ClientCapabilities, ExactObject, JsonObject, ProtocolVersion};
use crate::server::request::Request;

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
    pub(super) fn new(request: Request, arguments: JsonObject) -> Self {
        let text = request.params().text("arguments").unwrap_or_default();
        let arguments = ExactObject::with_text(arguments, text);
        Self { request, arguments: Arc::new(arguments) }
    }

    /// The name of the tool.
    pub fn name(&self) -> &str {
        self.request.name()
    }

    /// All the arguments.
    pub fn arguments(&self) -> &ExactObject {
        &self.arguments
    }

    /// Decodes the arguments into a type of your own. A number arrives whole, if that type can hold it.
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
