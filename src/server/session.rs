//! What the server remembers of one client. A request that stands alone gets a session of its own.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::AbortHandle;

use super::tool::Question;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    ClientCapabilities, LoggingLevel, ProtocolVersion, RawJson, RequestId, RpcError, method,
};
use crate::util::{Background, lock};
use crate::wire::{self, Members};

/// How far the server may run ahead of a client that reads slowly.
pub const QUEUED_FRAMES: usize = 64;

/// A message on its way to the client.
pub struct Frame {
    pub bytes: Bytes,
    /// For a response, the status that it has as the body of an HTTP reply.
    pub status: Option<StatusCode>,
}

pub type Outlet = mpsc::Sender<Frame>;

impl Frame {
    pub fn error(id: Option<&RequestId>, error: &RpcError, status: StatusCode) -> Self {
        let bytes = json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string().into();
        Self { bytes, status: Some(status) }
    }
}

impl From<Bytes> for Frame {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, status: None }
    }
}

#[derive(Default)]
pub struct Session(Mutex<State>);

#[derive(Default)]
struct State {
    version: Option<ProtocolVersion>,
    capabilities: ClientCapabilities,
    log_level: Option<LoggingLevel>,
    requests: HashMap<RequestId, AbortHandle>,
    questions: HashMap<i64, oneshot::Sender<Result<Value>>>,
    last_question: i64,
    hung_up: bool,
    /// Where messages go that belong to no request.
    outlet: Option<Outlet>,
    tool_changes: Option<watch::Receiver<()>>,
    announcer: Option<Background>,
}

impl Session {
    /// Records the handshake. Tool changes count from here, though they are announced only later.
    pub fn settle(
        &self,
        version: ProtocolVersion,
        capabilities: ClientCapabilities,
        tool_changes: watch::Receiver<()>,
    ) {
        let mut state = lock(&self.0);
        (state.version, state.capabilities) = (Some(version), capabilities);
        (state.log_level, state.tool_changes) = (Some(LoggingLevel::Info), Some(tool_changes));
    }

    pub fn settled(&self) -> (Option<ProtocolVersion>, ClientCapabilities, Option<LoggingLevel>) {
        let state = lock(&self.0);
        (state.version.clone(), state.capabilities.clone(), state.log_level.clone())
    }

    pub fn set_log_level(&self, level: LoggingLevel) {
        lock(&self.0).log_level = Some(level);
    }

    pub fn outlet(&self) -> Option<Outlet> {
        lock(&self.0).outlet.clone()
    }

    pub fn set_outlet(&self, outlet: Outlet) {
        let mut state = lock(&self.0);
        (state.outlet, state.announcer) = (Some(outlet), None);
    }

    /// Announces tool changes from now on, if there was a handshake and there is an outlet.
    pub fn announce_changes(&self) {
        let mut state = lock(&self.0);
        if state.announcer.is_none()
            && let Some((outlet, mut changes)) =
                state.outlet.clone().zip(state.tool_changes.clone())
        {
            let changed = wire::notification(method::TOOLS_CHANGED, &Members::default());
            state.announcer = Some(Background::spawn(async move {
                while changes.changed().await.is_ok()
                    && outlet.send(changed.clone().into()).await.is_ok()
                {}
            }));
        }
    }

    /// Sends a notification that must not wait for the client, if there is room for it.
    pub fn offer(&self, notification: Bytes) {
        if let Some(outlet) = self.outlet() {
            let _ = outlet.try_send(notification.into());
        }
    }

    /// Runs a request until it is cancelled. `false` if its id is in use.
    pub fn spawn(&self, id: RequestId, work: impl Future<Output = ()> + Send + 'static) -> bool {
        let mut state = lock(&self.0);
        let Entry::Vacant(free) = state.requests.entry(id) else { return false };
        free.insert(tokio::spawn(work).abort_handle());
        true
    }

    /// Frees a request's id.
    pub fn finish(&self, id: &RequestId) -> Option<AbortHandle> {
        lock(&self.0).requests.remove(id)
    }

    pub fn is_busy(&self) -> bool {
        let state = lock(&self.0);
        !state.requests.is_empty() || state.outlet.as_ref().is_some_and(|it| !it.is_closed())
    }

    /// Makes the server request for a question. Its answer is passed on when it comes, and the
    /// request is withdrawn if the asker stops waiting.
    pub fn ask(self: &Arc<Self>, Question { request, mut answer }: Question) -> Bytes {
        let (sender, answered) = oneshot::channel();
        let mut state = lock(&self.0);
        state.last_question += 1;
        let id = state.last_question;
        if !state.hung_up {
            state.questions.insert(id, sender);
        }
        drop(state);

        let session = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                answered = answered => drop(answered.map(|outcome| answer.send(outcome))),
                () = answer.closed() => {
                    lock(&session.0).questions.remove(&id);
                    let params = Members::default().with("requestId", &id);
                    session.offer(wire::notification(method::CANCELLED, &params));
                }
            }
        });
        let members = request.params.and_then(|raw| raw.parse::<BTreeMap<String, RawJson>>().ok());
        let add = |params: Members, (key, value): (String, RawJson)| params.with(&key, &value);
        let params = members.into_iter().flatten().fold(Members::default(), add);
        wire::request(id, &request.method, &[&params], &[])
    }

    pub fn answer(&self, id: &RequestId, outcome: Result<Value>) {
        if let Some(asker) = id.as_number().and_then(|id| lock(&self.0).questions.remove(&id)) {
            let _ = asker.send(outcome);
        }
    }

    /// Nothing more will be heard from the client, though its requests may still finish.
    pub fn hang_up(&self) {
        let mut state = lock(&self.0);
        state.questions.clear();
        (state.hung_up, state.outlet, state.announcer) = (true, None, None);
    }

    pub fn close(&self) {
        self.hang_up();
        let requests = std::mem::take(&mut lock(&self.0).requests);
        requests.values().for_each(AbortHandle::abort);
    }
}

/// An id that cannot be guessed, as whoever has a session's or a task's id may use it.
pub fn random_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("no random numbers: {cause}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
