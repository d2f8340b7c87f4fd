use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use scopeguard::{ScopeGuard, guard};
use tokio::sync::oneshot;

use super::framing::final_object;
use super::inbox::Inbox;
use super::outgoing::Outgoing;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{RequestId, RpcError, method};
use crate::runtime::{sleep, spawn_detached, timeout};
use crate::util::lock;
use crate::wire::{Message, Response, classify};

/// How long a request gets to bring its own answer, before it is blamed for an error that may
/// also be a complaint about a notification.
const IDLESS_ERROR_DELAY: Duration = Duration::from_secs(1);

/// How long a write gets to finish once its reply is in.
const WRITE_GRACE: Duration = Duration::from_millis(100);

const KEPT_ANSWERS: usize = 64;

/// Pairs responses with requests on a channel that they all share.
///
/// Make one for each connection. Pass each request and each one-way message through it, give it
/// every frame that arrives, and tell it when the connection ends. Clones share their state.
#[derive(Clone)]
pub struct Multiplexer(Arc<Router>);

struct Router {
    inbox: Inbox,
    state: Mutex<Requests>,
}

#[derive(Default)]
struct Requests {
    pending: BTreeMap<i64, Waiter>,
    failure: Option<Error>,
    newest_id: i64,
    /// Set to `newest_id` by a message for which nobody waits, and cleared by the answer to a
    /// later request. Until then, a reply without an id may be meant for that message.
    doubt_after: Option<i64>,
    /// Replies without an id, each with whether it is in doubt, and the requests that they can be
    /// for. Once the others have had their own answers, it is clear whose they are.
    unclaimed: Vec<(Result<Response>, bool)>,
    candidates: BTreeSet<i64>,
    /// The ids of the server's requests that were answered last. It counts them apart from ours.
    answered: Vec<i64>,
}

struct Waiter {
    reply: oneshot::Sender<Result<Response>>,
    /// Never match a reply without an id to `listen`, which normally stays pending.
    listens: bool,
    may_have_run: bool,
}

impl Multiplexer {
    /// Makes one that passes on to `inbox` whatever is not a response.
    pub fn new(inbox: Inbox) -> Self {
        Self(Arc::new(Router { inbox, state: Mutex::default() }))
    }

    /// Runs `write`, which must send `request` whole, and waits for the response.
    pub async fn request(
        &self,
        request: &Outgoing,
        write: impl Future<Output = Result<()>>,
    ) -> Result<Response> {
        let id = request.id.ok_or_else(|| Error::new(ErrorKind::InvalidInput, "not a request"))?;
        let (sender, mut reply) = oneshot::channel();
        {
            let mut state = lock(&self.0.state);
            state.check()?;
            state.newest_id = state.newest_id.max(id);
            let listens = request.method() == Some(method::LISTEN);
            // Threads may register out of order, and `hold` looks only past the last candidate.
            if !listens && state.candidates.last().is_some_and(|last| id < *last) {
                state.candidates.insert(id);
            }
            state.pending.insert(id, Waiter { reply: sender, listens, may_have_run: true });
        }
        let abandon = guard((), |()| lock(&self.0.state).abandon(id));
        let mut write = pin!(write);
        let reply = tokio::select! {
            biased;
            written = &mut write => {
                written?;
                reply.await
            }
            // A POST can be answered on the stream before it is acknowledged. If both fail, the
            // write knows better whether the request got out.
            reply = &mut reply => match (timeout(WRITE_GRACE, write).await, reply) {
                (Ok(Err(unwritten)), Ok(Err(_))) => return Err(unwritten),
                (_, reply) => reply,
            },
        };
        ScopeGuard::into_inner(abandon);
        reply.unwrap_or_else(|_| Err(Error::new(ErrorKind::InvalidInput, "an id was used twice")))
    }

    /// Runs `write`, which sends a notification or an answer.
    pub async fn send(&self, write: impl Future<Output = Result<()>>) -> Result<()> {
        {
            let mut state = lock(&self.0.state);
            state.check()?;
            state.doubt_after = Some(state.newest_id);
        }
        write.await
    }

    /// Takes one frame from the server.
    pub fn receive(&self, frame: &Bytes) {
        self.0.inbox.deliver(frame, |id, response| self.route(id, Ok(response)));
    }

    /// Like [`receive`](Self::receive), for a line of a program's output. The reply to a pending
    /// request also counts where it ends a line of something else, such as a progress bar.
    pub(super) fn receive_line(&self, line: &Bytes) {
        if self.0.inbox.try_deliver(line, |id, response| self.route(id, Ok(response))) {
            return;
        }
        if let Some(object) = final_object(line)
            && let Message::Response { id: Some(id) } = classify(&object)
            && id.as_number().is_some_and(|id| lock(&self.0.state).awaits_reply(id))
        {
            self.receive(&object);
        }
    }

