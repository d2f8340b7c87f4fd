//! Starting, linking, losing and closing.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{Instrument, Span};

use super::chores::PATIENCE;
use super::recover::LONGEST_WAIT;
use super::{CallOptions, Caller, Connection, Link};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ProtocolVersion, method};
use crate::transport::{Inbox, Receiver};
use crate::util::{Background, OnDrop, Outcome, backoff, later, lock, spawn_on};

#[derive(Default)]
pub(super) struct State {
    /// Counts the starts of the transport.
    generation: u64,
    started: bool,
    /// The newest link. It is kept after a loss, for what it says of the server.
    link: Option<Arc<Link>>,
    live: bool,
    /// The version of the session, which is known a little before its link is ready.
    pub speaking: Option<ProtocolVersion>,
    attempt: Option<Attempt>,
    setback: Option<Setback>,
}

/// The negotiation that is under way.
struct Attempt {
    outcome: Outcome<Result<Arc<Link>>>,
    /// Lets it serve all who wait for it, however soon any of them gives up.
    task: Option<Background>,
}

/// The last loss or failed negotiation.
struct Setback {
    cause: Error,
    in_a_row: u32,
    retry_at: Instant,
}

impl State {
    fn set_back(&mut self, cause: Error) {
        let proven = self.link.as_ref().is_some_and(|link| link.proven.swap(false, Relaxed));
        let before = self.setback.as_ref().filter(|_| !proven).map_or(0, |last| last.in_a_row);
        let in_a_row = before.saturating_add(1);
        let wait = backoff(in_a_row).max(cause.retry_after().unwrap_or(Duration::ZERO));
        self.setback = Some(Setback { cause, in_a_row, retry_at: later(Instant::now(), wait) });
    }
}

impl Connection {
    pub fn last_link(&self) -> Option<Arc<Link>> {
        lock(&self.state).link.clone()
    }

    pub fn live_link(&self) -> Option<Arc<Link>> {
        let state = lock(&self.state);
        state.link.as_ref().filter(|_| state.live && self.is_open()).cloned()
    }

    /// The link to send on. If there is none, it is negotiated or healed first.
    pub async fn link(self: &Arc<Self>) -> Result<Arc<Link>> {
        match self.live_link() {
            Some(link) => Ok(link),
            None => Box::pin(self.establish(false)).await,
        }
    }

    /// Negotiates for a new client. This needs no task, as giving up on it ends the client too.
    pub async fn connect(self: &Arc<Self>) -> Result<()> {
        let _waiting = self.attend();
        // A handler may call back meanwhile, and then waits for this attempt.
        let (reporter, outcome) = Outcome::new();
        lock(&self.state).attempt = Some(Attempt { outcome, task: None });
        let link = Box::pin(self.attempt(None)).await;
        reporter.report(link.clone());
        link.map(drop)
    }

    /// Negotiates, unless that has been done. `deliberate` is for the caller's own `initialize`,
    /// which replaces a resumed session and works even with healing off.
    pub async fn establish(self: &Arc<Self>, deliberate: bool) -> Result<Arc<Link>> {
        let outcome = {
            let mut state = lock(&self.state);
            self.check_open()?;
            match (&state.link, &state.setback) {
                (Some(link), _) if state.live && !(deliberate && link.server.is_none()) => {
                    return Ok(link.clone());
                }
                (Some(_), Some(setback)) if !deliberate && !self.settings.healing => {
                    return Err(setback.cause.clone().and("healing is off"));
                }
                (_, Some(setback)) if setback.retry_at > Instant::now() + LONGEST_WAIT => {
                    return Err(setback.cause.clone());
                }
                _ => state.live = false,
            }
            // An attempt can also end with its runtime.
            state.attempt.take_if(|old| old.task.as_ref().is_some_and(|task| task.0.is_finished()));
            let retry_at = state.setback.as_ref().map(|setback| setback.retry_at);
            let attempt = state.attempt.get_or_insert_with(|| {
                let ((reporter, outcome), this) = (Outcome::new(), self.clone());
                let span = Span::current();
                let task = async move {
                    reporter.report(this.attempt(retry_at).instrument(span).await);
                };
                Attempt { outcome, task: Some(Background::spawn(task)) }
            });
            attempt.outcome.clone()
        };
        outcome.wait().await.unwrap_or_else(|| Err(Error::closed()))
    }

    async fn attempt(self: &Arc<Self>, retry_at: Option<Instant>) -> Result<Arc<Link>> {
        if let Some(retry_at) = retry_at.filter(|at| *at > Instant::now()) {
            sleep_until(retry_at).await;
        }
        let caller =
            self.caller(CallOptions { unattended: true, ..CallOptions::new(method::INITIALIZE) });
        let link = self.run(&caller, || self.negotiate(&caller)).await;
        let mut state = lock(&self.state);
        // The task is past its last await, so dropping its handle cannot cut it short.
        state.attempt = None;
        if let Err(cause) = &link {
            // A server that is half initialized, or stuck, is of no use to the next attempt.
            state.started = false;
            state.set_back(cause.clone());
        }
        link.map(|link| Self::publish(&mut state, link))
    }

