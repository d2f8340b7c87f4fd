//! Takes what the server says on its own: notifications, requests, and going away.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde_json::json;
use serde_json::value::RawValue;
use tokio::task::AbortHandle;

use super::{Connection, exchange};
use crate::error::{Error, excerpt};
use crate::protocol::{
    InputRequest, Notification, NotificationKind, Progress, ProtocolVersion, RawJson, RequestId,
    RpcError, method,
};
use crate::transport::{Inbox, Pause, Receiver};
use crate::util::lock;
use crate::wire;

/// How many answers may be on their way out. A server that sends requests faster than it reads
/// the answers gets no more of them.
const MAX_UNSENT_ANSWERS: usize = 4096;

/// The server's requests that have not been answered yet.
#[derive(Default)]
pub(super) struct Serving {
    handlers: Mutex<HashMap<RequestId, AbortHandle>>,
    unsent: AtomicUsize,
}

impl Serving {
    pub fn stop_all(&self) {
        let handlers = std::mem::take(&mut *lock(&self.handlers));
        handlers.values().for_each(AbortHandle::abort);
    }

    fn take(&self, id: &RequestId) -> Option<AbortHandle> {
        lock(&self.handlers).remove(id)
    }
}

impl Receiver for Connection {
    fn notified(&self, name: &str, params: Option<&RawValue>) {
        let Some(host) = self.host.upgrade() else { return };
        if name == method::PROGRESS {
            if let Some(Ok(progress)) = params.map(|raw| wire::decode_text::<Progress>(raw.get()))
                && let Some(caller) = self.callers.by_token(&progress.progress_token)
            {
                caller.progressed(&progress);
            }
            if !host.hears_progress() {
                return;
            }
        }
        let notification = Notification::new(name, params.map(wire::keep));
        if name == method::CANCELLED
            && let NotificationKind::Cancelled(cancelled) = notification.kind()
        {
            let reason = cancelled.reason.as_deref().map(excerpt);
            tracing::debug!(reason, "the server cancelled a request");
            self.serving.take(&cancelled.request_id).inspect(AbortHandle::abort);
        }
        // The host goes first, so that its cache is empty by the time a watcher lists again.
        host.notified(&notification);
        self.taps.deliver(&notification);
    }

    fn requested(
        self: Arc<Self>,
        via: &Inbox,
        id: RequestId,
        name: &str,
        params: Option<&RawValue>,
    ) {
        let (Some(host), Some(runtime)) = (self.host.upgrade(), self.chores.runtime()) else {
            return;
        };
        if !self.is_current(via.generation) {
            return;
        }
        let (limit, generation) = (self.settings.max_server_requests, via.generation);
        if name == method::PING {
            return self.reply(generation, &id, &Ok(json!({}).into()));
        }
        let mut handlers = lock(&self.serving.handlers);
        if handlers.contains_key(&id) {
            return;
        } else if handlers.len() >= limit {
            let message = format!("the client is handling {limit} requests (max_server_requests)");
            drop(handlers);
            return self.reply(
                generation,
                &id,
                &Err(RpcError::new(RpcError::INTERNAL_ERROR, message)),
            );
        }
        let request = InputRequest { params: params.map(wire::keep), ..InputRequest::new(name) };
        let origin = via.call.and_then(|call| self.callers.get(call));
        // The negotiation keeps its limits, since a handler that calls the client waits for it.
        let pause = self.callers.pause(via.call, |call| call.options.method != method::INITIALIZE);
        let (this, key) = (self.clone(), id.clone());
        let task = runtime.spawn(async move {
            let outcome = host.answer(request, origin).await;
            drop(pause);
            // The server may ask again as soon as it has the answer, so room is made first.
            if this.serving.take(&id).is_some() {
                this.reply(generation, &id, &outcome);
            }
        });
        handlers.insert(key, task.abort_handle());
    }

    fn lost(&self, generation: u64, cause: Error) {
        self.lose(generation, cause);
    }

    fn missed(&self) {
        self.disturb();
    }

    fn is_awaited(&self, call: Option<i64>) -> bool {
        self.callers.is_awaited(call)
    }

    fn pause(&self, call: Option<i64>) -> Pause {
        self.callers.pause(call, |_| true)
    }
}

impl Connection {
    fn reply(
        self: &Arc<Self>,
        generation: u64,
        id: &RequestId,
        outcome: &Result<RawJson, RpcError>,
    ) {
        if self.serving.unsent.load(Relaxed) >= MAX_UNSENT_ANSWERS {
            return;
        }
        let speaking = lock(&self.state).speaking.clone();
        let version = speaking.unwrap_or(ProtocolVersion::LATEST_LEGACY);
        let (this, answer) = (self.clone(), exchange::answer(wire::reply(id, outcome), version));
        self.serving.unsent.fetch_add(1, Relaxed);
        self.chores.spawn(async move {
            this.send_quietly(generation, answer).await;
            this.serving.unsent.fetch_sub(1, Relaxed);
        });
    }
}
