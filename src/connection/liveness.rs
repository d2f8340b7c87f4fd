//! Settles whether a session or a peer is gone. The evidence is always a ping, never the words of
//! an error: a tool that has run may fail with any words, and any status.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::StatusCode;
use scopeguard::guard;

use super::call::{CallOptions, CallState};
use super::channel::Channel;
use super::exchange::Exchange;
use super::link::{Link, SessionCheck, SessionHealth};
use super::request::Expects;
use super::time::Limit;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{RpcError, method};
use crate::runtime::{AbortOnDropHandle, Instant, sleep_until};
use crate::util::{later, lock, spawn_on};

/// The longest that a failed call waits to learn whether its session is gone.
const SESSION_CHECK_TIME: Duration = Duration::from_secs(5);

/// Looks into the failure of a request in a session. If a ping fails the same way, the session is
/// given up, and a request that was refused with it never ran.
pub(super) async fn check_session(exchange: Exchange<'_>, method: &str, error: Error) -> Error {
    let Exchange { channel, link, .. } = exchange;
    let Some(session) = &link.session else { return error };
    // A server may also report a lost session as an ordinary JSON-RPC error.
    let is_plain_error = error.status().is_none() && session.has_id && method != method::PING;
    // Or it may answer as it does to bad credentials, or with 410.
    let is_denial = error.status().is_some_and(|status| matches!(status.as_u16(), 401 | 403 | 410));
    if !(is_refusal(&error) || is_denial || is_plain_error && may_be_about_session(&error)) {
        return error;
    }
    let is_not_found = error.status() == Some(StatusCode::NOT_FOUND);
    match ping_session(exchange, session).await {
        Some(Err(ping_error)) if is_same(&ping_error, &error) && (is_plain_error || is_denial) => {
            // Other calls are left to finish, since a rate limit or an expired token looks the same.
            let cause = error.clone().with_kind(ErrorKind::SessionExpired);
            channel.inbox(link.generation).lost(cause.and("the session is given up"));
            error.and("a ping failed the same way, so the session is given up")
        }
        Some(Err(ping_error)) if is_same(&ping_error, &error) => {
            session_expired(error).with_may_have_run(false)
        }
        // A session of HTTP+SSE ends with its stream, and then there is none left to ping.
        None if is_not_found && !session.has_id && !channel.state().is_up(link.generation) => {
            session_expired(error).with_may_have_run(false)
        }
        // With no evidence either way, only what does no harm is sent again.
        None if is_not_found => {
            error.with_kind(ErrorKind::SessionExpired).and("the session may be gone")
        }
        _ => error,
    }
}

/// The answer to a ping that was sent after this began, or else the refusal that ended the session.
/// Callers share pings where they can.
async fn ping_session(exchange: Exchange<'_>, session: &SessionHealth) -> Option<Result<()>> {
    let Exchange { channel, link, call } = exchange;
    // Ids only grow, so they order events.
    let began_at_id = channel.new_id();
    let mut last = session.last_check.lock().await;
    let is_old = |last: &SessionCheck| last.id < began_at_id;
    if last.as_ref().is_none_or(is_old) && channel.state().is_up(link.generation) {
        let id = channel.new_id();
        let limit = Limit(SESSION_CHECK_TIME.min(channel.settings.request_timeout), "the check");
        // It needs the call's own credentials, and nothing else of the call.
        let (headers, unattended) = (call.options.headers.clone(), true);
        let call =
            &CallState::new(id, CallOptions { headers, unattended, ..CallOptions::default() });
        let answer = match (Exchange { call, ..exchange }).send(&link.era.ping(), limit).await {
            Err(error) if error.status().is_none() && error.rpc().is_none() => None,
            answer => Some(answer.map(drop)),
        };
        if let Some(Err(refusal)) = &answer
            && is_refusal(refusal)
        {
            channel.inbox(link.generation).lost(session_expired(refusal.clone()));
            session.gone.cancel();
        }
        *last = Some(SessionCheck { id, answer });
    }
    let last = last.as_ref()?;
    last.answer.clone().filter(|answer| answer.is_err() || !is_old(last))
}

/// Servers refuse a lost session with 404, as they should, or with 400.
fn is_refusal(error: &Error) -> bool {
    matches!(error.status(), Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST))
        && error.may_have_run()
        && !error.has_code(RpcError::METHOD_NOT_FOUND)
}

/// Whether it is a JSON-RPC error, other than those that can only be about the request itself.
fn may_be_about_session(error: &Error) -> bool {
    let about_request =
        [RpcError::METHOD_NOT_FOUND, RpcError::INVALID_PARAMS, RpcError::URL_ELICITATION_REQUIRED];
    error.rpc().is_some_and(|rpc| !about_request.contains(&rpc.code)) && error.may_have_run()
}

