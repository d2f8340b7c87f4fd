//! Takes what the server says on its own: notifications, requests, and going away.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::HeaderMap;
use scopeguard::guard;
use serde_json::json;
use serde_json::value::RawValue;

use super::call::CallState;
use super::channel::Channel;
use super::in_flight::InFlight;
use super::progress::ProgressRoutes;
use crate::error::{Error, excerpt};
use crate::intercept::Direction;
use crate::protocol::{
    InputRequest, Notification, NotificationKind, Progress, RawJson, RequestId, RpcError, method,
};
use crate::runtime::{AbortHandle, Instant};
use crate::transport::{Inbox, Outgoing, Pause, Pending, Receiver};
use crate::util::{contain, lock};
use crate::wire::{self, Message, Secrets, headers};

/// How many answers may be on their way out. A server that sends requests faster than it reads
/// the answers gets no more of them.
const MAX_UNSENT_ANSWERS: usize = 4096;

/// What the connection needs of the client above it.
pub(crate) trait Host: Send + Sync {
    /// Whether anyone would look at a progress notification beside the call that it is for.
    fn hears_progress(&self) -> bool;
    fn notified(&self, notification: &Notification);
    /// Notifications may have been missed, so what is remembered of the server may be stale.
    fn report_gap(&self);
    fn lost(&self, cause: &Error);
    fn answer(
        self: Arc<Self>,
        id: RequestId,
        request: InputRequest,
        origin: Option<Arc<CallState>>,
    ) -> BoxFuture<'static, Result<RawJson, RpcError>>;
}

pub(super) struct Inbound {
    pub channel: Arc<Channel>,
    pub progress: Arc<ProgressRoutes>,
    pub host: Weak<dyn Host>,
    /// The server's requests that have not been answered yet.
    handlers: Mutex<HashMap<RequestId, AbortHandle>>,
    unsent_answers: AtomicUsize,
}

impl Receiver for Inbound {
    fn received(self: Arc<Self>, via: &Inbox, message: Message<'_>, bytes: &Bytes) {
        let channel = &self.channel;
        if let Some(observer) =
            channel.observer.as_ref().filter(|_| !matches!(message, Message::Noise))
        {
            observer.show(Direction::Received, bytes);
        }
        let size = || wire::check_decoded_size(bytes, channel.settings.max_decoded_size);
        match message {
            Message::Response { .. } => self.note_life(),
            Message::Notification { method, params } => match size() {
                Ok(()) => self.notified(via, &method, params),
                Err(error) => tracing::warn!(%error, "skipped a notification"),
            },
            Message::Request { id, method, params } => match size() {
                Ok(()) => self.requested(via, id, &method, params),
                Err(error) => self.refuse(via.generation, &id, error.to_string()),
            },
            Message::Noise => tracing::debug!(bytes = bytes.len(), "skipped what is not JSON-RPC"),
        }
    }

    fn took_progress(&self, frame: &[u8]) -> bool {
        let is_only_for_call = self.channel.observer.is_none()
            && self.host.upgrade().is_some_and(|host| !host.hears_progress());
        let Some(progress) = is_only_for_call.then(|| wire::progress::read(frame)).flatten() else {
            return false;
        };
        self.note_life();
        self.progress.deliver(&progress);
        true
    }

    fn lost(&self, generation: u64, cause: Error) {
        if !self.channel.state().lost(generation, cause.clone(), Instant::now()) {
            return;
        }
        tracing::debug!(%cause, "the connection was lost");
        self.stop_handlers();
        self.report_gap();
        self.tell(|host| host.lost(&cause));
    }

    fn report_gap(&self) {
        self.tell(|host| host.report_gap());
        self.channel.subscriptions.gaps.notify_waiters();
    }

    fn note_secrets(&self, secrets: &Secrets) {
        self.channel.observer.iter().for_each(|observer| observer.note_secrets(secrets));
    }

    fn is_awaited(&self, via: &Inbox) -> bool {
        // Starting and negotiating serve all calls.
        match InFlight::of(via).filter(|request| request.call.options.method != method::INITIALIZE)
        {
            Some(request) => request.call.is_attended() && !request.is_abandoned(),
            None => self.channel.is_attended(),
        }
    }

    fn pause(&self, via: &Inbox) -> Pause {
        InFlight::of(via).map(InFlight::pause).unwrap_or_else(|| {
            let (channel, began) = (self.channel.clone(), self.channel.pauses.begin());
            Pause::new(guard((), move |()| channel.pauses.end(began)))
        })
    }
}

impl Inbound {
    pub fn new(channel: Channel, host: Weak<dyn Host>) -> Self {
        let (progress, handlers, unsent_answers) = Default::default();
        Self { channel: Arc::new(channel), progress, host, handlers, unsent_answers }
    }

    /// Whether the server may be waiting for the client.
    pub fn is_answering(&self) -> bool {
        !lock(&self.handlers).is_empty()
    }

