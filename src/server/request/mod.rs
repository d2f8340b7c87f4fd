//! What a handler or a backend sees of a request, and what it can say to the client meanwhile.

pub mod caller;
pub mod paging;
pub mod running;

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use self::caller::Caller;
use self::running::{Event, Events, PendingInput, Report};
use super::error::result_dropped;
use super::message::budget::{Lease, UNCOUNTED_BYTES};
use super::message::mirrors::{check_header, check_mirror};
use super::message::output::Frame;
use super::message::{Params, RpcRequest};
use super::session::input::{prepare_input_request, unanswerable};
use super::session::wants_notification;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    CreateMessageRequest, CreateMessageResult, ElicitAction, ElicitRequest, ElicitResult,
    InputRequest, JsonObject, ListRootsResult, LogMessage, LoggingLevel, Notification, Progress,
    ProtocolVersion, RawJson, RequestId, Root, RpcError, TaskSupport, Tool, keys, method,
};
use crate::validator::Validator;
use crate::wire::json::raw;
use crate::wire::mapped::LARGE_MESSAGE;
use crate::wire::{self, headers};

/// One request in progress: its parameters, its caller, and the way back. It is cheap to clone.
///
/// A [`Backend`](super::Backend) gets it as it is, and what other handlers get derefs to it.
///
/// # Asking for input
///
/// On 2026-07-28 the server keeps nothing between an input request and its answer. It drops the
/// handler at the input request and **runs it again from the start** when the answer comes, and
/// this time the input request returns at once. So ask first and act afterwards, and ask the same
/// thing each time: an input request that has changed is put to the client anew. On older revisions,
/// once the call is a task, and after [`keep_between_rounds`](Self::keep_between_rounds), the
/// handler simply waits.
#[derive(Clone)]
pub struct Request {
    state: Arc<RequestData>,
    input_name: Option<String>,
}

struct RequestData {
    rpc: Box<RpcRequest>,
    caller: Caller,
    name: String,
    progress_token: Option<RequestId>,
    page_size: usize,
    meta: OnceLock<JsonObject>,
    events: Events,
    /// Set unless the request continues a round of the server's own. Holds the backend's state.
    backend_round: OnceLock<Option<String>>,
    keep_between_rounds: AtomicBool,
    task_required: AtomicBool,
    /// Made only for a task. It holds the lifetime that the handler has set.
    task_ttl: OnceLock<watch::Sender<Option<Duration>>>,
    /// Made only for a result that is large enough to count.
    result_lease: OnceLock<Arc<Lease>>,
}

/// # Reading the request
impl Request {
    /// The method, such as `tools/call`.
    pub fn method(&self) -> &str {
        &self.state.rpc.method
    }

    /// The name of the tool or prompt, or the URI of the resource to read. Otherwise it is empty.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// Who sent the request.
    pub fn caller(&self) -> &Caller {
        &self.state.caller
    }

    /// All the parameters, as they were sent.
    pub fn raw_params(&self) -> &RawJson {
        self.params().json()
    }

    /// One parameter, such as `arguments`, as it was sent. `null` counts as absent.
    pub fn raw_param(&self, name: &str) -> Option<&RawValue> {
        serde_json::from_str(self.params().text(name)?).ok()
    }

    /// Decodes one parameter, within
    /// [`max_buffered_bytes`](super::ServerOptions::max_buffered_bytes). An absent one reads as
    /// `null`. The error is the one to answer with.
    pub fn param<T: DeserializeOwned>(&self, name: &str) -> Result<T, RpcError> {
        self.params().get(name)
    }

    /// The request's `_meta`, which is decoded on first use.
    pub fn meta(&self) -> &JsonObject {
        let decode = || wire::decode(self.params().text("_meta")?.as_bytes()).ok();
        self.state.meta.get_or_init(|| decode().unwrap_or_default())
    }

    /// Whether the request is over: cancelled, set aside for an input round, or answered.
    ///
    /// A cancelled handler is dropped, so only work that it handed to another task or thread
    /// needs to look.
    pub fn is_cancelled(&self) -> bool {
        self.events().is_closed()
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled).
    pub async fn cancelled(&self) {
        self.events().closed().await;
    }
}

/// # Reporting
impl Request {
    /// Reports progress, which should grow with each report. It waits while the client is behind,
    /// so that every report arrives, in order and before the result.
    pub async fn progress(&self, progress: f64, total: Option<f64>) {
        self.report(Report::Progress(Progress { total, ..Progress::new(0, progress) })).await;
    }

