//! Tasks, in the dialect of 2025-11-25 and in that of the 2026-07-28 extension.

use std::fmt;
use std::time::Duration;

use super::answered::AnsweredKeys;
use super::call::Call;
use super::client::Client;
use super::scope::Scope;
use super::steps::Plan;
use super::steps::tool::read_result;
use crate::connection::Request;
use crate::error::Result;
use crate::protocol::{CallToolResult, Task, method};
use crate::wire::Response;

impl Client {
    /// Gets the state of a task.
    #[doc(alias = "GetTask")]
    pub fn get_task(&self, id: impl AsRef<str>) -> Call<Task> {
        let request = Request::about(method::GET_TASK, id.as_ref());
        self.request_call(Ok(request), Plan::TaskState, |_, response| response.lenient())
    }

    /// Polls a task until it is over, answering its requests for input, and returns its last
    /// state. `fallback_interval` counts only where the server names no interval of its own.
    /// Dropping the call leaves the task running.
    ///
    /// Polling goes on through an outage no longer than `request_timeout`, and only
    /// [`Call::timeout`] limits the whole wait. Each input request goes to the handler once,
    /// however many calls wait for the task.
    ///
    /// A 2025-11-25 server sends its input requests during a `tasks/result`, which it answers only
    /// when the task is over. That request has no time limit, so the client polls the task after
    /// each `request_timeout`. Once the task is over, the result gets one more `request_timeout`. A
    /// server that answers no poll for `max_request_time` fails the call.
    #[doc(alias = "WaitForTask")]
    pub fn wait_for_task(&self, id: impl AsRef<str>, fallback_interval: Duration) -> Call<Task> {
        let request = Request::about(method::GET_TASK, id.as_ref());
        self.request_call(Ok(request), Plan::TaskEnd(fallback_interval), |_, it| it.lenient())
    }

    /// Waits like [`wait_for_task`](Self::wait_for_task), and returns what the tool gave.
    ///
    /// It polls at the server's interval, or else every 500 ms.
    #[doc(alias = "TaskResult")]
    pub fn task_result(&self, id: impl AsRef<str>) -> Call<CallToolResult> {
        self.result_of_task(id.as_ref(), None)
    }

    /// Asks the server to stop a task.
    #[doc(alias = "CancelTask")]
    pub fn cancel_task(&self, id: impl AsRef<str>) -> Call<()> {
        let request = Request::about(method::CANCEL_TASK, id.as_ref());
        self.request_call(Ok(request), Plan::RoundsNoTask, |_, _| Ok(()))
    }

    /// With `tool`, the result is checked against its `outputSchema`.
    fn result_of_task(&self, id: &str, tool: Option<String>) -> Call<CallToolResult> {
        let request = Request::about(method::TASK_RESULT, id);
        self.request_call(Ok(request), Plan::TaskResult, move |scope, it| {
            read_result(scope, tool.as_deref(), &it)
        })
        // Its polls are then the call's own requests, which carry its progress token.
        .set(|options| options.method = method::GET_TASK.into())
    }
}

/// A tool call that runs on the server, from [`Client::call_tool_as_task`]. Dropping it leaves the
/// task running. While it lives, that call's [`on_progress`](Call::on_progress) is called.
///
/// In 2026-07-28 the server may make any call a task, and any client with the same authorization
/// can pick the task up. In 2025-11-25 the tool's `taskSupport` decides, so the client lists the
/// tools first, and usually only the same session can pick the task up. Older revisions have no
/// tasks, and the task methods fail as `Unsupported`.
#[derive(Clone)]
pub struct TaskHandle {
    client: Client,
    /// The call that started it, whose headers and `_meta` may be what owns the task, and whose
    /// progress token is good for as long as the task runs.
    starter: Scope,
    response: Response,
    task: Option<Box<Task>>,
    /// Remembers between waits which input requests have been answered.
    _answered: Option<AnsweredKeys>,
}

impl TaskHandle {
    pub(super) fn new(client: Client, starter: &Scope, response: Response) -> Result<Self> {
        let task = match starter.connection().last_link() {
            Some(link) => {
                link.era.created_task(&response, response.result_type()?, link.offers_tasks())?
            }
            None => None,
        };
        if task.is_none() {
            response.lenient::<CallToolResult>()?;
        }
        let _answered = task.as_ref().map(|task| starter.core.answered.of(&task.task_id));
        Ok(Self { client, starter: starter.clone(), response, task: task.map(Box::new), _answered })
    }

    /// The id to store, or `None` if the server ran the tool at once.
    pub fn id(&self) -> Option<&str> {
        self.task().map(|task| task.task_id.as_str())
    }

    /// The task as it was when it began.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_deref()
    }

    /// Waits for the result, like [`Client::task_result`].
    pub fn wait(&self) -> Call<CallToolResult> {
        let tool = self.starter.call.options.name.as_deref().map(str::to_owned);
        self.as_starter(match self.id() {
            Some(id) => self.client.result_of_task(id, tool),
            None => {
                let response = self.response.clone();
                let read = async move |scope| read_result(&scope, tool.as_deref(), &response);
                self.client.new_call(method::GET_TASK, read)
            }
        })
    }

    /// Asks the server to stop the task, if there is one.
    pub fn cancel(&self) -> Call<()> {
        self.as_starter(match self.id() {
            Some(id) => self.client.cancel_task(id),
            None => self.client.new_call(method::CANCEL_TASK, async |_| Ok(())),
        })
    }

    fn as_starter<T>(&self, call: Call<T>) -> Call<T> {
        call.set(|options| {
            options.name = self.id().map(Into::into);
            options.headers = self.starter.call.options.headers.clone();
            options.meta = self.starter.call.options.meta.clone();
        })
    }
}

impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.task().map(|task| &task.status);
        f.debug_struct("TaskHandle").field("status", &status).finish_non_exhaustive()
    }
}
