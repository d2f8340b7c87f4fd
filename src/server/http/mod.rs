//! Serving over HTTP. This file has what both transports share: an endpoint's sessions, and
//! reading a POST.

mod access;
pub mod listener;
mod reply;
pub mod service;
mod sse;
mod streamable;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use self::reply::Refusal;
use super::auth::{Identity, random_id};
use super::dispatch;
use super::dispatch::link::{Link, ServerCore};
use super::message::budget::Lease;
use super::message::output::Outlet;
use super::message::{Incoming, Messages};
use super::options::ServerOptions;
use super::pending::Lifetime;
use super::request::caller::Peer;
use super::session::{OwnedSession, Session};
use crate::error::Error;
use crate::util::lock;
use crate::wire::mapped;

/// No request is taken for a stream that has this many bytes unread.
const UNREAD_OUTPUT: usize = 128 * 1024;

/// How many requests of one batch run at once.
const BATCH_WINDOW: usize = 32;

pub struct Endpoint {
    pub core: ServerCore,
    pub sessions: Arc<Sessions>,
    pub lifetime: Lifetime,
}

impl Endpoint {
    pub fn new(core: ServerCore) -> Self {
        Self { lifetime: core.shared.shutdown.lifetime(), sessions: Arc::default(), core }
    }

    /// The same sessions and lifetime, with other settings or another backend.
    pub fn with_core(&self, core: ServerCore) -> Self {
        Self { core, sessions: self.sessions.clone(), lifetime: self.lifetime.clone() }
    }

    pub async fn read(&self, headers: &HeaderMap, body: Body) -> Result<Messages, Refusal> {
        let shut_down = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shut down");
        let reading = read_messages(headers, body, &self.core);
        let read = self.lifetime.stopped.run_until_cancelled(reading).await;
        let messages = read.ok_or_else(shut_down)??;
        // A call that is finishing may still need the answer to an input request.
        if messages.has_requests() && self.lifetime.draining.is_cancelled() {
            return Err(shut_down());
        }
        Ok(messages)
    }

    pub fn link(&self, session: Arc<Session>, peer: Peer, outlet: Outlet) -> Arc<Link> {
        let (core, lifetime) = (self.core.clone(), self.lifetime.clone());
        Arc::new(Link { core, session, peer, outlet, lifetime, remote: true })
    }
}

/// Hands the messages in no faster than the client reads the responses, until the session ends.
pub async fn feed(link: Arc<Link>, messages: Messages) {
    let window = Arc::new(Semaphore::new(BATCH_WINDOW));
    let feed = async {
        for message in messages {
            let mut turn = None;
            if matches!(message, Incoming::Request(_) | Incoming::Invalid(..)) {
                turn = window.clone().acquire_owned().await.ok();
                link.outlet.below(UNREAD_OUTPUT).await;
            }
            dispatch::receive(&link, message, turn);
            tokio::task::consume_budget().await;
        }
    };
    tokio::select! {
        biased;
        () = link.session.closed() => {}
        () = feed => {}
    }
}

/// So much must arrive in each `stall_timeout`, or a byte now and then would hold memory for good.
const LEAST_PROGRESS: usize = 64 * 1024;

/// A larger body is [`mapped`], and the copy that is made of it counts too.
const LARGE_BODY: usize = 128 << 10;

fn copy_size(body_size: usize) -> usize {
    if body_size > LARGE_BODY { body_size } else { 0 }
}

/// Reads the body of a POST, within the limits on size, memory and time.
async fn read_messages(
    headers: &HeaderMap,
    body: Body,
    core: &ServerCore,
) -> Result<Messages, Refusal> {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        let message = "the content type must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let (limit, stall) = (core.options.max_message_size, core.options.stall_timeout);
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, Error::too_large(limit));
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > limit {
        return Err(too_large());
    }
    let stalled = |_| {
        let message = format!("the body made no progress for {stall:?} (stall_timeout)");
        Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
    };
    let lease = Lease::new(Some(core.shared.budget.clone()), core.options.buffer_limit());
    let (mut chunks, mut text) = (body.into_data_stream(), Vec::new());
    let (mut progress_at, mut progress_size) = (Instant::now(), 0);
    loop {
        let left = stall.saturating_sub(progress_at.elapsed());
        let Some(chunk) = timeout(left, chunks.next()).await.map_err(stalled)? else { break };
        let chunk =
            chunk.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body broke off"))?;
        let size = text.len() + chunk.len();
        if size > limit {
            return Err(too_large());
        }
        // Counted as it arrives, since a client can announce any length for free.
        (lease.grow_to(size + copy_size(size)))
            .map_err(|full| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, full.message))?;
        if announced.max(text.len()) > LARGE_BODY {
            mapped::reserve(&mut text);
        }
        text.extend_from_slice(&chunk);
        if text.len() >= progress_size + LEAST_PROGRESS {
            (progress_at, progress_size) = (Instant::now(), text.len());
        }
    }
    let (lease, size) = (Arc::new(lease), text.len());
    let messages = Messages::new(&text.into(), lease.clone(), &core.options);
    // Only the copy is left, unless a batch still needs the body.
    if !messages.is_batch() {
        lease.shrink(copy_size(size));
    }
    Ok(messages)
}

/// The open sessions of one endpoint.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Open>>);

struct Open {
    session: OwnedSession,
    owner: Option<Identity>,
}

impl Sessions {
    /// Gives the session an id. Many clients go away without ending theirs, so at the limit an idle
    /// one makes room.
    pub fn open(
        &self,
        session: OwnedSession,
        owner: Option<Identity>,
        options: &ServerOptions,
    ) -> Result<String, Refusal> {
        let id =
            random_id().map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
        let mut sessions = lock(&self.0);
        if sessions.len() >= options.max_sessions
            && let Some(spare) = session_to_end(&sessions, options)
        {
            sessions.remove(&spare);
        }
        if sessions.len() >= options.max_sessions {
            let message = format!("{} sessions are open (max_sessions)", sessions.len());
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        sessions.insert(id.clone(), Open { session, owner });
        Ok(id)
    }

    /// A session is known only to the identity that opened it.
    pub fn find(&self, id: &str, caller: Option<&Identity>) -> Result<Arc<Session>, Refusal> {
        let sessions = lock(&self.0);
        let open = sessions.get(id).ok_or_else(unknown_session)?;
        let is_owner = open.owner.as_ref().map(Identity::name) == caller.map(Identity::name);
        if !is_owner || open.session.is_closed() {
            return Err(unknown_session());
        }
        open.session.touch();
        Ok(open.session.clone())
    }

    pub fn close(&self, id: &str) {
        let _closed_unlocked = lock(&self.0).remove(id);
    }
}

/// The session that has been idle longest, of the identity that has the most. So one identity's
/// flood of sessions ends its own.
fn session_to_end(sessions: &HashMap<String, Open>, options: &ServerOptions) -> Option<String> {
    let mut counts = HashMap::<_, usize>::new();
    for open in sessions.values() {
        *counts.entry(open.owner.as_ref().map(Identity::name)).or_default() += 1;
    }
    let spare = sessions.iter().filter_map(|(id, open)| {
        let is_closed = open.session.is_closed();
        let idle = open
            .session
            .idle_time()
            .filter(|idle| is_closed || *idle >= options.session_idle_timeout)?;
        Some((is_closed, counts.get(&open.owner.as_ref().map(Identity::name)), idle, id))
    });
    spare.max().map(|(.., id)| id.clone())
}

pub fn unknown_session() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "there is no such session, or it has ended")
}
