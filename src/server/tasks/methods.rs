//! The `tasks/*` methods.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::json;
use tokio::sync::oneshot;

use super::job::{End, Job};
use crate::protocol::{InputRequest, JsonObject, ListTasksResult, RawJson, RpcError};
use crate::server::caller::Caller;
use crate::server::incoming::{Request, internal_error, invalid_params};
use crate::server::link::{Link, Outcome, encode};
use crate::server::tool::{Question, Running};
use crate::server::tools::fit;

impl Link {
    pub fn start_task(&self, running: Running, caller: &Arc<Caller>) -> Outcome {
        let task = self.server.shared.tasks.start(running, self, caller.clone())?;
        if caller.is_modern() { self.stamped("task", task) } else { encode(json!({"task": task})) }
    }

    pub fn get_task(&self, mut request: Request, caller: &Caller) -> Outcome {
        self.result(caller, self.job(&mut request, caller)?.describe(caller))
    }

    pub fn update_task(&self, mut request: Request, caller: &Caller) -> Outcome {
        let job = self.job(&mut request, caller)?;
        for (key, answer) in request.take::<JsonObject>("inputResponses")? {
            job.answer(&key, Ok(answer));
        }
        self.empty_result(caller)
    }

    pub fn cancel_task(&self, mut request: Request, caller: &Caller) -> Outcome {
        let job = self.job(&mut request, caller)?;
        match job.cancel() {
            _ if caller.is_modern() => self.empty_result(caller),
            true => encode(job.describe(caller)),
            false => Err(invalid_params("the task is over, and cannot be cancelled")),
        }
    }

    /// Lists only what this session started, since a task's id is the right to it.
    pub fn list_tasks(&self, caller: &Caller) -> Outcome {
        let jobs = self.server.shared.tasks.started_by(&self.session);
        encode(ListTasksResult::new(Vec::from_iter(jobs.iter().map(|job| job.describe(caller)))))
    }

    /// Waits for the result, and meanwhile puts the task's questions to this client.
    pub async fn task_result(&self, mut request: Request, caller: &Caller) -> Outcome {
        let job = self.job(&mut request, caller)?;
        let mut changes = job.changes();
        let (mut asked, mut answers) = (HashSet::new(), FuturesUnordered::new());
        loop {
            let end = changes.borrow_and_update().end.clone();
            match end {
                Some(End::Done(mut result)) => {
                    result.meta.get_or_insert_default().extend(job.related());
                    return encode(fit(result, caller));
                }
                Some(End::Cancelled) => return Err(invalid_params("the task was cancelled")),
                None => {}
            }
            for (key, request) in job.questions() {
                if asked.insert(key.clone()) {
                    let (answer, answered) = oneshot::channel();
                    let request = relate(request, &job);
                    self.ask(Question { request, answer }).await;
                    answers.push(answered.map(|outcome| (key, outcome)));
                }
            }
            tokio::select! {
                _ = changes.changed() => {}
                // Waiting on would keep the session busy for as long as the task lives.
                () = self.outlet.closed() => return Err(internal_error("the client has gone")),
                // If this client goes, the question stays open for another.
                Some((key, outcome)) = answers.next() => {
                    if let Ok(outcome) = outcome {
                        job.answer(&key, outcome);
                    }
                }
            }
        }
    }

    fn job(&self, request: &mut Request, caller: &Caller) -> Result<Arc<Job>, RpcError> {
        if caller.is_modern() {
            caller.require_tasks()?;
        }
        let id: String = request.take("taskId")?;
        let job = self.server.shared.tasks.find(&id, &self.server.registry);
        job.ok_or_else(|| invalid_params("there is no such task, or it has expired"))
    }
}

fn relate(request: InputRequest, job: &Job) -> InputRequest {
    let params = request.params.as_ref().and_then(|params| params.parse().ok());
    let mut params: BTreeMap<String, RawJson> = params.unwrap_or_default();
    let meta = params.get("_meta").and_then(|meta| meta.parse().ok());
    let mut meta: JsonObject = meta.unwrap_or_default();
    meta.extend(job.related());
    params.insert("_meta".into(), json!(meta).into());
    InputRequest { params: RawJson::new(&params).ok(), ..request }
}
