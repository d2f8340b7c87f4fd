//! The state of one call, shared by its requests and by what the server says about them.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use http::HeaderMap;

use super::time::Pauses;
use crate::intercept::Relay;
use crate::protocol::{ExactObject, Progress, method};
use crate::runtime::Instant;
use crate::util::{contain, lock};
use crate::wire::Secrets;

/// Tells a link from all others in the process. None has the id zero.
pub(crate) type LinkId = u64;

type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;
type BeforeSend =
    Arc<dyn Fn(LinkId, &HeaderMap) -> BoxFuture<'static, crate::Result<()>> + Send + Sync>;

/// What the setters of a call have set.
#[derive(Clone, Default)]
pub(crate) struct CallOptions {
    pub method: Cow<'static, str>,
    pub name: Option<Arc<str>>,
    pub timeout: Option<Duration>,
    pub request_timeout: Option<Duration>,
    pub on_progress: Option<OnProgress>,
    pub before_send: Option<BeforeSend>,
    pub relay: Option<Arc<dyn Relay>>,
    pub meta: ExactObject,
    pub headers: HeaderMap,
    pub idempotent: bool,
    pub fresh: bool,
    pub unattended: bool,
}

impl CallOptions {
    pub fn new(method: impl Into<Cow<'static, str>>) -> Self {
        Self { method: method.into(), ..Self::default() }
    }
}

pub(crate) struct CallState {
    pub id: i64,
    pub options: CallOptions,
    /// The call before an interceptor rewrote it. Runs, progress and pauses are recorded there.
    original: Option<Arc<CallState>>,
    record: Record,
}

#[derive(Default)]
struct Record {
    /// How many requests for the call's own method may have reached the server.
    runs: AtomicU32,
    /// Whether nobody waits for it any more, so that it must not start a login.
    caller_is_gone: AtomicBool,
    last_progress: Mutex<Option<Instant>>,
    /// Those of all its requests, for the limits on steps that span several.
    pauses: Pauses,
    /// What its last answered request was sent with.
    secrets: Mutex<Secrets>,
    /// The link that it was given last, if the server keeps state on that.
    last_link: AtomicU64,
    /// Whether it must not go on with another link than that.
    stays_on_link: AtomicBool,
}

impl CallState {
    pub fn new(id: i64, options: CallOptions) -> Arc<Self> {
        Arc::new(Self { id, options, original: None, record: Record::default() })
    }

    /// The same call with other options.
    pub fn with_options(self: &Arc<Self>, options: CallOptions) -> Arc<Self> {
        let original = Some(self.original.as_ref().unwrap_or(self).clone());
        Arc::new(Self { id: self.id, options, original, record: Record::default() })
    }

    /// Whether a request is what the caller asked for, and not a step on the way. A ping goes out as
    /// `server/discover` in 2026-07-28, so any method is its own.
    pub fn is_for(&self, method: &str) -> bool {
        self.options.method == method || self.options.method == method::PING
    }

    pub fn relay(&self) -> Option<&dyn Relay> {
        self.options.relay.as_deref()
    }

    pub fn may_have_run(&self) -> bool {
        self.record().runs.load(Relaxed) > 0
    }

    pub(super) fn count_run(&self) {
        self.record().runs.fetch_add(1, Relaxed);
    }

    /// Takes back [`count_run`](Self::count_run), for a request that certainly never ran.
    pub(super) fn uncount_run(&self) {
        self.record().runs.fetch_sub(1, Relaxed);
    }

    pub(super) fn note_secrets(&self, secrets: &Secrets) {
        if !secrets.is_empty() {
            *lock(&self.record().secrets) = secrets.clone();
        }
    }

    pub fn secrets(&self) -> Secrets {
        lock(&self.record().secrets).clone()
    }

    pub fn last_link(&self) -> LinkId {
        self.record().last_link.load(Relaxed)
    }

    /// While the call holds a cursor, keeps it on the link that gave that. With zero, that is
    /// whichever link it gets next.
    pub fn stay_on_link(&self, link: Option<LinkId>) {
        self.record().last_link.store(link.unwrap_or_default(), Relaxed);
        self.record().stays_on_link.store(link.is_some(), Relaxed);
    }

    pub fn leave_link(&self) {
        self.record().stays_on_link.store(false, Relaxed);
    }

    /// Notes the link that the call is given, and returns whether it may use it.
    pub(super) fn move_to(&self, link: LinkId) -> bool {
        let last = self.record().last_link.swap(link, Relaxed);
        last == link || last == 0 || !self.record().stays_on_link.load(Relaxed)
    }

    pub fn is_attended(&self) -> bool {
        !self.options.unattended && !self.record().caller_is_gone.load(Relaxed)
    }

    pub fn leave_unattended(&self) {
        self.record().caller_is_gone.store(true, Relaxed);
    }

    pub(super) fn progressed(&self, progress: &Progress) {
        *lock(self.last_progress()) = Some(Instant::now());
        if let Some(callback) = &self.options.on_progress {
            contain(|| callback(progress));
        }
    }

    pub(super) fn last_progress(&self) -> &Mutex<Option<Instant>> {
        &self.record().last_progress
    }

    pub(super) fn pauses(&self) -> &Pauses {
        &self.record().pauses
    }

    fn record(&self) -> &Record {
        &self.original.as_deref().unwrap_or(self).record
    }
}
