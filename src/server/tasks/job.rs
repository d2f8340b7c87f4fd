//! One task: its handler, its state, and how each dialect describes it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use serde_json::{Value, json};
use tokio::sync::watch;

use crate::error::Result;
use crate::protocol::{CallToolResult, InputRequest, JsonObject, RawJson, Task, TaskStatus, keys};
use crate::server::caller::Caller;
use crate::server::link::Link;
use crate::server::options::millis;
use crate::server::random::random_id;
use crate::server::session::Session;
use crate::server::tool::{Event, Question, Report, Running, Step, settle};
use crate::server::tools::fit;
use crate::server::{Registry, ServerOptions};

pub struct Job {
    pub id: String,
    pub registry: Registry,
    pub session: Weak<Session>,
    pub created: SystemTime,
    options: Arc<ServerOptions>,
    state: watch::Sender<State>,
}

#[derive(Default)]
pub struct State {
    updated: Option<SystemTime>,
    message: Option<String>,
    questions: BTreeMap<String, Question>,
    pub end: Option<End>,
}

#[derive(Clone)]
pub enum End {
    Done(CallToolResult),
    Cancelled,
}

impl Job {
    pub fn new(link: &Link) -> Result<Self> {
        Ok(Self {
            id: random_id()?,
            registry: link.server.registry.clone(),
            session: Arc::downgrade(&link.session),
            created: SystemTime::now(),
            options: link.server.options.clone(),
            state: watch::Sender::default(),
        })
    }

    /// Runs the handler until it is done or the task is cancelled.
    pub async fn run(&self, mut running: Running, caller: &Caller) {
        let mut changes = self.changes();
        for serial in 1u64.. {
            let step = tokio::select! {
                step = running.next() => step,
                _ = changes.wait_for(|state| state.end.is_some()) => return,
            };
            match step {
                Step::Event(Event::Report(report)) => self.report(report, caller),
                Step::Event(Event::Question(question)) => {
                    self.update(|state| drop(state.questions.insert(serial.to_string(), question)));
                }
                Step::Event(Event::BecomeTask(_)) => {}
                Step::Done(outcome) => {
                    self.end(End::Done(settle(outcome)));
                    return;
                }
            }
        }
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    pub fn is_over(&self) -> bool {
        self.state.borrow().end.is_some()
    }

    /// `false` if the task was over already.
    pub fn cancel(&self) -> bool {
        self.end(End::Cancelled)
    }

    /// The questions that the handler still waits on.
    pub fn questions(&self) -> BTreeMap<String, InputRequest> {
        let state = self.state.borrow();
        let open = state.questions.iter().filter(|(_, question)| !question.answer.is_closed());
        open.map(|(key, question)| (key.clone(), question.request.clone())).collect()
    }

    pub fn answer(&self, key: &str, outcome: Result<Value>) {
        if self.state.borrow().questions.contains_key(key) {
            self.update(|state| {
                drop(state.questions.remove(key).map(|it| it.answer.send(outcome)))
            });
        }
    }

    /// The `_meta` by which a 2025-11-25 message says that it belongs to this task.
    pub fn related(&self) -> JsonObject {
        JsonObject::from_iter([(keys::RELATED_TASK.to_owned(), json!({"taskId": self.id}))])
    }

    pub fn describe(&self, caller: &Caller) -> Task {
        let (modern, questions) = (caller.is_modern(), self.questions());
        let state = self.state.borrow();
        let status = match &state.end {
            None if questions.is_empty() => TaskStatus::Working,
            None => TaskStatus::InputRequired,
            Some(End::Done(result)) if result.is_error() && !modern => TaskStatus::Failed,
            Some(End::Done(_)) => TaskStatus::Completed,
            Some(End::Cancelled) => TaskStatus::Cancelled,
        };
        let mut task = Task {
            status_message: state.message.clone(),
            created_at: Some(iso_8601(self.created)),
            last_updated_at: Some(iso_8601(state.updated.unwrap_or(self.created))),
            ..Task::new(&self.id, status)
        };
        let (ttl, poll) =
            if modern { ("ttlMs", "pollIntervalMs") } else { ("ttl", "pollInterval") };
        task.extra.insert(ttl.into(), millis(self.options.task_ttl).into());
        task.extra.insert(poll.into(), millis(self.options.task_poll_interval).into());
        match &state.end {
            Some(End::Done(result)) if modern => {
                task.result = RawJson::new(&fit(result.clone(), caller)).ok();
            }
            None if modern && !questions.is_empty() => task.input_requests = Some(questions),
            _ => {}
        }
        task
    }

    fn report(&self, report: Report, caller: &Caller) {
        if let Report::Progress { message: Some(message), .. } = &report {
            self.update(|state| state.message = Some(message.clone()));
        }
        // Only 2025-11-25 has notifications from a task. They must not make it wait for the
        // client that started it, since another may be the one to finish it.
        if let Some(session) = self.session.upgrade().filter(|_| !caller.is_modern())
            && let Some(notification) = caller.notification(report, Some(self.related()))
        {
            session.offer(notification);
        }
    }

    fn end(&self, end: End) -> bool {
        self.update(|state| (state.end, state.message) = (Some(end), None))
    }

    /// A task that is over never changes again.
    fn update(&self, change: impl FnOnce(&mut State)) -> bool {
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

/// Reorders an HTTP date, which has the same parts: `Sun, 06 Nov 1994 08:49:37 GMT`.
fn iso_8601(time: SystemTime) -> String {
    let date = httpdate::fmt_http_date(time);
    let part = |index| date.split(' ').nth(index).unwrap_or_default();
    let month = "JanFebMarAprMayJunJulAugSepOctNovDec".find(part(2)).unwrap_or_default() / 3 + 1;
    format!("{}-{month:02}-{}T{}Z", part(3), part(1), part(4))
}