    fn notified(&self, via: &Inbox, name: &str, params: Option<&RawValue>) {
        let Some(host) = self.host.upgrade() else { return };
        if name == method::PROGRESS {
            self.note_life();
            if let Some(Ok(progress)) =
                params.map(|raw| wire::decode_lenient::<Progress>(raw.get().as_bytes()))
            {
                self.progress.deliver(&progress);
            }
            if !host.hears_progress() {
                return;
            }
        }
        let notification = Notification::new(name, params.map(wire::keep));
        if let Some(relay) = InFlight::of(via).as_ref().and_then(|origin| origin.call.relay())
            && is_for_relay(&notification)
        {
            return contain(|| relay.notified(&notification));
        }
        if name == method::CANCELLED
            && let NotificationKind::Cancelled(cancelled) = notification.kind()
        {
            let reason = cancelled.reason.as_deref().map(excerpt);
            tracing::debug!(reason, "the server cancelled a request");
            self.take_handler(&cancelled.request_id).inspect(AbortHandle::abort);
        }
        // The host goes first, so that its cache is empty by the time a watcher lists again.
        host.notified(&notification);
        self.channel.subscriptions.deliver(&notification);
    }

    fn requested(
        self: &Arc<Self>,
        via: &Inbox,
        id: RequestId,
        name: &str,
        params: Option<&RawValue>,
    ) {
        let (channel, generation) = (&self.channel, via.generation);
        let (Some(host), Some(runtime)) = (self.host.upgrade(), channel.cleanup.runtime()) else {
            return;
        };
        if !channel.state().is_current(generation) {
            return;
        } else if name == method::PING {
            return self.reply(generation, &id, &Ok(json!({}).into()));
        }
        let (mut handlers, limit) = (lock(&self.handlers), channel.settings.max_server_requests);
        if handlers.contains_key(&id) {
            return;
        } else if handlers.len() >= limit {
            drop(handlers);
            let message = format!("the client is handling {limit} requests (max_server_requests)");
            return self.refuse(generation, &id, message);
        }
        let request = InputRequest { params: params.map(wire::keep), ..InputRequest::new(name) };
        let origin = InFlight::of(via);
        let pause = self.pause_for_question(origin.as_ref());
        let (this, key) = (self.clone(), id.clone());
        let task = runtime.spawn(async move {
            let answer =
                host.answer(id.clone(), request, origin.as_ref().map(|it| it.call.clone()));
            // The stream of an abandoned request is closed, so no withdrawal could come on it.
            let outcome = match &origin {
                Some(origin) => origin.abandoned().run_until_cancelled(answer).await,
                None => Some(answer.await),
            };
            drop(pause);
            // The server may ask again as soon as it has the answer, so room is made first.
            if let (Some(_), Some(outcome)) = (this.take_handler(&id), outcome) {
                this.reply(generation, &id, &outcome);
            }
        });
        handlers.insert(key, task.abort_handle());
    }

    fn pause_for_question(&self, origin: Option<&Arc<InFlight>>) -> Option<Pause> {
        let Some(origin) = origin else {
            let (channel, id) = (self.channel.clone(), self.channel.new_id());
            let began = channel.questions.begin(id);
            return Some(Pause::new(guard((), move |()| channel.questions.end(id, began))));
        };
        // The negotiation keeps its limits, since a handler that calls the client waits for it.
        (origin.call.options.method != method::INITIALIZE).then(|| origin.clone().pause())
    }

    fn refuse(self: &Arc<Self>, generation: u64, id: &RequestId, message: String) {
        self.reply(generation, id, &Err(RpcError::new(RpcError::INTERNAL_ERROR, message)));
    }

    fn reply(
        self: &Arc<Self>,
        generation: u64,
        id: &RequestId,
        outcome: &Result<RawJson, RpcError>,
    ) {
        if self.unsent_answers.load(Relaxed) >= MAX_UNSENT_ANSWERS {
            return;
        }
        let version = self.channel.state().version.clone();
        let headers =
            HeaderMap::from_iter([(headers::PROTOCOL_VERSION, headers::encode(version.as_str()))]);
        let (body, version) = (wire::reply(id, outcome), Some(version));
        let answer = Outgoing { body, id: None, method: None, version, headers, pending: None };
        let this = self.clone();
        self.unsent_answers.fetch_add(1, Relaxed);
        self.channel.cleanup.spawn(async move {
            this.channel.send_quietly(generation, answer).await;
            this.unsent_answers.fetch_sub(1, Relaxed);
        });
    }

    /// The server's silence counts only from the end of its input request.
    fn take_handler(&self, id: &RequestId) -> Option<AbortHandle> {
        self.note_life();
        lock(&self.handlers).remove(id)
    }

    pub fn stop_handlers(&self) {
        let handlers = std::mem::take(&mut *lock(&self.handlers));
        handlers.values().for_each(AbortHandle::abort);
    }

    fn note_life(&self) {
        self.channel.signs_of_life.fetch_add(1, Relaxed);
    }

    fn tell(&self, event: impl FnOnce(&dyn Host)) {
        if let Some(host) = self.host.upgrade() {
            event(host.as_ref());
        }
    }
}

/// The client itself depends on the other kinds.
fn is_for_relay(notification: &Notification) -> bool {
    use NotificationKind::*;
    notification.method() == method::LOG
        || matches!(notification.kind(), ElicitationComplete(_) | Other)
}