    /// Like [`progress`](Self::progress), with a message. That also becomes the status message of a
    /// task.
    pub async fn progress_with_message(
        &self,
        progress: f64,
        total: Option<f64>,
        message: impl Into<String>,
    ) {
        let report =
            Progress { total, message: Some(message.into()), ..Progress::new(0, progress) };
        self.report(Report::Progress(report)).await;
    }

    /// Sends a log message, if the client wants that level. It waits while the client is behind.
    pub async fn log(&self, level: LoggingLevel, data: impl Into<Value>) {
        if self.caller().wants_log(&level) {
            self.report(log_report(&LogMessage::new(level, data.into()))).await;
        }
    }

    /// Reports progress from code that cannot wait, with the client's token in place of the
    /// report's. For a client that is 1,024 reports behind, each new one replaces the one before
    /// it. The last always arrives.
    pub fn offer_progress(&self, progress: Progress) {
        self.events().offer(Report::Progress(progress));
    }

    /// Sends a notification about this request from code that cannot wait. A client that is 8,192
    /// reports behind loses it, and a log message goes only to a client that wants its level.
    pub fn offer_notification(&self, notification: Notification) {
        if wants_notification(&notification, self.caller().log_level()) {
            self.events().offer(Report::Notice(notification));
        }
    }

    /// Sets the status message, if the call is a task.
    pub fn set_task_status(&self, message: impl Into<String>) {
        self.events().offer(Report::Status(message.into()));
    }

    /// Sets how long after its creation the task is kept, if the call is or becomes one. `None` is
    /// without limit. The client is told this in place of
    /// [`task_ttl`](super::ServerOptions::task_ttl), and the task lives for the longer of the two.
    pub fn set_task_ttl(&self, ttl: Option<Duration>) {
        self.task_ttl().send_replace(Some(ttl.unwrap_or(Duration::MAX)));
    }

    /// Answers a tool call with a task, and goes on running as that task (2026-07-28).
    ///
    /// Declare [`task_support`](super::ToolDefinition::task_support) as well, since a 2025-11-25
    /// client decides by that, and its call is a task from the start or not at all. If the client
    /// has no tasks, the call goes on as an ordinary one; if the tool requires them, it is refused.
    pub async fn continue_as_task(&self) {
        if self.caller().is_modern() && self.method() == method::CALL_TOOL {
            self.become_task().await;
        }
    }
}

/// # Asking
impl Request {
    /// Asks the user. The values of an accepted form are checked against its schema. See
    /// [asking for input](Self#asking-for-input).
    pub async fn elicit(&self, request: ElicitRequest) -> Result<ElicitResult> {
        let form = request.requested_schema.as_ref().map(Validator::new).transpose();
        let form = form.map_err(|cause| failed(format!("the form is not valid: {cause}")))?;
        let result: ElicitResult = self.ask_for(method::ELICIT, &request).await?;
        if let Some(form) = form.filter(|_| result.action == ElicitAction::Accept) {
            form.check(result.content.as_ref().unwrap_or(&json!({})))
                .map_err(|cause| failed(format!("the answer does not fit the form: {cause}")))?;
        }
        Ok(result)
    }

    /// Has the client's model continue a conversation. See
    /// [asking for input](Self#asking-for-input).
    pub async fn sample(&self, request: CreateMessageRequest) -> Result<CreateMessageResult> {
        self.ask_for(method::CREATE_MESSAGE, &request).await
    }

    /// Asks for the client's roots. See [asking for input](Self#asking-for-input).
    pub async fn roots(&self) -> Result<Vec<Root>> {
        Ok(self.ask_for::<ListRootsResult>(method::LIST_ROOTS, &json!({})).await?.roots)
    }

    /// Sends any input request, and gives the client's result as it was sent, unchecked.
    ///
    /// If the client answered with an error, or lacks the capability (-32021), that [`RpcError`]
    /// is the error's [`detail`](Error::detail).
    pub async fn ask(&self, input: InputRequest) -> Result<RawJson> {
        let caller = self.caller();
        let request =
            prepare_input_request(input, caller.protocol_version(), caller.capabilities())?;
        let (method, name) = (request.method.clone(), self.input_name.clone());
        let (answer, answered) = oneshot::channel();
        self.events().send(Event::Input(PendingInput { request, name, answer })).await;
        answered.await.unwrap_or_else(|_| Err(unanswerable(&method)))
    }

