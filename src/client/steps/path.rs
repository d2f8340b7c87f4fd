//! The one path of every request that the caller makes.

use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use http::header::AUTHORIZATION;

use super::watch::WatchSlot;
use super::{cached, intercepted, listing, rounds, subscribe, task, tool, watch};
use crate::client::scope::Scope;
use crate::connection::{Request, Tap};
use crate::error::Result;
use crate::protocol::method;
use crate::wire::Response;

/// What a method needs beside being sent.
#[derive(Clone)]
pub(in crate::client) enum Plan {
    /// Input rounds only. A task is returned as it came.
    Rounds,
    /// Input rounds, up to a result that is not a task.
    RoundsNoTask,
    /// The same, through the cache.
    Cached {
        fresh: bool,
    },
    /// A tool call, up to its result.
    ToolResult,
    /// A tool call, as a task where the server allows it.
    ToolTask,
    TaskState,
    /// Polling, at this interval unless the server names one.
    TaskEnd(Duration),
    TaskResult,
    Ping,
    Discover,
    /// A log level or a subscription, which is restored in each new session.
    SessionSetting,
    Listen(Tap),
    Watch(WatchSlot),
}

/// Takes a request through the interceptors, and then through the steps of its plan.
pub(in crate::client) fn perform(
    scope: &Scope,
    request: Request,
    plan: Plan,
) -> BoxFuture<'_, Result<Response>> {
    if scope.core.interceptors.is_empty() {
        return run_as_its_user(scope, request, plan);
    }
    let rest = move |scope: Scope, request: Request| {
        let (plan, lists_tools) = (plan.clone(), request.method == method::LIST_TOOLS);
        async move {
            let response = run_as_its_user(&scope, request, plan).await?;
            // Calls depend on the tools as they are, not as an interceptor shows them.
            if lists_tools {
                listing::index_page(&scope, &response);
            }
            Ok(response)
        }
        .boxed()
    };
    intercepted::run(scope, request, rest).boxed()
}

fn run_as_its_user(scope: &Scope, request: Request, plan: Plan) -> BoxFuture<'_, Result<Response>> {
    if !scope.call.options.headers.contains_key(AUTHORIZATION) {
        return run_plan(scope, request, plan);
    }
    async { run_plan(&scope.for_its_user().await?, request, plan).await }.boxed()
}

/// Each of these ends in `Connection::send`. Boxing keeps their code from being compiled again for
/// each caller.
fn run_plan(scope: &Scope, request: Request, plan: Plan) -> BoxFuture<'_, Result<Response>> {
    match plan {
        Plan::ToolResult => tool::call_to_result(scope, request).boxed(),
        Plan::ToolTask => tool::call_as_task(scope, request).boxed(),
        Plan::Rounds => rounds::as_is(scope, request).boxed(),
        Plan::RoundsNoTask => rounds::complete(scope, request).boxed(),
        Plan::Cached { fresh } => cached::send(scope, request, fresh).boxed(),
        Plan::TaskState => task::state(scope, request).boxed(),
        Plan::TaskEnd(interval) => task::poll_to_end(scope, request, interval).boxed(),
        Plan::TaskResult => task::result(scope, request).boxed(),
        Plan::Ping => ping(scope, request).boxed(),
        Plan::Discover => discover(scope, request).boxed(),
        Plan::SessionSetting => subscribe::set(scope, request).boxed(),
        Plan::Listen(tap) => subscribe::listen(scope, request, tap).boxed(),
        Plan::Watch(slot) => watch::begin(scope, request, slot).boxed(),
    }
}

async fn ping(scope: &Scope, request: Request) -> Result<Response> {
    let method = scope.link().await?.era.ping().method;
    scope.send(&Request { method, ..request }).await
}

async fn discover(scope: &Scope, request: Request) -> Result<Response> {
    scope.connection().send_unlinked(&request, &scope.call).await
}
