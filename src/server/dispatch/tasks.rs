//! The `tasks/*` methods.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream, FuturesUnordered};
use serde_json::json;

use super::link::{Link, Outcome};
use crate::protocol::{ListTasksResult, Notification, RawJson, RpcError, Task, keys, method};
use crate::server::error::{internal_error, invalid_params};
use crate::server::message::revisions;
use crate::server::pending::job::{Claim, End, Job};
use crate::server::pending::rounds::Answers;
use crate::server::request::Request;
use crate::server::request::caller::Caller;
use crate::server::request::running::Running;
use crate::wire::json::raw;

/// Answers a call with the task that it goes on as.
pub fn start(link: &Link, request: &Request, running: Running) -> Outcome {
    let options = &link.core.options;
    let own_ttl = running.request().task_ttl().subscribe();
    let job = Job::new(link.owner(), link.session.id(), options.clone(), own_ttl)
        .map_err(internal_error)?;
    let mut task = describe(link, request, &job);
    link.core.shared.tasks.start(Arc::new(job), running, options, &link.lifetime)?;
    if request.caller().is_modern() {
        task.extra.insert("resultType".into(), "task".into());
        link.result(request, &task)
    } else {
        link.result(request, &json!({"task": task}))
    }
}

pub fn get(link: &Link, request: &Request) -> Outcome {
    link.result(request, &describe(link, request, &*find(link, request)?))
}

pub fn update(link: &Link, request: &Request) -> Outcome {
    let job = find(link, request)?;
    for (key, answer) in request.param::<Answers>("inputResponses")? {
        job.answer(&key, Ok(answer));
    }
    link.empty_result(request)
}

pub fn cancel(link: &Link, request: &Request) -> Outcome {
    let job = find(link, request)?;
    match job.cancel() {
        _ if request.caller().is_modern() => link.empty_result(request),
        true => link.result(request, &job.describe_legacy()),
        false => Err(invalid_params("the task is over, and cannot be cancelled")),
    }
}

/// Lists only what this session started, since a task's id is the right to it.
pub fn list(link: &Link, request: &Request) -> Outcome {
    let jobs = link.core.shared.tasks.started_by(link.session.id());
    let tasks = Vec::from_iter(jobs.iter().map(|job| job.describe_legacy()));
    link.result(request, &ListTasksResult::new(tasks))
}

/// Waits for the result, and meanwhile puts the task's input requests to this client.
pub async fn result(link: &Link, request: &Request) -> Outcome {
    let job = find(link, request)?;
    let (mut changes, mut asking) = (job.changes(), FuturesUnordered::new());
    let end = loop {
        if let Some(end) = changes.borrow_and_update().end.clone() {
            break end;
        }
        asking.extend(job.claim_inputs().into_iter().map(|claim| ask(link, &job, claim)));
        tokio::select! {
            _ = changes.changed() => {}
            // The task's input requests stay open for another client.
            () = link.outlet.closed() => return Err(internal_error("the client has gone")),
            Some(answered) = asking.next() => answered?,
        }
    };
    job.collect();
    match end {
        End::Done(result) => {
            let result = raw::with_meta(result.as_str(), keys::RELATED_TASK, &job.related());
            revisions::to_legacy(&result, method::CALL_TOOL, request.caller().protocol_version())
                .ok_or_else(|| internal_error("a task has no input rounds"))
        }
        End::Failed(error) => Err(error),
        End::Cancelled => Err(invalid_params("the task was cancelled")),
    }
}

/// A task's states for `subscriptions/listen`, if the caller has such a task. Changes that come
/// faster than they are taken count as one.
pub fn changes(
    link: &Link,
    caller: &Caller,
    id: &str,
) -> Result<Option<BoxStream<'static, Notification>>, RpcError> {
    caller.require_tasks()?;
    let shared = link.core.shared.clone();
    let Some(job) = shared.tasks.find(id, &link.owner()) else { return Ok(None) };
    let mut changes = job.changes();
    // A task that is over will not change again, and the listener may not know.
    if changes.borrow().end.is_some() {
        changes.mark_changed();
    }
    let changed = stream::unfold(changes, |mut changes| async {
        changes.changed().await.ok().map(|()| ((), changes))
    });
    let states = changed.map(move |()| {
        let task = raw::encode(&job.describe_modern(&shared.encoded_info));
        Notification::new(method::TASK_CHANGED, task.ok())
    });
    Ok(Some(states.boxed()))
}

async fn ask(link: &Link, job: &Job, claim: Claim<'_>) -> Result<(), RpcError> {
    let mut input = claim.request.clone();
    let params = input.params.as_ref().map_or("{}", RawJson::as_str);
    let params = raw::with_meta(params, keys::RELATED_TASK, &job.related());
    input.params = Some(raw::from_text(params)?);
    let answer = link.session.inputs.ask(&link.outlet, &input).await;
    job.answer(&claim.key, answer.ok_or_else(|| internal_error("the client has gone"))?);
    Ok(())
}

fn describe(link: &Link, request: &Request, job: &Job) -> Task {
    if request.caller().is_modern() {
        job.describe_modern(&link.core.shared.encoded_info)
    } else {
        job.describe_legacy()
    }
}

fn find(link: &Link, request: &Request) -> Result<Arc<Job>, RpcError> {
    if request.caller().is_modern() {
        request.caller().require_tasks()?;
    }
    let job = link.core.shared.tasks.find(&request.param::<String>("taskId")?, &link.owner());
    job.ok_or_else(|| invalid_params("there is no such task, or it has expired"))
}
