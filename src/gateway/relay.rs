//! Takes what a server says about one request back to its caller.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use scopeguard::guard;
use serde_json::json;

use super::errors::for_server;
use crate::error::{Error, ErrorKind};
use crate::intercept::Relay;
use crate::protocol::{
    ClientCapabilities, InputRequest, Notification, RawJson, RpcError, Task, keys, method,
};
use crate::server::Request;
use crate::server::errors::internal_error;
use crate::wire::json::raw;

pub struct Relayed {
    pub request: Request,
    /// The server's id for the task that the request has become there.
    pub task_id: OnceLock<String>,
    /// A shared legacy server may keep one caller's roots, and use them for the next.
    pub withholds_roots: AtomicBool,
    /// Whether the server has answered the request.
    pub is_answered: AtomicBool,
    open_questions: AtomicUsize,
}

impl Relayed {
    pub fn new(request: Request) -> Self {
        let (task_id, withholds_roots, is_answered, open_questions) = Default::default();
        Self { request, task_id, withholds_roots, is_answered, open_questions }
    }

    /// Whether the request waits for its caller's answer.
    pub fn is_asking(&self) -> bool {
        self.open_questions.load(Relaxed) > 0
    }

    /// Whether the caller got a task in place of the result.
    pub fn is_task(&self) -> bool {
        self.task_id.get().is_some() && self.request.caller().require_tasks().is_ok()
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
    async fn answer(&self, mut question: InputRequest) -> Result<RawJson, RpcError> {
        let task = related_task(question.params.as_ref()).map(str::to_owned);
        question.params = question.params.map(without_task).transpose()?;
        if question.method == method::LIST_ROOTS && self.withholds_roots.load(Relaxed) {
            return Err(internal_error("a server that the gateway's callers share gets no roots"));
        }
        self.open_questions.fetch_add(1, Relaxed);
        let _closed = guard((), |()| _ = self.open_questions.fetch_sub(1, Relaxed));
        // The server is waiting, so its request must not be sent again in the caller's next round.
        self.request.keep_between_rounds();
        let answer = without_task(self.request.ask(question).await.map_err(for_server)?)?;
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
        let refused = |it: RpcError| Error::new(ErrorKind::Limit, &it.message).with_detail(it);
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
