//! What the server remembers of one client, and which log messages that client wants.

pub mod in_progress;
pub mod input;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::in_progress::{InProgress, Start};
use self::input::{InputRequests, prepare_input_request, unanswerable};
use super::error::invalid_params;
use super::message::output::{Frame, Outlet};
use crate::error::{Result, excerpt};
use crate::protocol::{
    ClientCapabilities, InputRequest, LoggingLevel, Notification, ProtocolVersion, RawJson,
    RequestId, RpcError, method,
};
#[cfg(feature = "opentelemetry")]
use crate::trace::otel::Stopwatch;
use crate::util::lock;
use crate::wire::json::raw;

/// A client that lasts beyond one request: a pipe, or an HTTP session of the older revisions.
pub struct Session {
    id: u64,
    pub(super) inputs: InputRequests,
    closed: CancellationToken,
    requests: Mutex<InProgress>,
    state: Mutex<SessionState>,
    stream_changed: Notify,
}

#[derive(Clone)]
pub struct Handshake {
    pub version: ProtocolVersion,
    pub capabilities: Arc<ClientCapabilities>,
}

#[derive(Default)]
struct SessionState {
    handshake: Option<Handshake>,
    log_level: Option<LoggingLevel>,
    /// Where messages go that belong to no request.
    outlet: Option<Outlet>,
    /// Whether the client is ready for those messages.
    initialized: bool,
    hung_up: bool,
    /// When a message last came, or a request or a stream ended. Only a handshake starts this.
    last_used: Option<Instant>,
    /// The tasks that pass changes on: by resource URI, and for the lists under `None`.
    subscriptions: HashMap<Option<String>, AbortOnDropHandle<()>>,
    /// The `list_changed` methods that were sent. A stream that broke may have lost them.
    announced: BTreeSet<String>,
    #[cfg(feature = "opentelemetry")]
    duration: Option<Stopwatch>,
}

impl Session {
    /// A number that no other session of this process has. It is not the secret `Mcp-Session-Id`.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Waits until the session has ended.
    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Ends the session and cancels its requests. An HTTP client gets status 404 at its next
    /// request, and can then start a new session. A pipe is closed.
    pub fn close(&self) {
        self.hang_up();
        self.closed.cancel();
        #[cfg(feature = "opentelemetry")]
        drop(self.state().duration.take());
    }

    /// How long the session has had no request and no open stream, or `None` while it has either.
    pub fn idle_time(&self) -> Option<Duration> {
        let is_busy = self.outlet().is_some() || self.requests().count() > 0;
        (!is_busy).then(|| self.state().last_used.map_or(Duration::MAX, |time| time.elapsed()))
    }

    /// Whether the client has ended the session, or has closed its stream and opened no other. Many
    /// clients leave in the second way.
    pub fn has_hung_up(&self) -> bool {
        let state = self.state();
        state.hung_up || state.outlet.as_ref().is_some_and(Outlet::is_closed)
    }

    /// Sends a notification that belongs to no request. A log message is sent only if the client
    /// wants its level. It waits while the client is behind or has no stream open. A 2026-07-28
    /// client takes no such notifications, so it is sent nothing.
    pub async fn notify(&self, notification: &Notification) {
        let (method, params) = (notification.method(), notification.params().map(RawJson::as_str));
        if !wants_notification(notification, self.log_level().as_ref()) {
            return;
        }
        if self.handshake().is_some() && self.deliver(Frame::notification(method, params)).await {
            let lists = [method::TOOLS_CHANGED, method::PROMPTS_CHANGED, method::RESOURCES_CHANGED];
            if lists.contains(&method) {
                self.state().announced.insert(method.to_owned());
            }
        }
    }

    /// Sends an input request that belongs to none of the client's requests, and gives the client's
    /// result. It waits for the client to open a stream, and fails on 2026-07-28. Errors are as for
    /// [`Request::ask`](super::Request::ask).
    pub async fn ask(&self, input: InputRequest) -> Result<RawJson> {
        let gone = unanswerable(&input.method);
        let Some(Handshake { version, capabilities }) = self.handshake() else { return Err(gone) };
        let input = prepare_input_request(input, &version, &capabilities)?;
        let Some(outlet) = self.stream_with_room().await else { return Err(gone) };
        let answer = self.closed.run_until_cancelled(self.inputs.ask(&outlet, &input)).await;
        answer.flatten().unwrap_or(Err(gone))
    }

    #[cfg(feature = "opentelemetry")]
    pub(super) fn time_with(&self, stopwatch: Stopwatch) {
        self.state().duration = Some(stopwatch);
    }

    pub(super) fn settle(&self, handshake: Option<Handshake>) {
        let mut state = self.state();
        state.log_level = handshake.as_ref().map(|_| LoggingLevel::Info);
        (state.handshake, state.last_used) = (handshake, Some(Instant::now()));
    }

