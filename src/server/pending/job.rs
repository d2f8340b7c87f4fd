//! One task: its state, and how each dialect describes it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::error::Result;
use crate::protocol::{InputRequest, RawJson, RpcError, Task, TaskStatus};
use crate::server::auth::{Identity, random_id};
use crate::server::message::revisions;
use crate::server::options::{ServerOptions, millis};
use crate::server::registry::Registry;
use crate::server::request::running::PendingInput;
use crate::util::later;
use crate::wire::json::raw;

pub struct Job {
    pub id: String,
    pub owner: Owner,
    pub session_id: u64,
    pub created: SystemTime,
    /// When a client learnt how the task ended. From then on it may be forgotten.
    collected: OnceLock<Instant>,
    options: Arc<ServerOptions>,
    started: Instant,
    /// The lifetime that the handler has set, if any.
    own_ttl: watch::Receiver<Option<Duration>>,
    state: watch::Sender<JobState>,
}

/// A task is known only to callers with the identity and the chosen registry that started it.
pub struct Owner {
    pub identity: Option<Identity>,
    pub registry: Option<Registry>,
}

impl PartialEq for Owner {
    fn eq(&self, other: &Self) -> bool {
        self.identity.as_ref().map(Identity::name) == other.identity.as_ref().map(Identity::name)
            && self.registry.as_ref().zip(other.registry.as_ref()).is_none_or(|(a, b)| a.is(b))
    }
}

#[derive(Default)]
pub struct JobState {
    updated: Option<SystemTime>,
    message: Option<String>,
    inputs: BTreeMap<String, OpenInput>,
    inputs_asked: u64,
    pub end: Option<End>,
}

struct OpenInput {
    input: PendingInput,
    /// Whether a `tasks/result` is putting it to its client.
    claimed: bool,
}

#[derive(Clone)]
pub enum End {
    Done(RawJson),
    Failed(RpcError),
    Cancelled,
}

/// The right to put one input request to a client. On drop, another waiter may take it.
pub struct Claim<'a> {
    job: &'a Job,
    pub key: String,
    pub request: InputRequest,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.job.state.send_if_modified(|state| {
            state.inputs.get_mut(&self.key).map(|open| open.claimed = false).is_some()
        });
    }
}

impl Job {
    pub fn new(
        owner: Owner,
        session_id: u64,
        options: Arc<ServerOptions>,
        own_ttl: watch::Receiver<Option<Duration>>,
    ) -> Result<Self> {
        let (collected, state) = Default::default();
        let (id, created, started) = (random_id()?, SystemTime::now(), Instant::now());
        Ok(Self { id, owner, session_id, created, collected, options, started, own_ttl, state })
    }

    pub async fn expired(&self) {
        let mut own_ttl = self.own_ttl.clone();
        loop {
            let ttl = own_ttl.borrow_and_update().unwrap_or_default().max(self.options.task_ttl);
            tokio::select! {
                () = sleep_until(later(self.started, ttl)) => return,
                Ok(()) = own_ttl.changed() => {}
            }
        }
    }

    /// Since when it may be forgotten to make room: since its end was read, or else since
    /// `task_ttl` passed, if it is over.
    pub fn spare_since(&self) -> Option<Instant> {
        let usual_end = later(self.started, self.options.task_ttl);
        let is_overdue = || usual_end <= Instant::now() && self.state.borrow().end.is_some();
        self.collected.get().copied().or_else(|| is_overdue().then_some(usual_end))
    }

    pub fn result_size(&self) -> usize {
        match &self.state.borrow().end {
            Some(End::Done(result)) => result.as_str().len(),
            _ => 0,
        }
    }

    pub fn changes(&self) -> watch::Receiver<JobState> {
        self.state.subscribe()
    }

    /// `false` if the task was over already.
    pub fn end(&self, end: End) -> bool {
        self.update(|state| {
            (state.end, state.message) = (Some(end), None);
            state.inputs.clear();
        })
    }

    /// Also gives up a result that nobody has read. `false` if the task was over already.
    pub fn cancel(&self) -> bool {
        let cancelled = self.end(End::Cancelled);
        self.collect();
        cancelled
    }

    pub fn collect(&self) {
        self.collected.get_or_init(Instant::now);
    }

    pub fn set_message(&self, message: String) {
        self.update(|state| state.message = Some(message));
    }

    pub fn ask(&self, input: PendingInput) {
        self.update(|state| {
            state.inputs_asked += 1;
            let open = OpenInput { input, claimed: false };
            state.inputs.insert(state.inputs_asked.to_string(), open);
        });
    }

