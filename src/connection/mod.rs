//! One logical connection to a server, across negotiations, losses and restarts.

mod caller;
mod chores;
mod dispatch;
mod era;
mod exchange;
mod handshake;
mod lifecycle;
mod negotiate;
mod recover;
mod request;
mod settings;
mod stateless;
mod subscriptions;
mod trace;

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use futures::future::BoxFuture;
use tokio::sync::Notify;

pub(crate) use self::caller::{CallOptions, Caller};
pub(crate) use self::era::Link;
pub(crate) use self::request::Request;
pub(crate) use self::settings::Settings;
pub(crate) use self::subscriptions::Tap;
use crate::error::{Error, Result};
use crate::protocol::{InputRequest, Notification, RawJson, RpcError};
use crate::transport::Transport;
use crate::util::Outcome;

/// What the connection needs of the client above it.
pub(crate) trait Host: Send + Sync {
    /// Whether anyone would look at a progress notification beside the call that it is for.
    fn hears_progress(&self) -> bool;
    fn notified(&self, notification: &Notification);
    /// Notifications may have been missed, so what is remembered of the server may be stale.
    fn missed(&self);
    fn lost(&self, cause: &Error);
    fn closed(&self);
    fn answer(
        self: Arc<Self>,
        request: InputRequest,
        origin: Option<Arc<Caller>>,
    ) -> BoxFuture<'static, Result<RawJson, RpcError>>;
}

pub(crate) struct Connection {
    pub transport: Box<dyn Transport>,
    pub settings: Settings,
    host: Weak<dyn Host>,
    state: Mutex<lifecycle::State>,
    /// Held while the transport starts.
    starting: tokio::sync::Mutex<()>,
    /// Wakes whoever waits for the end, or for a gap in the notifications.
    closing: Notify,
    disturbed: Notify,
    is_closed: AtomicBool,
    closed: OnceLock<Outcome<Result<()>>>,
    next_id: AtomicI64,
    callers: caller::Registry,
    wishes: Mutex<subscriptions::Wishes>,
    taps: subscriptions::Taps,
    serving: dispatch::Serving,
    chores: chores::Chores,
}

impl Connection {
    pub fn new(transport: Box<dyn Transport>, settings: Settings, host: Weak<dyn Host>) -> Self {
        Self {
            transport,
            settings,
            host,
            state: Mutex::default(),
            starting: tokio::sync::Mutex::default(),
            closing: Notify::new(),
            disturbed: Notify::new(),
            is_closed: AtomicBool::new(false),
            closed: OnceLock::new(),
            next_id: AtomicI64::new(1),
            callers: caller::Registry::default(),
            wishes: Mutex::default(),
            taps: subscriptions::Taps::default(),
            serving: dispatch::Serving::default(),
            chores: chores::Chores::default(),
        }
    }

    fn new_id(&self) -> i64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    fn tell(&self, event: impl FnOnce(&dyn Host)) {
        if let Some(host) = self.host.upgrade() {
            event(host.as_ref());
        }
    }
}
