//! What a handler sees of a call, and what it can say to the client meanwhile.

use std::fmt;
use std::sync::Arc;

use http::HeaderMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{Event, Missing, Question, Report};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    ClientCapabilities, CreateMessageRequest, CreateMessageResult, ElicitAction, ElicitMode,
    ElicitRequest, ElicitResult, InputRequest, JsonObject, ListRootsResult, LoggingLevel,
    ProtocolVersion, RawJson, Root, method,
};
use crate::server::caller::Caller;
use crate::server::random::random_id;
use crate::validator::Validator;

/// One call of a tool: its arguments, and the way back to the client. It is cheap to clone.
///
/// # Asking for input
///
/// On 2026-07-28 the server keeps nothing between a question and its answer. It drops the handler
/// at the question and **runs it again from the start** when the answer comes, and this time the
/// question returns at once. So ask first and act afterwards, and ask the same thing each time: a
/// question that has changed is put to the client anew. On older revisions, and once the call is
/// a task, the handler simply waits.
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
pub struct ToolCall(Arc<Shared>);

struct Shared {
    name: String,
    arguments: JsonObject,
    caller: Arc<Caller>,
    events: mpsc::Sender<Event>,
}

impl ToolCall {
    pub(super) fn new(
        name: String,
        arguments: JsonObject,
        caller: Arc<Caller>,
        events: mpsc::Sender<Event>,
    ) -> Self {
        Self(Arc::new(Shared { name, arguments, caller, events }))
    }

    /// The name of the tool.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// All the arguments.
    pub fn arguments(&self) -> &JsonObject {
        &self.0.arguments
    }

    /// Decodes the arguments into a type of your own.
    pub fn parse_arguments<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self.arguments())
            .map_err(|cause| Error::caused_by(ErrorKind::Tool, "invalid arguments", &cause))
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

    /// The request's `_meta`.
    pub fn meta(&self) -> &JsonObject {
        &self.0.caller.meta
    }

    /// The request's headers, if it came by Streamable HTTP.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.0.caller.headers.as_deref()
    }

    /// The revision that the client speaks.
    pub fn protocol_version(&self) -> &ProtocolVersion {
        &self.0.caller.version
    }

    /// What the client can be asked for.
    pub fn client_capabilities(&self) -> &ClientCapabilities {
        &self.0.caller.capabilities
    }

    /// Reports progress, which should grow with each report. It waits while the client is behind,
    /// so that every report arrives, in order and before the result.
    pub async fn progress(&self, progress: f64, total: Option<f64>) {
        self.emit(Event::Report(Report::Progress { progress, total, message: None })).await;
    }

    /// Like [`progress`](Self::progress), with words. They become the status message of a task.
    pub async fn progress_with_message(
        &self,
        progress: f64,
        total: Option<f64>,
        message: impl Into<String>,
    ) {
        let message = Some(message.into());
        self.emit(Event::Report(Report::Progress { progress, total, message })).await;
    }

    /// Sends a log message, if the client wants that level.
    pub async fn log(&self, level: LoggingLevel, data: impl Into<Value>) {
        if self.0.caller.wants_log(&level) {
            self.emit(Event::Report(Report::Log(level, data.into()))).await;
        }
    }

    /// Asks the user. The values of an accepted form are checked against its schema. See
    /// [asking for input](Self#asking-for-input).
    pub async fn elicit(&self, mut request: ElicitRequest) -> Result<ElicitResult> {
        let modes = self.client_capabilities().elicitation.as_ref();
        if request.mode == Some(ElicitMode::Url) {
            let declared = modes.is_some_and(|modes| modes.url.is_some());
            require(declared, json!({"elicitation": {"url": {}}}))?;
            if !self.protocol_version().is_modern() && request.elicitation_id.is_none() {
                request.elicitation_id = Some(random_id()?);
            }
        } else {
            let declared = modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
            require(declared, json!({"elicitation": {"form": {}}}))?;
        }
        let form = request.requested_schema.as_ref().map(Validator::new).transpose();
        let form = form.map_err(|cause| failed(format!("the form is not valid: {cause}")))?;
        let result: ElicitResult = self.ask(method::ELICIT, &request).await?;
        if let Some(form) = form.filter(|_| result.action == ElicitAction::Accept) {
            form.check(result.content.as_ref().unwrap_or(&json!({})))
                .map_err(|cause| failed(format!("the answer does not fit the form: {cause}")))?;
        }
        Ok(result)
    }

    /// Has the client's model continue a conversation. See
    /// [asking for input](Self#asking-for-input).
    pub async fn sample(&self, request: CreateMessageRequest) -> Result<CreateMessageResult> {
        let sampling = self.client_capabilities().sampling.as_ref();
        if request.tools.is_some() || request.tool_choice.is_some() {
            let declared = sampling.is_some_and(|sampling| sampling.tools.is_some());
            require(declared, json!({"sampling": {"tools": {}}}))?;
        }
        require(sampling.is_some(), json!({"sampling": {}}))?;
        self.ask(method::CREATE_MESSAGE, &request).await
    }

    /// Asks for the client's roots. See [asking for input](Self#asking-for-input).
    pub async fn roots(&self) -> Result<Vec<Root>> {
        require(self.client_capabilities().roots.is_some(), json!({"roots": {}}))?;
        let listed: ListRootsResult = self.ask(method::LIST_ROOTS, &JsonObject::new()).await?;
        Ok(listed.roots)
    }

    /// Answers the request with a task, and goes on running as that task (2026-07-28).
    ///
    /// Declare [`task_support`](super::ToolDefinition::task_support) as well, since a 2025-11-25
    /// client decides by that, and its call is a task from the start or not at all. If the client
    /// has no tasks, the call goes on as an ordinary one; if the tool requires them, it is refused.
    pub async fn continue_as_task(&self) {
        let (done, decided) = oneshot::channel();
        self.emit(Event::BecomeTask(done)).await;
        let _ = decided.await;
    }

    /// Whether the call is over: cancelled, set aside for an input round, or answered.
    ///
    /// A cancelled handler is dropped, so only work that it handed to another task or thread
    /// needs to look.
    pub fn is_cancelled(&self) -> bool {
        self.0.events.is_closed()
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled).
    pub async fn cancelled(&self) {
        self.0.events.closed().await;
    }

    async fn emit(&self, event: Event) {
        // Once the call is over there is nobody to tell.
        let _ = self.0.events.send(event).await;
    }

    async fn ask<T: DeserializeOwned>(&self, method: &str, params: &impl Serialize) -> Result<T> {
        let malformed = |cause| failed(format!("the answer to {method} is malformed: {cause}"));
        let request =
            InputRequest { params: RawJson::new(params).ok(), ..InputRequest::new(method) };
        let (answer, answered) = oneshot::channel();
        self.emit(Event::Question(Question { request, answer })).await;
        let gone = |_| failed(format!("the client can no longer answer {method}"));
        T::deserialize(answered.await.map_err(gone)??).map_err(malformed)
    }
}

/// Shows no arguments, as they may be secret.
impl fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolCall").field("name", &self.name()).finish_non_exhaustive()
    }
}

fn require(declared: bool, capability: Value) -> Result<()> {
    if declared {
        return Ok(());
    }
    let message = format!("the tool needs a client with the capability {capability}");
    Err(Error::new(ErrorKind::Unsupported, message).with_detail(Missing(capability)))
}

fn failed(message: String) -> Error {
    Error::new(ErrorKind::Handler, message)
}
