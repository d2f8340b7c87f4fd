//! The state of one call, shared by its requests and by what the server says about them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::HeaderMap;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{JsonObject, Progress, RequestId, keys, method};
use crate::transport::Pause;
use crate::util::{OnDrop, contain, later, lock};

/// Our progress tokens are strings, so that they cannot clash with one in the caller's `_meta`.
const TOKEN_PREFIX: &str = "dial-";

type OnProgress = Box<dyn Fn(&Progress) + Send + Sync>;

/// What the setters of a call have set.
#[derive(Default)]
pub(crate) struct CallOptions {
    pub method: Cow<'static, str>,
    pub name: Option<Arc<str>>,
    pub timeout: Option<Duration>,
    pub request_timeout: Option<Duration>,
    pub on_progress: Option<OnProgress>,
    pub meta: JsonObject,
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

pub(crate) struct Caller {
    pub id: i64,
    pub options: CallOptions,
    /// Whether any request for the call's own method may have reached the server.
    pub(super) may_have_run: AtomicBool,
    /// Whether nobody waits for it, so that it must not start a login.
    unattended: AtomicBool,
    /// How many keep it in the [`Registry`].
    holds: AtomicUsize,
    clock: Mutex<Clock>,
}

/// Times the call's current request.
struct Clock {
    began: Instant,
    heard: Instant,
    exempt: bool,
    pauses: usize,
    paused_at: Instant,
}

/// A time limit, with the name of the option that sets it.
#[derive(Clone, Copy)]
pub(super) struct Limit(pub Duration, pub &'static str);

impl Caller {
    pub fn may_have_run(&self) -> bool {
        self.may_have_run.load(Relaxed)
    }

    pub fn leave_unattended(&self) {
        self.unattended.store(true, Relaxed);
    }

    pub(super) fn progress_token(&self) -> Option<String> {
        self.options.on_progress.as_ref().map(|_| format!("{TOKEN_PREFIX}{}", self.id))
    }

    pub(super) fn progressed(&self, progress: &Progress) {
        lock(&self.clock).heard = Instant::now();
        if let Some(callback) = &self.options.on_progress {
            contain(|| callback(progress));
        }
    }

    pub(super) fn start_clock(&self) {
        let (now, mut clock) = (Instant::now(), lock(&self.clock));
        *clock = Clock { began: now, heard: now, exempt: false, paused_at: now, ..*clock };
    }

    /// Lifts both limits from the current request.
    pub(super) fn exempt(&self) {
        lock(&self.clock).exempt = true;
    }

    /// Finishes when the current request has passed a limit.
    pub(super) async fn expired(&self, silence: Limit, total: Limit) -> Error {
        loop {
            let now = Instant::now();
            let due = {
                let clock = lock(&self.clock);
                let paused = clock.pauses > 0;
                let (heard, began) = if paused { (now, now) } else { (clock.heard, clock.began) };
                let dues = [(later(heard, silence.0), silence), (later(began, total.0), total)];
                dues.into_iter().min_by_key(|(due, _)| *due).filter(|_| !clock.exempt)
            };
            match due {
                Some((due, limit)) if due <= now => return limit.passed(),
                Some((due, _)) => sleep_until(due).await,
                None => std::future::pending().await,
            }
        }
    }

    fn pause(self: Arc<Self>) -> impl Send + Sync {
        let mut clock = lock(&self.clock);
        if clock.pauses == 0 {
            clock.paused_at = Instant::now();
        }
        clock.pauses += 1;
        drop(clock);
        OnDrop::new(move || {
            let mut clock = lock(&self.clock);
            clock.pauses -= 1;
            if clock.pauses == 0 {
                let paused = clock.paused_at.elapsed();
                clock.began += paused;
                clock.heard += paused;
            }
        })
    }
}

impl Limit {
    fn passed(self) -> Error {
        Error::new(ErrorKind::Timeout, format!("no answer within {:?} ({})", self.0, self.1))
    }
}

/// The calls that are under way.
#[derive(Default)]
pub(super) struct Registry(Mutex<BTreeMap<i64, Arc<Caller>>>);

impl Registry {
    fn hold(&self, caller: &Arc<Caller>) {
        if caller.holds.fetch_add(1, Relaxed) == 0 {
            lock(&self.0).insert(caller.id, caller.clone());
        }
    }

    fn release(&self, caller: &Caller) {
        if caller.holds.fetch_sub(1, Relaxed) == 1 {
            lock(&self.0).remove(&caller.id);
        }
    }

    pub fn get(&self, id: i64) -> Option<Arc<Caller>> {
        lock(&self.0).get(&id).cloned()
    }

    /// Whether somebody waits for this call. Starting and negotiating serve all calls.
    pub fn is_awaited(&self, id: Option<i64>) -> bool {
        let callers = lock(&self.0);
        let is_awaited = |caller: &Arc<Caller>| !caller.unattended.load(Relaxed);
        match id.map(|id| callers.get(&id)) {
            Some(None) => false,
            Some(Some(caller)) if caller.options.method != method::INITIALIZE => is_awaited(caller),
            _ => callers.values().any(is_awaited),
        }
    }

    pub fn by_token(&self, token: &RequestId) -> Option<Arc<Caller>> {
        let ours = match token {
            RequestId::String(text) => {
                text.strip_prefix(TOKEN_PREFIX).and_then(|id| id.parse().ok())
            }
            RequestId::Number(_) => None,
        };
        let callers = lock(&self.0);
        let asked =
            ours.and_then(|id| callers.get(&id)).filter(|c| c.options.on_progress.is_some());
        // Or else the token is one that the caller put in `_meta`.
        let has_it = |caller: &&Arc<Caller>| {
            let own = caller.options.meta.get(keys::PROGRESS_TOKEN);
            caller.options.on_progress.is_none()
                && own.is_some_and(|own| RequestId::deserialize(own).is_ok_and(|own| own == *token))
        };
        asked.or_else(|| callers.values().find(has_it)).cloned()
    }

    /// Pauses one call, or if it is not known which is waiting, all that have begun. A call that
    /// begins later, such as one that the handler itself makes, keeps its limits.
    pub fn pause(&self, id: Option<i64>, applies: impl Fn(&Caller) -> bool) -> Pause {
        let callers = lock(&self.0);
        let chosen = callers.range(id.map_or(i64::MIN..=i64::MAX, |id| id..=id)).map(|(_, c)| c);
        Pause::new(Vec::from_iter(chosen.filter(|c| applies(c)).cloned().map(Caller::pause)))
    }
}

impl Connection {
    pub fn caller(&self, options: CallOptions) -> Arc<Caller> {
        let now = Instant::now();
        let clock = Clock { began: now, heard: now, exempt: false, pauses: 0, paused_at: now };
        let (may_have_run, holds) = Default::default();
        let unattended = options.unattended.into();
        Arc::new(Caller {
            id: self.new_id(),
            options,
            may_have_run,
            unattended,
            holds,
            clock: clock.into(),
        })
    }

    /// Lets a call that is under way hear progress past its end, until the result is dropped.
    pub fn keep_hearing(self: &Arc<Self>, caller: &Arc<Caller>) -> impl Send + Sync + use<> {
        let (this, caller) = (self.clone(), caller.clone());
        self.callers.hold(&caller);
        OnDrop::new(move || this.callers.release(&caller))
    }

    /// Counts as a caller who waits for the connection, until the result is dropped.
    pub fn attend(self: &Arc<Self>) -> impl Send + Sync + use<> {
        self.keep_hearing(&self.caller(CallOptions::default()))
    }

    /// Runs all the steps of a call, until they are done, its time is up or the client closes.
    pub async fn run<T, F>(&self, caller: &Arc<Caller>, steps: impl FnOnce() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let closing = self.closing.notified();
        self.check_open().map_err(|closed| closed.during(&caller.options.method))?;
        self.callers.hold(caller);
        let _registered = OnDrop::new(|| {
            caller.leave_unattended();
            self.callers.release(caller);
        });
        let time_is_up = async {
            let Some(timeout) = caller.options.timeout else { return std::future::pending().await };
            Box::pin(sleep_until(later(Instant::now(), timeout))).await;
            Limit(timeout, "the call's timeout").passed()
        };
        let outcome = tokio::select! {
            biased;
            () = closing => Err(Error::closed()),
            outcome = pin!(steps()) => outcome,
            error = time_is_up => Err(error),
        };
        outcome.map_err(|error| {
            error.during(&caller.options.method).with_may_have_run(caller.may_have_run())
        })
    }
}
