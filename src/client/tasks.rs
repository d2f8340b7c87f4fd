//! Tasks, in the dialect of 2025-11-25 and in that of the 2026-07-28 extension.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::task_waiting::{AnsweredKeys, POLL_INTERVAL};
use super::tools::Started;
use super::{Call, Client};
use crate::connection::{Caller, Request};
use crate::protocol::{CallToolResult, Task, method};

impl Client {
    /// Gets the state of a task.
    #[doc(alias = "GetTask")]
    pub fn get_task(&self, id: impl AsRef<str>) -> Call<Task> {
        self.call_with(Ok(Request::about(method::GET_TASK, id.as_ref())), async |scope, request| {
            scope.link().await?.require(method::GET_TASK)?;
            scope.send(&request).await?.result()
        })
    }

    /// Polls a task until it is over, answering its requests for input, and returns its last
    /// state. `fallback_interval` counts only where the server names no interval of its own.
    /// Dropping the call leaves the task running.
    #[doc(alias = "WaitForTask")]
    pub fn wait_for_task(&self, id: impl AsRef<str>, fallback_interval: Duration) -> Call<Task> {
        let task = id.as_ref().to_owned();
        self.call(method::GET_TASK, async move |scope| {
            scope.task_end(&task, fallback_interval).await
        })
        .set(|options| options.name = Some(id.as_ref().into()))
    }

    /// Waits like [`wait_for_task`](Self::wait_for_task), and returns what the tool gave.
    #[doc(alias = "TaskResult")]
    pub fn task_result(&self, id: impl AsRef<str>) -> Call<CallToolResult> {
        let task = id.as_ref().to_owned();
        self.call(method::GET_TASK, async move |scope| {
            scope.task_outcome(&task, POLL_INTERVAL).await
        })
        .set(|options| options.name = Some(id.as_ref().into()))
    }

    /// Asks the server to stop a task.
    #[doc(alias = "CancelTask")]
    pub fn cancel_task(&self, id: impl AsRef<str>) -> Call<()> {
        self.call_with(
            Ok(Request::about(method::CANCEL_TASK, id.as_ref())),
            async |scope, request| {
                scope.link().await?.require(method::CANCEL_TASK)?;
                scope.send(&request).await.map(drop)
            },
        )
    }
}

/// A tool call that runs on the server, from [`Client::call_tool_as_task`]. Dropping it leaves the
/// task running. While it lives, that call's [`on_progress`](Call::on_progress) hears the task.
#[derive(Clone)]
pub struct TaskHandle {
    client: Client,
    /// The call that started it, whose headers and `_meta` may be what owns the task.
    starter: Arc<Caller>,
    started: Started,
    /// Remembers between waits which questions have been answered.
    _answered: Option<AnsweredKeys>,
    /// The starter's progress token is good for as long as the task runs.
    _hearing: Arc<dyn Send + Sync>,
}

impl TaskHandle {
    pub(super) fn new(client: Client, starter: Arc<Caller>, started: Started) -> Self {
        let _hearing = Arc::new(client.core.connection.keep_hearing(&starter));
        let mut handle = Self { client, starter, started, _answered: None, _hearing };
        handle._answered = handle.id().map(|id| handle.client.core.answered.of(id));
        handle
    }

    /// The id to store, or `None` if the server ran the tool at once.
    pub fn id(&self) -> Option<&str> {
        self.task().map(|task| task.task_id.as_str())
    }

    /// The task as it was when it began.
    pub fn task(&self) -> Option<&Task> {
        match &self.started {
            Started::Task(task) => Some(task),
            Started::Done(_) => None,
        }
    }

    /// Waits for the result, like [`Client::task_result`].
    pub fn wait(&self) -> Call<CallToolResult> {
        let (started, tool) = (self.started.clone(), self.starter.options.name.clone());
        self.as_starter(self.client.call(method::GET_TASK, async move |scope| {
            let result = match started {
                Started::Done(result) => result,
                Started::Task(task) => scope.task_outcome(&task.task_id, POLL_INTERVAL).await?,
            };
            scope.check_output(tool.as_deref(), result)
        }))
    }

    /// Asks the server to stop the task, if there is one.
    pub fn cancel(&self) -> Call<()> {
        self.as_starter(match self.id() {
            Some(id) => self.client.cancel_task(id),
            None => self.client.call(method::CANCEL_TASK, async |_| Ok(())),
        })
    }

    fn as_starter<T>(&self, call: Call<T>) -> Call<T> {
        call.set(|options| {
            options.name = self.id().map(Into::into);
            options.headers = self.starter.options.headers.clone();
            options.meta = self.starter.options.meta.clone();
        })
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.task().map(|task| &task.status);
        f.debug_struct("TaskHandle").field("status", &status).finish_non_exhaustive()
    }
}
