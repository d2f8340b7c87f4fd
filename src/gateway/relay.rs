//! Takes what a server says about one request, and how that failed, back to its caller.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use async_trait::async_trait;
use scopeguard::guard;
use serde_json::json;

use crate::error::{BoxError, Error, ErrorKind};
use crate::intercept::Relay;
use crate::protocol::{
    ClientCapabilities, InputRequest, Notification, RawJson, RpcError, Task, keys, method,
};
use crate::server::Request;
use crate::server::error::internal_error;
use crate::wire::json::raw;

pub struct Relayed {
    pub request: Request,
    /// The server's id for the task that the request has become there.
    pub task_id: OnceLock<String>,
    /// A shared legacy server may keep one caller's roots, and use them for the next.
    pub withholds_roots: AtomicBool,
    /// Whether the server has answered the request.
    pub is_answered: AtomicBool,
    open_inputs: AtomicUsize,
}

impl Relayed {
    pub fn new(request: Request) -> Self {
        let (task_id, withholds_roots, is_answered, open_inputs) = Default::default();
        Self { request, task_id, withholds_roots, is_answered, open_inputs }
    }

    /// Whether the request waits for its caller's answer.
    pub fn is_asking(&self) -> bool {
        self.open_inputs.load(Relaxed) > 0
    }

    /// Whether the caller got a task in place of the result.
    pub fn is_task(&self) -> bool {
        self.task_id.get().is_some() && self.request.caller().supports_tasks()
    }

    pub fn show_status(&self, task: &Task) {
        if let Some(message) = &task.status_message {
            self.request.set_task_status(message);
        }
    }

    fn is_modern(&self) -> bool {
        self.request.caller().protocol_version().is_modern()
    }
}

#[async_trait]
impl Relay for Relayed {
    /// The gateway waits for a task on behalf of a legacy caller.
    fn capabilities(&self) -> ClientCapabilities {
        let mut capabilities = self.request.caller().capabilities().clone();
        if !self.is_modern() {
            capabilities.tasks = None;
            capabilities.roots.iter_mut().for_each(|roots| roots.list_changed = None);
            let extensions = capabilities.extensions.get_or_insert_default();
            extensions.insert(keys::TASKS_EXTENSION.into(), json!({}));
        }
        capabilities
    }

    /// A task has one id at the server and another here, and each side sees only its own.
    async fn answer(&self, mut input: InputRequest) -> Result<RawJson, RpcError> {
        let task = related_task(input.params.as_ref()).map(str::to_owned);
        input.params = input.params.map(without_task).transpose()?;
        if input.method == method::LIST_ROOTS && self.withholds_roots.load(Relaxed) {
            return Err(internal_error("a server that the gateway's callers share gets no roots"));
        }
        self.open_inputs.fetch_add(1, Relaxed);
        let _closed = guard((), |()| _ = self.open_inputs.fetch_sub(1, Relaxed));
        // The server is waiting, so its request must not be sent again in the caller's next round.
        self.request.keep_between_rounds();
        let answer = without_task(self.request.ask(input).await.map_err(for_server)?)?;
        match task {
            Some(task) => {
                raw::from_text(raw::with_meta(answer.as_str(), keys::RELATED_TASK, &task))
            }
            None => Ok(answer),
        }
    }

    fn notified(&self, notification: &Notification) {
        if let Ok(params) = notification.params().cloned().map(without_task).transpose() {
            self.request.offer_notification(Notification::new(notification.method(), params));
        }
    }

    async fn task_seen(&self, task: &Task) {
        let is_new = self.task_id.get().is_none() && self.task_id.set(task.task_id.clone()).is_ok();
        self.request.set_task_ttl(task.ttl());
        if is_new && self.is_task() {
            self.request.continue_as_task().await;
        }
        self.show_status(task);
    }

    fn receiving(&self, bytes: usize) -> crate::Result<()> {
        let refused =
            |full: RpcError| Error::new(ErrorKind::Limit, &full.message).with_detail(full);
        self.request.count_result(bytes).map_err(refused)
    }

    fn takes_input_rounds(&self) -> bool {
        self.is_modern()
    }

    fn prefers_task(&self) -> bool {
        !self.is_modern() && self.request.raw_param("task").is_some()
    }
}

/// The value in `_meta` by which a 2025-11-25 message says that it belongs to a task.
pub fn related_task(json: Option<&RawJson>) -> Option<&str> {
    raw::member(raw::member(json?.as_str(), "_meta")?, keys::RELATED_TASK)
}

pub fn without_task(json: RawJson) -> Result<RawJson, RpcError> {
    if related_task(Some(&json)).is_none() {
        return Ok(json);
    }
    raw::from_text(raw::edit_members(json.as_str(), |name, value| match name {
        "_meta" => raw::meta_without(value, keys::RELATED_TASK),
        _ => Some(value.into()),
    }))
}

/// A JSON-RPC error is meant for the caller, and the client has blanked the secrets out of it. The
/// message of any other error can name this machine's programs and hold a child's standard error.
pub fn for_caller(server: &str, error: &Error) -> RpcError {
    let (kind, may_have_run) = (error.kind(), error.may_have_run());
    let meant = match kind {
        ErrorKind::Rpc => error.rpc(),
        ErrorKind::Refused | ErrorKind::Handler => {
            error.detail::<BoxError>().and_then(|cause| cause.downcast_ref())
        }
        ErrorKind::Limit => error.detail(),
        _ => None,
    };
    if let Some(meant) = meant {
        return meant.clone();
    }
    tracing::warn!(server, %error, "a request through the gateway failed");
    let outcome = if may_have_run { "may have run" } else { "did not run" };
    let problem = match kind {
        ErrorKind::Restarted => format!("the server {server:?} has restarted and lost its state"),
        ErrorKind::Unauthorized => format!("the server {server:?} needs a login"),
        _ => format!("the gateway got no result from {server:?} ({kind:?})"),
    };
    let message = format!("{problem}; the request {outcome}");
    let data = json!({"kind": format!("{kind:?}"), "mayHaveRun": may_have_run});
    RpcError { data: Some(data.into()), ..internal_error(message) }
}

/// Why a caller gave no answer to an input request.
pub fn for_server(error: Error) -> RpcError {
    error.detail::<RpcError>().cloned().unwrap_or_else(|| internal_error(error))
}
