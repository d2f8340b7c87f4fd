//! A tool call: mirrored headers, asking for a task, and waiting for it.

use futures::FutureExt;
use serde_json::Value;

use super::{listing, rounds, task};
use crate::client::scope::Scope;
use crate::connection::{Expects, Link, Request};
use crate::error::Result;
use crate::protocol::{CallToolResult, JsonObject, RpcError, Task, TaskSupport};
use crate::wire::{Members, Response, headers};

pub(super) async fn call_to_result(scope: &Scope, mut request: Request) -> Result<Response> {
    let prefer_task = scope.call.relay().is_some_and(|relay| relay.prefers_task());
    let response = match start(scope, &mut request, prefer_task).await? {
        (_, Some(created)) => task::wait_or_cancel(scope, created).boxed().await?,
        (response, None) => response,
    };
    Ok(response.without_secrets_in_failure())
}

pub(super) async fn call_as_task(scope: &Scope, mut request: Request) -> Result<Response> {
    Ok(start(scope, &mut request, true).await?.0.without_secrets_in_failure())
}

/// Returns the response, and the task that it names, if any.
async fn start(
    scope: &Scope,
    request: &mut Request,
    prefer_task: bool,
) -> Result<(Response, Option<Box<Task>>)> {
    let link = scope.link().await?;
    let needs_index = link.offers_tasks() && (link.server.is_some() || prefer_task);
    let validates = scope.connection().settings().validate_output;
    if (needs_index || validates) && !scope.core.tools.is_current() {
        match listing::refresh_index(scope, false).boxed().await {
            // A server that will not list may still call.
            Err(error) if validates || error.is_retryable() => return Err(error),
            _ => {}
        }
    }
    let mut relisted = false;
    loop {
        let asked_for_task = prepare(scope, request, &link, prefer_task)?;
        let error = match rounds::send_with_input(scope, request).await {
            Ok((response, kind)) => {
                let task = link.era.created_task(&response, kind, asked_for_task)?;
                return Ok((response, task.map(Box::new)));
            }
            Err(error) if relisted => return Err(error),
            Err(error) => error,
        };
        relisted = true;
        if error.has_code(RpcError::HEADER_MISMATCH) && !error.may_have_run() {
            listing::refresh_index(scope, true).boxed().await?;
            continue;
        }
        // This is how a tool that requires a task refuses a client that has not listed it.
        let may_need_task =
            !asked_for_task && link.offers_tasks() && error.has_code(RpcError::METHOD_NOT_FOUND);
        if !(may_need_task
            && listing::refresh_index(scope, false).boxed().await.is_ok()
            && prepare(scope, request, &link, false)?)
        {
            return Err(error);
        }
    }
}

/// Adds what the index says that the tool needs, and returns whether that asks for a task.
fn prepare(scope: &Scope, request: &mut Request, link: &Link, prefer_task: bool) -> Result<bool> {
    request.mirrored = None;
    if link.makes_tasks() {
        request.expects = Expects::ResponseOrTask;
    }
    let Some(tool) = request.name.as_ref().and_then(|name| scope.core.tools.get(name)) else {
        return Ok(false);
    };
    request.effect = tool.effect;
    if !tool.mirrors.is_empty()
        && let Some(Value::Object(arguments)) = request.params.to_object()?.get("arguments")
    {
        let mirrored = request.mirrored.get_or_insert_default();
        for mirror in &tool.mirrors {
            if let Some(text) = mirror.text(arguments) {
                mirrored.insert(&mirror.header, headers::encode(&text));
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
        request.extra_params = Members::default().with("task", &JsonObject::new());
        request.expects = Expects::ResponseOrTask;
    }
    Ok(asks)
}

/// Decodes a tool's result, and checks it against the tool's `outputSchema` if that is wanted.
#[cfg_attr(not(feature = "validate"), expect(unused_variables))]
pub(in crate::client) fn read_result(
    scope: &Scope,
    tool: Option<&str>,
    response: &Response,
) -> Result<CallToolResult> {
    let result = response.lenient()?;
    #[cfg(feature = "validate")]
    if scope.connection().settings().validate_output
        && let Some(schema) = tool.and_then(|name| scope.core.tools.get(name)?.output.clone())
    {
        return schema.check(result);
    }
    Ok(result)
}