    pub(super) fn handshake(&self) -> Option<Handshake> {
        self.state().handshake.clone()
    }

    pub(super) fn log_level(&self) -> Option<LoggingLevel> {
        self.state().log_level.clone()
    }

    pub(super) fn set_log_level(&self, level: LoggingLevel) {
        self.state().log_level = Some(level);
    }

    pub(super) fn outlet(&self) -> Option<Outlet> {
        self.state().outlet.clone().filter(|outlet| !outlet.is_closed())
    }

    pub(super) fn set_outlet(&self, outlet: Outlet) {
        let mut state = self.state();
        for method in &state.announced {
            outlet.push(Frame::notification(method, None));
        }
        state.outlet = Some(outlet).filter(|_| !state.hung_up);
        self.stream_changed.notify_waiters();
    }

    pub(super) fn set_initialized(&self) {
        self.state().initialized = true;
        self.stream_changed.notify_waiters();
    }

    /// Keeps the task of a subscription until it is replaced or removed, or the client hangs up.
    pub(super) fn subscribe(&self, uri: Option<String>, task: AbortOnDropHandle<()>) {
        let mut state = self.state();
        if !state.hung_up {
            state.subscriptions.insert(uri, task);
        }
    }

    pub(super) fn unsubscribe(&self, uri: String) {
        self.state().subscriptions.remove(&Some(uri));
    }

    pub(super) fn start_request(&self, id: &RequestId) -> Start {
        self.requests().start(id, &self.closed)
    }

    pub(super) fn finish_request(&self, id: &RequestId) {
        self.touch();
        self.requests().finish(id);
    }

    pub(super) fn requests(&self) -> MutexGuard<'_, InProgress> {
        lock(&self.requests)
    }

    /// How many of `max_requests` this session holds.
    pub(super) fn permits_held(&self) -> usize {
        let requests = self.requests().count();
        requests + self.state().subscriptions.len()
    }

    pub(super) fn touch(&self) {
        self.state().last_used.iter_mut().for_each(|time| *time = Instant::now());
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    /// Nothing more will be heard from the client, though its requests may still finish.
    pub(super) fn hang_up(&self) {
        self.inputs.hang_up();
        let mut state = self.state();
        (state.outlet, state.hung_up) = (None, true);
        state.subscriptions.clear();
        self.stream_changed.notify_waiters();
    }

    async fn deliver(&self, frame: Frame) -> bool {
        while let Some(outlet) = self.stream_with_room().await {
            if outlet.push(frame.clone()) {
                return true;
            }
        }
        false
    }

    /// `None` once the client has hung up.
    async fn stream_with_room(&self) -> Option<Outlet> {
        loop {
            let changed = self.stream_changed.notified();
            let initialized = Some(self.state()).filter(|state| !state.hung_up)?.initialized;
            let room = async {
                let outlet = self.outlet().filter(|_| initialized)?;
                outlet.room().await;
                Some(outlet)
            };
            tokio::select! {
                biased;
                () = self.closed() => return None,
                () = changed => {}
                Some(outlet) = room => return Some(outlet),
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, SessionState> {
        lock(&self.state)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Closes its session when dropped.
pub struct OwnedSession(Arc<Session>);

impl OwnedSession {
    /// The session also closes when `stopped` is cancelled.
    pub fn new(stopped: &CancellationToken) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (id, closed) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), stopped.child_token());
        let (inputs, requests, state, stream_changed) = Default::default();
        Self(Arc::new(Session { id, inputs, closed, requests, state, stream_changed }))
    }
}

impl Deref for OwnedSession {
    type Target = Arc<Session>;

    fn deref(&self) -> &Arc<Session> {
        &self.0
    }
}

impl Drop for OwnedSession {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Whether a client that asked for `least` and above, or for nothing, gets a message of `level`.
pub fn wants_level(level: &LoggingLevel, least: Option<&LoggingLevel>) -> bool {
    least.is_some_and(|least| severity(level) >= severity(least))
}

/// Whether such a client gets a notification, which it does unless that is a log message.
pub fn wants_notification(notification: &Notification, least: Option<&LoggingLevel>) -> bool {
    let level =
        || serde_json::from_str(raw::member(notification.params()?.as_str(), "level")?).ok();
    notification.method() != method::LOG || level().is_some_and(|level| wants_level(&level, least))
}

pub fn known_level(level: LoggingLevel) -> Result<LoggingLevel, RpcError> {
    match severity(&level) {
        Some(_) => Ok(level),
        None => Err(invalid_params(format!("there is no log level {:?}", excerpt(level.as_str())))),
    }
}

fn severity(level: &LoggingLevel) -> Option<usize> {
    use LoggingLevel::*;
    [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency]
        .iter()
        .position(|l| l == level)
}