    /// This request, with `name` as the key of its input request in an input round. Without a name
    /// the key is a digest of the input request. A client that knows the name can answer in
    /// advance.
    #[must_use]
    pub fn named(&self, name: impl Into<String>) -> Self {
        Self { state: self.state.clone(), input_name: Some(name.into()) }
    }

    /// Makes the handler wait at its input requests on 2026-07-28 too, and not run again. This is
    /// for work that cannot be repeated. The client's next round must then reach this process.
    pub fn keep_between_rounds(&self) {
        self.state.keep_between_rounds.store(true, Relaxed);
    }
}

/// # For a backend
impl Request {
    /// Applies a tool's definition to this `tools/call`. Call it before running the tool. It checks
    /// the mirrored headers, and makes the call a task if a 2025-11-25 client asked for one.
    pub async fn admit(&self, tool: &Tool) -> Result<(), RpcError> {
        let caller = self.caller();
        let support = tool.execution.as_ref().and_then(|execution| execution.task_support.as_ref());
        let required = support == Some(&TaskSupport::Required);
        if caller.is_modern() {
            self.state.task_required.store(required, Relaxed);
            return self.check_mirrors(tool);
        }
        if *caller.protocol_version() != ProtocolVersion::V2025_11_25 {
            return Ok(());
        }
        let refused = |message| Err(RpcError::new(RpcError::METHOD_NOT_FOUND, message));
        match self.param::<Option<JsonObject>>("task")? {
            Some(_) if required || support == Some(&TaskSupport::Optional) => {
                self.become_task().await;
                Ok(())
            }
            Some(_) => refused("this tool does not run as a task"),
            None if required => refused("this tool runs only as a task"),
            None => Ok(()),
        }
    }

    /// The result of this listing: the page of `entries` that its cursor asks for. `key` gives an
    /// entry's unique name or URI.
    pub fn page<'a, T: Serialize + 'a>(
        &self,
        entries: impl IntoIterator<Item = &'a T>,
        key: impl Fn(&T) -> &str,
    ) -> Result<RawJson, RpcError> {
        let (cursor, entries) = (self.param::<Option<String>>("cursor")?, Vec::from_iter(entries));
        paging::page(self.method(), cursor.as_deref(), self.state.page_size, &entries, key)
    }

    /// Counts `bytes` that the backend holds for this request, such as a copy of its arguments, in
    /// [`max_buffered_bytes`](super::ServerOptions::max_buffered_bytes) until the request has been
    /// answered. If they do not fit, the error is the one to answer with.
    pub fn count_memory(&self, bytes: usize) -> Result<(), RpcError> {
        self.params().lease().grow(bytes)
    }

    /// Counts a result that has reached `size` bytes so far in
    /// [`max_buffered_bytes`](super::ServerOptions::max_buffered_bytes). The server counts each
    /// finished result itself. Call this while one is arriving, to give up as soon as it does not
    /// fit. The error is the one to answer with.
    pub fn count_result(&self, size: usize) -> Result<(), RpcError> {
        if size <= UNCOUNTED_BYTES {
            return Ok(());
        }
        let lease =
            self.state.result_lease.get_or_init(|| self.params().lease().for_response().into());
        // A large result is copied into a mapped block, while the allocator keeps its first block.
        let copies = if size > LARGE_MESSAGE { 2 } else { 1 };
        lease.grow_to(size.saturating_mul(copies)).map_err(|full| result_dropped(&full.message))
    }

    /// The `requestState` of the `input_required` result that the backend gave in the round before.
    pub fn request_state(&self) -> Option<&str> {
        self.state.backend_round.get()?.as_deref()
    }

    /// The client's answers to the `input_required` result that the backend gave in the round
    /// before.
    pub fn input_responses(&self) -> Option<&RawValue> {
        self.state.backend_round.get().and_then(|_| self.raw_param("inputResponses"))
    }
}