    /// Notes an answer of the client's, which the server's log may quote.
    pub(super) fn note_answer(&self, answer: &[u8]) {
        if let Message::Response { id: Some(id) } = classify(answer) {
            let answered = &mut lock(&self.0.state).answered;
            answered.extend(id.as_number());
            answered.drain(..answered.len().saturating_sub(KEPT_ANSWERS));
        }
    }

    /// Takes the start of a frame that passed [`Inbox::max_message_size`], and fails its request.
    pub fn refuse(&self, start: &[u8]) {
        let error = Error::too_large(self.0.inbox.max_message_size);
        match classify(start) {
            Message::Response { id } => self.route(id, Err(error)),
            _ => tracing::warn!(%error, "skipped a message"),
        }
    }

    /// Fails every request, now and later, and reports the loss to the client.
    pub fn fail(&self, cause: Error) {
        let pending = {
            let mut state = lock(&self.0.state);
            if state.failure.is_some() {
                return;
            }
            state.failure = Some(cause.clone());
            std::mem::take(&mut state.pending)
        };
        // The client hears first, so that a caller who tries again gets a new connection.
        self.0.inbox.lost(cause.clone());
        for Waiter { reply, may_have_run, .. } in pending.into_values() {
            let _ = reply.send(Err(cause.clone().with_may_have_run(may_have_run)));
        }
    }

    /// Notes that no byte of a request was written, for the failure that is to come.
    pub(super) fn mark_unsent(&self, id: i64) {
        if let Some(waiter) = lock(&self.0.state).pending.get_mut(&id) {
            waiter.may_have_run = false;
        }
    }

    /// For the task that reads the connection: if that ends with its runtime, this says so.
    pub(super) fn fail_on_drop(&self) -> impl Send + use<> {
        let this = self.clone();
        guard((), move |()| {
            if lock(&this.0.state).failure.is_none() {
                this.fail(Error::new(
                    ErrorKind::ConnectionLost,
                    "the connection's runtime has ended",
                ));
            }
        })
    }

    pub(super) fn inbox(&self) -> &Inbox {
        &self.0.inbox
    }

    fn route(&self, id: Option<RequestId>, reply: Result<Response>) {
        let mut state = lock(&self.0.state);
        match id.map(|id| id.as_number()) {
            Some(Some(id)) => state.answer(id, reply),
            Some(None) => {}
            None => state.hold(reply),
        }
        if state.unclaimed.is_empty() || state.candidates.len() > state.unclaimed.len() {
            return;
        }
        let unclaimed = std::mem::take(&mut state.unclaimed);
        for (id, (reply, doubtful)) in
            std::mem::take(&mut state.candidates).into_iter().zip(unclaimed)
        {
            if doubtful {
                let this = self.clone();
                spawn_detached(async move {
                    sleep(IDLESS_ERROR_DELAY).await;
                    lock(&this.0.state).answer(id, reply);
                });
            } else {
                state.answer(id, reply);
            }
        }
    }
}

impl Requests {
    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |cause| Err(cause.with_may_have_run(false)))
    }

    fn awaits_reply(&self, id: i64) -> bool {
        self.pending.contains_key(&id) && !self.answered.contains(&id)
    }

    fn answer(&mut self, id: i64, reply: Result<Response>) {
        let Some(waiter) = self.pending.remove(&id) else { return };
        let _ = waiter.reply.send(reply);
        self.doubt_after.take_if(|after| id > *after);
        self.candidates.remove(&id);
    }

    /// Keeps a reply without an id, until it is clear whose it is.
    fn hold(&mut self, reply: Result<Response>) {
        let code = reply.as_ref().ok().and_then(Response::error_code);
        let doubtful = self.doubt_after.is_some() && code.is_some();
        // A server that got as far as a request's method has read its id too.
        if !(doubtful && code == Some(RpcError::METHOD_NOT_FOUND)) {
            let newer = self.pending.range(self.candidates.last().map_or(0, |id| id + 1)..);
            self.candidates.extend(newer.filter(|(_, waiter)| !waiter.listens).map(|(id, _)| *id));
            self.unclaimed.push((reply, doubtful));
        }
    }

    fn abandon(&mut self, id: i64) {
        self.pending.remove(&id);
        self.doubt_after = Some(self.newest_id);
        if self.candidates.remove(&id) {
            self.unclaimed.pop();
        }
    }
}

impl fmt::Debug for Multiplexer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Multiplexer").finish_non_exhaustive()
    }
}
