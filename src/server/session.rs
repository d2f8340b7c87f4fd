//! What the server remembers of one client. A request that stands alone gets a session of its own.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::frame::Outlet;
use super::questions::Questions;
use crate::protocol::{ClientCapabilities, LoggingLevel, ProtocolVersion, RequestId, method};
use crate::util::{Background, lock};
use crate::wire::{self, Members};

#[derive(Default)]
pub struct Session {
    pub questions: Questions,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    version: Option<ProtocolVersion>,
    capabilities: ClientCapabilities,
    log_level: Option<LoggingLevel>,
    requests: HashMap<RequestId, AbortHandle>,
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
        let mut state = lock(&self.state);
        (state.version, state.capabilities) = (Some(version), capabilities);
        (state.log_level, state.tool_changes) = (Some(LoggingLevel::Info), Some(tool_changes));
    }

    pub fn settled(&self) -> (Option<ProtocolVersion>, ClientCapabilities, Option<LoggingLevel>) {
        let state = lock(&self.state);
        (state.version.clone(), state.capabilities.clone(), state.log_level.clone())
    }

    pub fn set_log_level(&self, level: LoggingLevel) {
        lock(&self.state).log_level = Some(level);
    }

    pub fn outlet(&self) -> Option<Outlet> {
        lock(&self.state).outlet.clone()
    }

    pub fn set_outlet(&self, outlet: Outlet) {
        let mut state = lock(&self.state);
        (state.outlet, state.announcer) = (Some(outlet), None);
    }

    /// Announces tool changes from now on, if there was a handshake and there is an outlet.
    pub fn announce_changes(&self) {
        let mut state = lock(&self.state);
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
        let mut state = lock(&self.state);
        let Entry::Vacant(free) = state.requests.entry(id) else { return false };
        free.insert(tokio::spawn(work).abort_handle());
        true
    }

    /// Frees a request's id.
    pub fn finish(&self, id: &RequestId) -> Option<AbortHandle> {
        lock(&self.state).requests.remove(id)
    }

    pub fn is_busy(&self) -> bool {
        let state = lock(&self.state);
        !state.requests.is_empty() || state.outlet.as_ref().is_some_and(|it| !it.is_closed())
    }

    /// Nothing more will be heard from the client, though its requests may still finish.
    pub fn hang_up(&self) {
        self.questions.hang_up();
        let mut state = lock(&self.state);
        (state.outlet, state.announcer) = (None, None);
    }

    pub fn close(&self) {
        self.hang_up();
        let requests = std::mem::take(&mut lock(&self.state).requests);
        requests.values().for_each(AbortHandle::abort);
    }
}
