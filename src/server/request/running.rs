//! Runs a handler, and queues what it says meanwhile for whoever is running it.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Mutex;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Notify, oneshot};

use super::Request;
use crate::error::Result;
use crate::protocol::{InputRequest, Notification, Progress, RawJson, RpcError};
use crate::server::error::panicked;
use crate::util::lock;

pub enum Step<T> {
    Event(Event),
    Done(Result<T, RpcError>),
}

/// A handler in progress, as a series of steps. Whoever takes the steps decides what they mean on
/// the wire, so one handler serves both eras, tasks and direct calls. It runs only while its next
/// step is awaited, and ends when dropped.
pub struct Running<T = RawJson> {
    request: Request,
    handler: BoxFuture<'static, Result<T, RpcError>>,
    outcome: Option<Result<T, RpcError>>,
}

impl<T: 'static> Running<T> {
    pub fn new(
        request: Request,
        handler: impl Future<Output = Result<T, RpcError>> + Send + 'static,
    ) -> Self {
        let handler = AssertUnwindSafe(handler).catch_unwind();
        let handler = handler.map(|caught| caught.unwrap_or_else(panicked)).boxed();
        Self { request, handler, outcome: None }
    }

    /// The request that the handler was given.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Every event comes before `Done`, which is the last step. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Step<T> {
        let events = self.request.events();
        loop {
            if let Some(event) = events.pop_if(|_| true) {
                return Step::Event(event);
            }
            if let Some(outcome) = self.outcome.take() {
                return Step::Done(outcome);
            }
            tokio::select! {
                biased;
                outcome = &mut self.handler => {
                    self.outcome = Some(outcome);
                    events.close();
                }
                () = events.pushed() => {}
            }
        }
    }
}

/// This runs before the handler is dropped, so its destructors see the request as cancelled.
impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        let events = self.request.events();
        events.close();
        // Dropping a queued input request fails it for the task that asked.
        while events.pop_if(|_| true).is_some() {}
    }
}

/// How many events a handler that waits may be ahead.
const WAITING_LIMIT: usize = 32;
/// Past this many events, a progress report that does not wait replaces the one before it.
const COALESCING_LIMIT: usize = 1024;
/// Past this many events, a log message that does not wait is dropped.
const DROPPING_LIMIT: usize = 8192;

pub enum Event {
    Report(Report),
    Input(PendingInput),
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

pub struct PendingInput {
    pub request: InputRequest,
    /// The key that the handler chose for it in an input round.
    pub name: Option<String>,
    pub answer: oneshot::Sender<Result<RawJson>>,
}

/// Unlike a channel it allocates nothing until it is used, and can replace a queued report.
#[derive(Default)]
pub struct Events {
    state: Mutex<EventQueue>,
    pushed: Notify,
    /// Signals that the queue has become empty, or was closed.
    drained: Notify,
}

#[derive(Default)]
struct EventQueue {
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

    async fn wait_until(&self, condition: impl Fn(&EventQueue) -> bool) {
        loop {
            let drained = self.drained.notified();
            if condition(&lock(&self.state)) {
                return;
            }
            drained.await;
        }
    }
}
