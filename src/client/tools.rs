//! Calling tools.

use serde::Serialize;
use serde_json::Value;

use super::requests::with_arguments;
use super::scope::Scope;
use super::{Call, Client, TaskHandle};
use crate::connection::{Link, Request};
use crate::error::Result;
use crate::protocol::{CallToolResult, JsonObject, RpcError, Task, TaskSupport, method};
use crate::wire::{Members, headers};

/// What a tool call was answered with.
#[derive(Debug, Clone)]
pub(super) enum Started {
    Done(CallToolResult),
    Task(Box<Task>),
}

impl Client {
    /// Calls a tool. `arguments` is anything that serializes to an object, or `()` for none.
    ///
    /// If the server asks for input, the handlers answer. If it runs the tool as a task, this
    /// waits for the task, and dropping the call cancels it. A failure of the tool itself is `Ok`,
    /// as a model should see it; [`error_for_tool`](CallToolResult::error_for_tool) makes it `Err`.
    ///
    /// ```no_run
    /// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
    /// #[derive(serde::Serialize)]
    /// struct Add { a: i64, b: i64 }
    /// #[derive(serde::Deserialize)]
    /// struct Sum { sum: i64 }
    ///
    /// let Sum { sum } = client.call_tool("add", Add { a: 1, b: 2 }).await?.parse()?;
    /// # Ok(()) }
    /// ```
    #[doc(alias = "CallTool")]
    pub fn call_tool(
        &self,
        name: impl AsRef<str>,
        arguments: impl Serialize,
    ) -> Call<CallToolResult> {
        let request = with_arguments(method::CALL_TOOL, name.as_ref(), &arguments);
        self.call_with(request, async |scope, mut request| {
            let result = match scope.start_tool(&mut request, false).await? {
                Started::Done(result) => result,
                Started::Task(task) => Box::pin(scope.own_task(*task)).await?,
            };
            scope.check_output(request.name.as_deref(), result)
        })
    }

    /// Calls a tool as a task where the server allows it, and returns without waiting. A tool
    /// that the server runs at once gives a handle that has no id and is finished.
    ///
    /// ```no_run
    /// # async fn run(client: mcp_dial::Client, later: mcp_dial::Client) -> mcp_dial::Result<()> {
    /// let handle = client.call_tool_as_task("export", ()).await?;
    /// let result = match handle.id() {
    ///     Some(id) => later.task_result(id).await?,
    ///     None => handle.wait().await?,
    /// };
    /// # Ok(()) }
    /// ```
    pub fn call_tool_as_task(
        &self,
        name: impl AsRef<str>,
        arguments: impl Serialize,
    ) -> Call<TaskHandle> {
        let request = with_arguments(method::CALL_TOOL, name.as_ref(), &arguments);
        let client = self.clone();
        self.call_with(request, async |scope, mut request| {
            Ok(TaskHandle::new(
                client,
                scope.caller.clone(),
                scope.start_tool(&mut request, true).await?,
            ))
        })
    }
}

impl Scope {
    async fn start_tool(&self, request: &mut Request, prefer_task: bool) -> Result<Started> {
        let link = self.link().await?;
        let needs_index = link.offers_tasks() && (link.server.is_some() || prefer_task);
        let validates = self.connection().settings.validate_output;
        if (needs_index || validates) && !self.core.tools.is_current() {
            match Box::pin(self.ensure_listed()).await {
                // A server that will not list may still call.
                Err(error) if validates || error.is_retryable() => return Err(error),
                _ => {}
            }
        }
        let mut relisted = false;
        loop {
            let asked = self.prepare(request, &link, prefer_task)?;
            let refusal = match self.converse(request).await {
                Ok((response, kind)) => {
                    return match link.era.created_task(&response, kind, asked)? {
                        Some(task) => Ok(Started::Task(Box::new(task))),
                        None => response.result().map(Started::Done),
                    };
                }
                Err(error) if relisted => return Err(error),
                Err(error) => error,
            };
            relisted = true;
            if refusal.has_code(RpcError::HEADER_MISMATCH) && !refusal.may_have_run() {
                Box::pin(self.all_tools(true)).await?;
                continue;
            }
            // This is how a tool that requires a task refuses a client that has not listed it.
            let may_need_task =
                !asked && link.offers_tasks() && refusal.has_code(RpcError::METHOD_NOT_FOUND);
            if !(may_need_task
                && Box::pin(self.ensure_listed()).await.is_ok()
                && self.prepare(request, &link, false)?)
            {
                return Err(refusal);
            }
        }
    }

    /// Adds what the index says that the tool needs, and returns whether that asks for a task.
    fn prepare(&self, request: &mut Request, link: &Link, prefer_task: bool) -> Result<bool> {
        request.mirrored.clear();
        let Some(tool) = request.name.as_ref().and_then(|name| self.core.tools.get(name)) else {
            return Ok(false);
        };
        if !tool.mirrors.is_empty()
            && let Some(Value::Object(arguments)) = request.params.to_object()?.get("arguments")
        {
            for mirror in &tool.mirrors {
                if let Some(text) = mirror.text(arguments) {
                    request.mirrored.insert(&mirror.header, headers::encode(&text));
                }
            }
        }
        let asks = link.offers_tasks()
            && match tool.task_support {
                Some(TaskSupport::Required) => true,
                Some(TaskSupport::Optional) => prefer_task,
                _ => false,
            };
        if asks {
            request.step = Members::default().with("task", &JsonObject::new());
        }
        Ok(asks)
    }

    #[cfg(not(feature = "validate"))]
    pub fn check_output(&self, _: Option<&str>, result: CallToolResult) -> Result<CallToolResult> {
        Ok(result)
    }
}
