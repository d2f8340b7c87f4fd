//! What a handler says while it runs, queued for whoever is running it.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::sync::{Notify, oneshot};

use crate::error::Result;
use crate::protocol::{InputRequest, Notification, Progress, RawJson};
use crate::util::lock;

/// How many events a handler that waits may be ahead.
const WAITING_LIMIT: usize = 32;
/// Past this many events, a progress report that does not wait replaces the one before it.
const COALESCING_LIMIT: usize = 1024;
/// Past this many events, a log message that does not wait is dropped.
const DROPPING_LIMIT: usize = 8192;

pub enum Event {
    Report(Report),
    Question(Question),
    /// The handler waits until this is dropped.
    BecomeTask(oneshot::Sender<()>),
}

pub enum Report {
    /// Its token is filled in when it is sent.
    Progress(Progress),
    /// A log message that the client wants, or any other notification.
    Notice(Notification),
    Status(String),
}

pub struct Question {
    pub request: InputRequest,
    /// The key that the handler chose for it in an input round.
    pub name: Option<String>,
    pub answer: oneshot::Sender<Result<RawJson>>,
}

/// Unlike a channel it allocates nothing until it is used, and can replace a queued report.
#[derive(Default)]
pub struct Events {
    state: Mutex<State>,
    pushed: Notify,
    /// Signals that the queue has become empty, or was closed.
    drained: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Event>,
    closed: bool,
}

impl Events {
    /// Waits while the queue is long. Once it is closed, the event is dropped.
    pub async fn send(&self, event: Event) {
        // A handler that only reports would otherwise never let other tasks run.
        tokio::task::consume_budget().await;
        self.wait_until(|state| state.closed || state.queue.len() < WAITING_LIMIT).await;
        self.push(|queue| queue.push_back(event));
    }

    /// Never waits. The latest progress and status always stay in the queue.
    pub fn offer(&self, report: Report) {
        self.push(|queue| {
            if matches!(report, Report::Notice(_)) {
                if queue.len() >= DROPPING_LIMIT {
                    return tracing::debug!("dropped a log message for a client that is behind");
                }
            } else if queue.len() >= COALESCING_LIMIT {
                let kind = std::mem::discriminant(&report);
                let same_kind = |event: &Event| match event {
                    Event::Report(queued) => std::mem::discriminant(queued) == kind,
                    _ => false,
                };
                queue.iter().rposition(same_kind).and_then(|previous| queue.remove(previous));
            }
            queue.push_back(Event::Report(report));
        });
    }

    /// Takes the first event, if there is one and it is `wanted`.
    pub fn pop_if(&self, wanted: impl FnOnce(&Event) -> bool) -> Option<Event> {
        let mut state = lock(&self.state);
        state.queue.front().filter(|event| wanted(event))?;
        if state.queue.len() == 1 {
            self.drained.notify_waiters();
        }
        state.queue.pop_front()
    }

    pub async fn pushed(&self) {
        self.pushed.notified().await;
    }

    /// Takes no more events. Those that are queued stay.
    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.drained.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).closed
    }

    pub async fn closed(&self) {
        self.wait_until(|state| state.closed).await;
    }

    fn push(&self, add: impl FnOnce(&mut VecDeque<Event>)) {
        let mut state = lock(&self.state);
        if !state.closed {
            add(&mut state.queue);
            self.pushed.notify_one();
        }
    }

    async fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        loop {
            let drained = self.drained.notified();
            if condition(&lock(&self.state)) {
                return;
            }
            drained.await;
        }
    }
}
