//! Follows a task to its end.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::scope::Scope;
use crate::connection::Request;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{CallToolResult, Task, TaskStatus, method};
use crate::util::{OnDrop, backoff, lock};
use crate::wire::{self, Response};

/// For a server that names no interval.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);
const BLOCKED: Duration = Duration::from_secs(15);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

type Keys = tokio::sync::Mutex<HashSet<String>>;

/// The keys of a task's input requests that have been answered. Whoever is asking holds the lock.
pub(super) type AnsweredKeys = Arc<Keys>;

/// Shares those keys among all who wait for the same task, so that each question is put once.
#[derive(Default)]
pub(super) struct Answered(Mutex<HashMap<String, Weak<Keys>>>);

impl Answered {
    pub fn of(&self, task: &str) -> AnsweredKeys {
        let mut tasks = lock(&self.0);
        tasks.get(task).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Sweeping only when the map would grow keeps the cost per task constant.
            if tasks.len() == tasks.capacity() {
                tasks.retain(|_, keys| keys.strong_count() > 0);
                let alive = tasks.len();
                tasks.reserve(alive);
            }
            let keys = AnsweredKeys::default();
            tasks.insert(task.to_owned(), Arc::downgrade(&keys));
            keys
        })
    }
}

impl Scope {
    /// Waits for the task that this call has become, and cancels it if the call ends first.
    pub async fn own_task(&self, task: Task) -> Result<CallToolResult> {
        let id = &task.task_id;
        let cancel = OnDrop::new(|| {
            self.connection()
                .send_later(Request::about(method::CANCEL_TASK, id), self.caller.clone());
        });
        if task.status == TaskStatus::Working {
            rest(&task, POLL_INTERVAL).await;
        }
        let task = self.poll_task(id, POLL_INTERVAL).await?;
        let was_over = task.status.is_terminal();
        let outcome = self.collect(task).await;
        if was_over || outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Rpc) {
            cancel.disarm();
        }
        outcome
    }

    pub async fn task_outcome(&self, id: &str, fallback: Duration) -> Result<CallToolResult> {
        self.collect(self.poll_task(id, fallback).await?).await
    }

    pub async fn task_end(&self, id: &str, fallback: Duration) -> Result<Task> {
        let mut task = self.poll_task(id, fallback).await?;
        while !task.status.is_terminal() {
            // An error of the tool's shows in the task's state.
            let _ = self.persist(&Request::about(method::TASK_RESULT, id)).await;
            task = self.poll_task(id, fallback).await?;
            if !task.status.is_terminal() {
                rest(&task, fallback).await;
            }
        }
        Ok(task)
    }

    /// Polls until the task is over, or needs input that only a `tasks/result` will bring.
    async fn poll_task(&self, id: &str, fallback: Duration) -> Result<Task> {
        self.link().await?.require(method::GET_TASK)?;
        let answered = self.core.answered.of(id);
        let request = Request::about(method::GET_TASK, id);
        loop {
            let mut task: Task = self.persist(&request).await?.result()?;
            // Healing may have changed the dialect.
            let blocked = task.status == TaskStatus::InputRequired
                && self.connection().last_link().is_some_and(|link| link.has(method::TASK_RESULT));
            if task.status.is_terminal() || blocked {
                return Ok(task);
            }
            if let Some(mut questions) = task.input_requests.take() {
                let mut answered = answered.lock().await;
                questions.retain(|key, _| !answered.contains(key));
                if !questions.is_empty() {
                    let keys: Vec<String> = questions.keys().cloned().collect();
                    let answers = tokio::select! {
                        biased;
                        answers = self.answer_all(questions) => answers?,
                        withdrawn = self.withdrawal(&task, &keys, fallback) => {
                            withdrawn?;
                            continue;
                        }
                    };
                    let update = Request::about(method::UPDATE_TASK, id);
                    self.persist(&update.with("inputResponses", &answers)).await?;
                    answered.extend(keys);
                }
            }
            rest(&task, fallback).await;
        }
    }

    /// Polls while the user is being asked, and finishes once the task wants none of the answers.
    async fn withdrawal(&self, task: &Task, keys: &[String], fallback: Duration) -> Result<()> {
        let request = Request::about(method::GET_TASK, &task.task_id);
        let mut task = task.clone();
        loop {
            rest(&task, fallback).await;
            task = self.persist(&request).await?.result()?;
            let open = task.input_requests.as_ref().filter(|_| !task.status.is_terminal());
            if !open.is_some_and(|open| keys.iter().any(|key| open.contains_key(key))) {
                return Ok(());
            }
        }
    }

    /// The result of a task that [`poll_task`](Self::poll_task) has returned.
    async fn collect(&self, task: Task) -> Result<CallToolResult> {
        let words = excerpt(task.status_message.as_deref().unwrap_or("it gave no reason"));
        let failed = |kind, how| Err(Error::new(kind, format!("the task {how}: {words}")));
        match task {
            Task { status: TaskStatus::Cancelled, .. } => {
                failed(ErrorKind::Cancelled, "was cancelled")
            }
            Task { error: Some(error), .. } => Err(Error::from(error)),
            Task { result: Some(result), .. } => wire::decode(result.as_str().as_bytes()),
            Task { task_id, .. } if self.link().await?.has(method::TASK_RESULT) => {
                self.persist(&Request::about(method::TASK_RESULT, &task_id)).await?.result()
            }
            _ => failed(ErrorKind::InvalidResponse, "ended without a result"),
        }
    }

    /// Sends a request, and keeps at it through an outage no longer than the request timeout.
    async fn persist(&self, request: &Request) -> Result<Response> {
        let (mut first_failure, mut failures) = (None, 1);
        loop {
            let began = Instant::now();
            let error = match self.send(request).await {
                Err(error) if self.connection().may_recover(&error) => error,
                outcome => return outcome,
            };
            // A proxy cuts a `tasks/result` that has blocked for long. That is no outage.
            if request.method == method::TASK_RESULT
                && error.may_have_run()
                && began.elapsed() > BLOCKED
            {
                (first_failure, failures) = (None, 1);
            }
            failures += 1;
            let wait = backoff(failures).max(error.retry_after().unwrap_or_default());
            let outage = first_failure.get_or_insert_with(Instant::now).elapsed();
            if outage.saturating_add(wait) > self.connection().settings.request_timeout {
                return Err(error);
            }
            sleep(wait).await;
        }
    }
}

async fn rest(task: &Task, fallback: Duration) {
    sleep(task.poll_interval().unwrap_or(fallback).max(SHORTEST_INTERVAL)).await;
}