    /// Adopts a version with no probe and no handshake.
    pub async fn resume(self: &Arc<Self>, version: ProtocolVersion, caller: &Caller) -> Result<()> {
        let link = Link::new(version, self.start(caller).await?, &self.settings);
        self.announce(&link, caller).await?;
        Self::publish(&mut lock(&self.state), link);
        Ok(())
    }

    pub(super) async fn announce(&self, link: &Link, caller: &Caller) -> Result<()> {
        lock(&self.state).speaking = Some(link.version.clone());
        self.bounded(caller, self.request_timeout(), self.transport.established(&link.version))
            .await
    }

    fn publish(state: &mut State, link: Link) -> Arc<Link> {
        state.live = state.started && state.generation == link.generation;
        state.link.insert(Arc::new(link)).clone()
    }

    /// Starts the transport unless it is running, and returns which start of it this is.
    pub async fn start(self: &Arc<Self>, caller: &Caller) -> Result<u64> {
        let _only_one = self.starting.lock().await;
        let generation = {
            let mut state = lock(&self.state);
            if std::mem::replace(&mut state.started, true) {
                return Ok(state.generation);
            }
            state.generation += 1;
            state.generation
        };
        let unfinished = OnDrop::new(|| lock(&self.state).started = false);
        self.chores.remember_runtime();
        self.check_open()?;
        let starting = self.transport.start(self.inbox(generation));
        self.bounded(caller, self.request_timeout(), starting).await?;
        unfinished.disarm();
        Ok(generation)
    }

    pub(super) fn inbox(self: &Arc<Self>, generation: u64) -> Inbox {
        let receiver: Weak<dyn Receiver> = Arc::<Self>::downgrade(self);
        Inbox { receiver, generation, call: None, max_message_size: self.settings.max_message_size }
    }

    /// Whether that start of the transport is the one in use. It is, until it has been closed.
    pub(super) fn is_running(&self, generation: u64) -> bool {
        let state = lock(&self.state);
        state.started && state.generation == generation
    }

    pub(super) fn is_current(&self, generation: u64) -> bool {
        self.is_running(generation) && self.is_open()
    }

    pub(super) fn lose(&self, generation: u64, cause: Error) {
        {
            let mut state = lock(&self.state);
            if !state.started || state.generation != generation || !self.is_open() {
                return;
            }
            state.started = false;
            // A negotiation counts its own failure.
            if std::mem::take(&mut state.live) {
                state.set_back(cause.clone());
            }
        }
        tracing::debug!(%cause, "the connection was lost");
        self.serving.stop_all();
        self.disturb();
        self.tell(|host| host.lost(&cause));
    }

    /// Gives up a link whose version the server no longer speaks. The transport stays.
    pub(super) fn outdate(&self, link: &Arc<Link>, cause: &Error) {
        let mut state = lock(&self.state);
        if state.live && state.link.as_ref().is_some_and(|current| Arc::ptr_eq(current, link)) {
            state.live = false;
            state.set_back(cause.clone());
        }
    }

    pub(super) fn disturb(&self) {
        self.tell(|host| host.missed());
        self.disturbed.notify_waiters();
    }

    /// Whether trying again could get past `error`.
    pub fn may_recover(&self, error: &Error) -> bool {
        error.is_retryable() && (self.settings.healing || self.live_link().is_some())
    }

    fn is_open(&self) -> bool {
        !self.is_closed.load(SeqCst)
    }

    pub(super) fn check_open(&self) -> Result<()> {
        if self.is_open() { Ok(()) } else { Err(Error::closed()) }
    }

    /// Fails all calls, and ends the connection or, with `detach`, only leaves it. That goes on in
    /// the background whether or not the result is awaited.
    pub fn close(self: &Arc<Self>, detach: bool) -> impl Future<Output = Result<()>> + use<> {
        self.stop_calls();
        let closed = self.closed.get_or_init(|| {
            let (reporter, outcome) = Outcome::new();
            let this = self.clone();
            let closing = async move {
                this.chores.finish().await;
                // Another thread may be in the middle of starting a child.
                drop(timeout(PATIENCE, this.starting.lock()).await);
                let closing = if detach { this.transport.detach() } else { this.transport.close() };
                let closed = timeout(this.settings.max_request_time, closing).await;
                let late = |_| Err(Error::new(ErrorKind::Timeout, "the transport did not close"));
                reporter.report(closed.unwrap_or_else(late));
            };
            // A transport that was never started has nothing to close.
            self.chores.runtime().map(|runtime| spawn_on(&runtime, closing));
            outcome
        });
        closed.clone().wait().map(|outcome| outcome.unwrap_or(Ok(())))
    }

    fn stop_calls(&self) {
        if !self.is_closed.swap(true, SeqCst) {
            self.closing.notify_waiters();
            let _ended_unlocked = lock(&self.state).attempt.take();
            self.serving.stop_all();
            self.tell(|host| host.closed());
        }
    }
}