fn is_same(one: &Error, other: &Error) -> bool {
    let code = |error: &Error| error.rpc().map(|rpc| rpc.code);
    let message = |error: &Error| error.rpc().map(|rpc| rpc.message.clone());
    (one.status(), code(one)) == (other.status(), code(other))
        && (one.status() == Some(StatusCode::NOT_FOUND) || message(one) == message(other))
}

fn session_expired(error: Error) -> Error {
    error.with_kind(ErrorKind::SessionExpired).and("the session is gone")
}

/// Tells a peer that has stopped answering from one that is busy.
///
/// Once a request has gone unanswered for `request_timeout`, with no sign of life since, the peer
/// is pinged. If twice that time passes with still no sign, the next call replaces it. Until that
/// call, a peer that was only busy can still answer and keep its state.
#[derive(Default)]
pub(super) struct Silence {
    /// Spares most calls the lock.
    is_suspected: AtomicBool,
    suspicion: Mutex<Option<Suspicion>>,
    /// The requests under way that were allowed more time than others. A peer may be busy with one.
    long_requests: AtomicUsize,
}

struct Suspicion {
    signs_of_life: u64,
    deadline: Instant,
    _ping: AbortOnDropHandle<()>,
}

impl Silence {
    pub fn allow_long_request(&self) -> impl Send + use<'_> {
        self.long_requests.fetch_add(1, Relaxed);
        guard((), |()| _ = self.long_requests.fetch_sub(1, Relaxed))
    }

    /// A request was given up on. `waited` says whether it had been given the whole timeout.
    pub fn unanswered(&self, channel: &Arc<Channel>, link: &Arc<Link>, waited: bool) {
        let signs_of_life = channel.signs_of_life.load(Relaxed);
        let mut suspicion = lock(&self.suspicion);
        if !(link.is_stateful
            && channel.settings.healing
            && channel.state().is_current(link.generation))
            || suspicion.as_ref().is_some_and(|earlier| earlier.signs_of_life == signs_of_life)
        {
            return;
        }
        let Some(runtime) = channel.cleanup.runtime() else { return };
        let timeout = channel.settings.request_timeout;
        let ping_at = later(Instant::now(), if waited { Duration::ZERO } else { timeout });
        let ping = ping_if_silent(channel.clone(), link.clone(), ping_at, signs_of_life);
        let _ping = AbortOnDropHandle::new(spawn_on(&runtime, ping));
        let deadline = later(ping_at, timeout.saturating_mul(2));
        *suspicion = Some(Suspicion { signs_of_life, deadline, _ping });
        self.is_suspected.store(true, Relaxed);
    }

    pub fn is_suspected(&self) -> bool {
        self.is_suspected.load(Relaxed)
    }

    /// Gives up the link if its peer has stopped answering.
    pub fn judge(&self, channel: &Channel, link: &Link) {
        let signs_of_life = channel.signs_of_life.load(Relaxed);
        let Some(deadline) = lock(&self.suspicion).as_ref().and_then(|suspicion| {
            (suspicion.signs_of_life == signs_of_life).then_some(suspicion.deadline)
        }) else {
            return self.forget();
        };
        if deadline <= Instant::now() && self.long_requests.load(Relaxed) == 0 {
            let message = "the server has stopped answering, even a ping";
            channel.inbox(link.generation).lost(Error::new(ErrorKind::ConnectionLost, message));
            link.session.iter().for_each(|session| session.gone.cancel());
            self.forget();
        }
    }

    pub fn forget(&self) {
        let mut suspicion = lock(&self.suspicion);
        self.is_suspected.store(false, Relaxed);
        *suspicion = None;
    }
}

async fn ping_if_silent(channel: Arc<Channel>, link: Arc<Link>, at: Instant, signs_of_life: u64) {
    sleep_until(at).await;
    if channel.signs_of_life.load(Relaxed) == signs_of_life
        && channel.state().is_current(link.generation)
    {
        let options = CallOptions { unattended: true, ..CallOptions::default() };
        let call = &CallState::new(channel.new_id(), options);
        let ping = link.era.ping().expecting(Expects::LateResponse);
        let exchange = Exchange { channel: &channel, link: &link, call };
        let _ = exchange.send(&ping, channel.settings.request_timeout()).await;
    }
    // The ping has no time limit, so it was answered or it failed. Either ends the suspicion.
    channel.signs_of_life.fetch_add(1, Relaxed);
}