    /// Takes the open input requests that no other waiter is putting to its client.
    pub fn claim_inputs(&self) -> Vec<Claim<'_>> {
        let mut claims = Vec::new();
        self.state.send_if_modified(|state| {
            for (key, open) in &mut state.inputs {
                if !open.input.answer.is_closed() && !std::mem::replace(&mut open.claimed, true) {
                    let (key, request) = (key.clone(), open.input.request.clone());
                    claims.push(Claim { job: self, key, request });
                }
            }
            false
        });
        claims
    }

    pub fn answer(&self, key: &str, outcome: Result<RawJson>) {
        if self.state.borrow().inputs.contains_key(key) {
            self.update(|state| {
                drop(state.inputs.remove(key).map(|open| open.input.answer.send(outcome)));
            });
        }
    }

    /// The value in `_meta` by which a 2025-11-25 message says that it belongs to this task.
    pub fn related(&self) -> String {
        json!({"taskId": self.id}).to_string()
    }

    /// The task on 2025-11-25, which gives the result and the input requests by `tasks/result`.
    pub fn describe_legacy(&self) -> Task {
        let state = self.state.borrow();
        let mut task = self.describe(&state, ["ttl", "pollInterval"]);
        match &state.end {
            Some(End::Done(result)) if raw::member(result.as_str(), "isError") == Some("true") => {
                task.status = TaskStatus::Failed;
            }
            Some(End::Failed(error)) => task.status_message = Some(error.message.clone()),
            _ => {}
        }
        task
    }

    /// The task on 2026-07-28, with its result, which then counts as collected.
    pub fn describe_modern(&self, server_info: &str) -> Task {
        let state = self.state.borrow();
        let mut task = self.describe(&state, ["ttlMs", "pollIntervalMs"]);
        match &state.end {
            Some(End::Done(result)) => {
                let result = revisions::to_modern(result.as_str(), server_info, &[]);
                task.result = raw::from_text(result.json).ok();
            }
            Some(End::Failed(error)) => task.error = Some(error.clone()),
            Some(End::Cancelled) => {}
            None => {
                let open = awaited(&state).map(|(key, input)| (key.clone(), input.request.clone()));
                task.input_requests =
                    Some(BTreeMap::from_iter(open)).filter(|open| !open.is_empty());
                return task;
            }
        }
        self.collect();
        task
    }

    fn describe(&self, state: &JobState, [ttl, poll]: [&str; 2]) -> Task {
        let status = match &state.end {
            None if awaited(state).next().is_none() => TaskStatus::Working,
            None => TaskStatus::InputRequired,
            Some(End::Done(_)) => TaskStatus::Completed,
            Some(End::Failed(_)) => TaskStatus::Failed,
            Some(End::Cancelled) => TaskStatus::Cancelled,
        };
        let mut task = Task {
            status_message: state.message.clone(),
            created_at: Some(iso_8601(self.created)),
            last_updated_at: Some(iso_8601(state.updated.unwrap_or(self.created))),
            ..Task::new(&self.id, status)
        };
        let lifetime = self.own_ttl.borrow().unwrap_or(self.options.task_ttl);
        task.extra.insert(ttl.into(), (lifetime < Duration::MAX).then(|| millis(lifetime)).into());
        task.extra.insert(poll.into(), millis(self.options.task_poll_interval).into());
        task
    }

    /// A task that is over never changes again.
    fn update(&self, change: impl FnOnce(&mut JobState)) -> bool {
        self.state.send_if_modified(|state| {
            let live = state.end.is_none();
            if live {
                change(state);
                state.updated = Some(SystemTime::now());
            }
            live
        })
    }
}

/// The input requests that the handler still waits on.
fn awaited(state: &JobState) -> impl Iterator<Item = (&String, &PendingInput)> {
    let all = state.inputs.iter().map(|(key, open)| (key, &open.input));
    all.filter(|(_, input)| !input.answer.is_closed())
}

/// Reorders an HTTP date, which has the same parts: `Sun, 06 Nov 1994 08:49:37 GMT`.
fn iso_8601(time: SystemTime) -> String {
    let date = httpdate::fmt_http_date(time);
    let part = |index| date.split(' ').nth(index).unwrap_or_default();
    let month = "JanFebMarAprMayJunJulAugSepOctNovDec".find(part(2)).unwrap_or_default() / 3 + 1;
    format!("{}-{month:02}-{}T{}Z", part(3), part(1), part(4))
}
