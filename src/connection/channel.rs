//! A transport with its state: what every request of a connection shares.

use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use futures::future::{BoxFuture, FutureExt};
use scopeguard::{ScopeGuard, guard};
use tokio_util::sync::CancellationToken;

use super::call::CallState;
use super::cleanup::{CLOSE_GRACE, CleanupTasks};
use super::link::Link;
use super::observer::Observer;
use super::settings::Settings;
use super::state::{ConnectionState, Start};
use super::subscriptions::Subscriptions;
use super::time::{Limit, Pauses, Questions, Timer};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Instant, timeout};
use crate::transport::{Inbox, Outgoing, Receiver, Response, Transport};
use crate::util::lock;

pub(super) struct Channel {
    /// Not a `Box`, which is a `Transport` itself and would box each future again.
    pub transport: Arc<dyn Transport>,
    pub settings: Settings,
    pub observer: Option<Box<Observer>>,
    pub subscriptions: Subscriptions,
    pub cleanup: CleanupTasks,
    pub closing: CancellationToken,
    /// Those that hold up every request.
    pub pauses: Pauses,
    pub questions: Questions,
    /// Counts the signs that the server is working: responses, progress and input requests.
    pub signs_of_life: AtomicU64,
    receiver: Weak<dyn Receiver>,
    state: Mutex<ConnectionState>,
    /// Held while the transport starts.
    starting: tokio::sync::Mutex<()>,
    /// Shared by all connections of a client, so that ids order its calls and events.
    pub next_id: Arc<AtomicI64>,
    /// How many attended calls wait for the connection, and so allow it a login.
    waiting: AtomicUsize,
}

impl Channel {
    pub fn new(
        transport: Box<dyn Transport>,
        settings: Settings,
        observer: Option<Box<Observer>>,
        receiver: Weak<dyn Receiver>,
        next_id: Arc<AtomicI64>,
    ) -> Self {
        Self {
            transport: transport.into(),
            settings,
            observer,
            subscriptions: Subscriptions::default(),
            cleanup: CleanupTasks::default(),
            closing: CancellationToken::new(),
            pauses: Pauses::default(),
            questions: Questions::default(),
            signs_of_life: AtomicU64::new(0),
            receiver,
            state: Mutex::new(ConnectionState::new()),
            starting: tokio::sync::Mutex::default(),
            next_id,
            waiting: AtomicUsize::new(0),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, ConnectionState> {
        lock(&self.state)
    }

    pub fn new_id(&self) -> i64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    pub fn inbox(&self, generation: u64) -> Inbox {
        let (receiver, max_message_size) = (self.receiver.clone(), self.settings.max_message_size);
        Inbox { receiver, generation, pending: None, max_message_size }
    }

    /// Counts a caller as waiting for the connection, until the result is dropped.
    pub fn attend(&self, is_attended: bool) -> impl Send + use<'_> {
        self.waiting.fetch_add(is_attended.into(), Relaxed);
        guard((), move |()| _ = self.waiting.fetch_sub(is_attended.into(), Relaxed))
    }

    pub fn is_attended(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    /// Starts the transport unless it is running, and returns which start of it this is.
    pub async fn start(&self, call: &CallState) -> Result<u64> {
        let _waiting = self.attend(call.is_attended());
        let _only_one = self.starting.lock().await;
        let start = self.state().start_wanted()?;
        let generation = match start {
            Start::Running(generation) => return Ok(generation),
            Start::New(generation) => generation,
        };
        let unfinished = guard((), |()| {
            self.state().lost(generation, Error::lost_while_connecting(), Instant::now());
        });
        self.cleanup.remember_runtime();
        let starting = self.transport.start(self.inbox(generation));
        self.bounded(call, self.settings.request_timeout(), starting).await?;
        ScopeGuard::into_inner(unfinished);
        Ok(generation)
    }

    /// Tells the transport which version was settled, and notes what it keeps for the link.
    pub async fn establish(&self, link: &mut Link, call: &CallState) -> Result<()> {
        self.state().version = link.version.clone();
        let limit = self.settings.request_timeout();
        self.bounded(call, limit, self.transport.established(&link.version)).await?;
        link.note_transport(self.transport.as_ref());
        Ok(())
    }

    /// Limits a step that is not one request. Time spent on a login does not count.
    pub async fn bounded<T>(
        &self,
        call: &CallState,
        limit: Limit,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (last_progress, pauses) = (call.last_progress(), [call.pauses(), &self.pauses]);
        let timer = Timer { silence: limit, total: limit, last_progress, pauses, questions: None };
        tokio::select! {
            biased;
            outcome = step => outcome,
            error = timer.expired() => Err(error),
        }
    }

    /// Adds to a timeout what a server that is still starting has printed.
    pub fn explain_timeout(&self, error: Error) -> Error {
        let output = (error.kind() == ErrorKind::Timeout).then(|| self.transport.startup_output());
        output.flatten().into_iter().fold(error, Error::and)
    }

    /// Hands a message to the transport. What has no id gets an empty response.
    pub fn transmit(&self, message: Outgoing) -> BoxFuture<'_, Result<Response>> {
        let send = |message: Outgoing| match message.id {
            Some(_) => self.transport.request(message),
            None => {
                self.transport.send(message).map(|sent| sent.map(|()| Response::empty())).boxed()
            }
        };
        match &self.observer {
            Some(observer) => observer.sending(message, send).boxed(),
            None => send(message),
        }
    }

    /// Sends a message for which no caller waits, unless its connection has been replaced.
    pub async fn send_quietly(&self, generation: u64, message: Outgoing) {
        let send = self.cleanup.in_turn(async {
            if self.state().is_up(generation) { self.transmit(message).await.err() } else { None }
        });
        if let Ok(Some(error)) = timeout(self.settings.request_timeout, send).await {
            tracing::debug!(%error, "a message was not delivered");
        }
    }

    /// Ends the connection or, with `detach`, only leaves it.
    pub async fn close_transport(self: Arc<Self>, detach: bool) -> Result<()> {
        self.cleanup.finish().await;
        // Another thread may be in the middle of starting a child.
        drop(timeout(CLOSE_GRACE, self.starting.lock()).await);
        let closing = if detach { self.transport.detach() } else { self.transport.close() };
        let late = |_| Err(Error::new(ErrorKind::Timeout, "the transport did not close"));
        timeout(self.settings.max_request_time, closing).await.unwrap_or_else(late)
    }
}