impl Request {
    pub(super) fn new(
        rpc: Box<RpcRequest>,
        caller: Caller,
        page_size: usize,
    ) -> Result<Self, RpcError> {
        let params = &rpc.params;
        // `meta` cannot fail, so its memory is counted now.
        params.lease().grow(params.text("_meta").map_or(0, wire::decoded_size))?;
        let progress_token = params.get_meta(keys::PROGRESS_TOKEN)?;
        let name =
            method::name_parameter(&rpc.method).and_then(|key| params.get::<String>(key).ok());
        if let Some((name, headers)) = name.as_ref().zip(caller.headers())
            && caller.is_modern()
            // 2026-07-28 lacks this method, which is the error to give.
            && rpc.method != method::TASK_RESULT
        {
            check_header(headers, &headers::NAME, Some(name))?;
        }
        let state = RequestData {
            rpc,
            caller,
            name: name.unwrap_or_default(),
            progress_token,
            page_size,
            meta: OnceLock::new(),
            events: Events::default(),
            backend_round: OnceLock::new(),
            keep_between_rounds: AtomicBool::new(false),
            task_required: AtomicBool::new(false),
            task_ttl: OnceLock::new(),
            result_lease: OnceLock::new(),
        };
        Ok(Self { state: Arc::new(state), input_name: None })
    }

    pub(super) fn id(&self) -> &RequestId {
        &self.state.rpc.id
    }

    pub(super) fn params(&self) -> &Params {
        &self.state.rpc.params
    }

    /// The leases of the request and of its result, if they hold counted memory.
    pub(super) fn leases(&self) -> Vec<Arc<Lease>> {
        let both = self.state.result_lease.get().into_iter().chain([self.params().lease()]);
        both.filter(|lease| lease.is_counted()).cloned().collect()
    }

    pub(super) fn task_ttl(&self) -> &watch::Sender<Option<Duration>> {
        self.state.task_ttl.get_or_init(watch::Sender::default)
    }

    pub(super) fn events(&self) -> &Events {
        &self.state.events
    }

    pub(super) fn set_backend_round(&self, state: Option<String>) {
        let _ = self.state.backend_round.set(state);
    }

    pub(super) fn is_kept_between_rounds(&self) -> bool {
        self.state.keep_between_rounds.load(Relaxed)
    }

    pub(super) fn is_task_required(&self) -> bool {
        self.state.task_required.load(Relaxed)
    }

    /// The notification for a report, if this request's client is to get one. `meta` is added.
    pub(super) fn notification(&self, report: Report, meta: Option<(&str, &str)>) -> Option<Frame> {
        let notification = match report {
            // JSON has no way to write infinity or NaN.
            Report::Progress(mut report) if report.progress.is_finite() => {
                report.progress_token = self.state.progress_token.clone()?;
                report.total.take_if(|total| !total.is_finite());
                Notification::new(method::PROGRESS, Some(RawJson::new(&report).ok()?))
            }
            Report::Notice(notification) => notification,
            Report::Progress(_) | Report::Status(_) => return None,
        };
        let params = notification.params().map(RawJson::as_str);
        let related = meta.map(|(key, value)| raw::with_meta(params.unwrap_or("{}"), key, value));
        Some(Frame::notification(notification.method(), related.as_deref().or(params)))
    }

    fn check_mirrors(&self, tool: &Tool) -> Result<(), RpcError> {
        let Some(headers) = self.caller().headers() else { return Ok(()) };
        let mirrors = headers::Mirror::find_all(&tool.input_schema).unwrap_or_default();
        if mirrors.is_empty() {
            return Ok(());
        }
        let arguments: Value = self.param("arguments")?;
        let none = JsonObject::new();
        let arguments = arguments.as_object().unwrap_or(&none);
        mirrors.iter().try_for_each(|mirror| check_mirror(headers, mirror, arguments))
    }

    async fn report(&self, report: Report) {
        self.events().send(Event::Report(report)).await;
    }

    async fn become_task(&self) {
        let (done, decided) = oneshot::channel();
        self.events().send(Event::BecomeTask(done)).await;
        let _ = decided.await;
    }

    async fn ask_for<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &impl Serialize,
    ) -> Result<T> {
        let params = RawJson::new(params).ok();
        let answer = self.ask(InputRequest { params, ..InputRequest::new(method) }).await?;
        self.params().decode("result", Some(answer.as_str())).map_err(|cause| {
            failed(format!("the answer to {method} is malformed: {}", cause.message))
        })
    }
}

/// Shows no parameters, as they may be secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method()).finish_non_exhaustive()
    }
}

fn log_report(message: &LogMessage) -> Report {
    Report::Notice(Notification::new(method::LOG, RawJson::new(message).ok()))
}

fn failed(message: String) -> Error {
    Error::new(ErrorKind::Handler, message)
}
