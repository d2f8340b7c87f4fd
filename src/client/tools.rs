//! Calling tools.

use serde::Serialize;

use super::call::Call;
use super::client::Client;
use super::requests::with_arguments;
use super::steps::Plan;
use super::steps::tool::read_result;
use super::tasks::TaskHandle;
use crate::connection::Request;
use crate::error::Result;
use crate::protocol::{CallToolResult, RawJson, method};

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
        self.tool_call(with_arguments(method::CALL_TOOL, name.as_ref(), &arguments))
    }

    /// The part that need not be compiled for each type of arguments.
    fn tool_call(&self, request: Result<Request>) -> Call<CallToolResult> {
        self.request_call(request, Plan::ToolResult, |scope, response| {
            read_result(scope, scope.call.options.name.as_deref(), &response)
        })
    }

    /// Like [`call_tool`](Self::call_tool), but gives the result as the server wrote it.
    /// It is not checked against the tool's `outputSchema`.
    pub fn call_tool_raw(&self, name: impl AsRef<str>, arguments: impl Serialize) -> Call<RawJson> {
        let request = with_arguments(method::CALL_TOOL, name.as_ref(), &arguments);
        self.request_call(request, Plan::ToolResult, |_, response| response.result())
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
        self.request_call(request, Plan::ToolTask, |scope, it| TaskHandle::new(client, scope, it))
    }
}
