//! Takes what the server says on its own: notifications, requests, and going away.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::json;
use serde_json::value::RawValue;
use tokio::task::AbortHandle;

use super::{Connection, exchange};
use crate::error::Error;
use crate::protocol::{
    InputRequest, Notification, NotificationKind, Progress, ProtocolVersion, RawJson, RequestId,
    RpcError, method,
};
use crate::transport::{Inbox, Pause, Receiver};
use crate::util::lock;
use crate::wire;

/// How many pings and refusals may be on their way out. A server that sends requests faster than
/// it reads the answers gets no more of them.
const MAX_QUICK_ANSWERS: usize = 4096;

/// The server's requests that have not been answered yet.
#[derive(Default)]
pub(super) struct Serving(Mutex<Requests>);

#[derive(Default)]
struct Requests {
    handled: HashMap<RequestId, AbortHandle>,
    quick: HashMap<RequestId, AbortHandle>,
}

impl Serving {
    pub fn stop_all(&self) {
        let Requests { handled, quick } = std::mem::take(&mut *lock(&self.0));
        handled.values().chain(quick.values()).for_each(AbortHandle::abort);
    }

    fn take(&self, id: &RequestId) -> Option<AbortHandle> {
        let mut requests = lock(&self.0);
        requests.handled.remove(id).or_else(|| requests.quick.remove(id))
    }
}

impl Receiver for Connection {
    fn notified(&self, name: &str, params: Option<&RawValue>) {
        let Some(host) = self.host.upgrade() else { return };
        if name == method::PROGRESS {
            if let Some(Ok(progress)) =
                params.map(|raw| wire::decode::<Progress>(raw.get().as_bytes()))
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
        let limit = self.settings.max_server_requests;
        let mut requests = lock(&self.serving.0);
        if requests.handled.contains_key(&id) || requests.quick.contains_key(&id) {
            return;
        }
        if name != method::PING && requests.handled.len() < limit {
            let request =
                InputRequest { params: params.map(wire::keep), ..InputRequest::new(name) };
            let origin = via.call.and_then(|call| self.callers.get(call));
            let (this, pause, key) = (self.clone(), self.callers.pause(via.call), id.clone());
            let task = runtime.spawn(async move {
                let outcome = host.answer(request, origin).await;
                drop(pause);
                this.reply(id, outcome).await;
            });
            requests.handled.insert(key, task.abort_handle());
        } else if requests.quick.len() < MAX_QUICK_ANSWERS {
            let outcome = if name == method::PING {
                Ok(json!({}).into())
            } else {
                let message =
                    format!("the client is handling {limit} requests (max_server_requests)");
                Err(RpcError::new(RpcError::INTERNAL_ERROR, message))
            };
            let task = runtime.spawn(self.clone().reply(id.clone(), outcome));
            requests.quick.insert(id, task.abort_handle());
        }
    }

    fn lost(&self, generation: u64, cause: Error) {
        self.lose(generation, cause);
    }

    fn missed(&self) {
        self.disturb();
    }

    fn pause(&self, call: Option<i64>) -> Pause {
        self.callers.pause(call)
    }
}

impl Connection {
    async fn reply(self: Arc<Self>, id: RequestId, outcome: Result<RawJson, RpcError>) {
        let speaking = lock(&self.state).speaking.clone();
        let version = speaking.unwrap_or(ProtocolVersion::LATEST_LEGACY);
        self.send_quietly(exchange::answer(wire::reply(&id, &outcome), version)).await;
        self.serving.take(&id);
    }
}
