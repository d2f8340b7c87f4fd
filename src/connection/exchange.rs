//! One trip over the wire: stamped, timed, traced, and cancelled if it is abandoned.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use tokio::time::timeout;
use tracing::{Instrument, Span};

use super::caller::Limit;
use super::{Caller, Connection, Link, Request, trace};
use crate::error::Result;
use crate::protocol::{ProtocolVersion, keys, method};
use crate::util::{OnDrop, lock};
use crate::wire::{self, Members, Outgoing, Response, headers};

impl Connection {
    /// Sends a request once. A JSON-RPC error comes back as `Err`.
    pub(super) async fn exchange(
        self: &Arc<Self>,
        link: &Link,
        request: &Request,
        caller: &Arc<Caller>,
        silence: Limit,
    ) -> Result<Response> {
        let id = self.new_id();
        let span = trace::span(id, request, &link.version);
        let outgoing = self.encode(id, link, request, caller, &span);
        trace::payload(&self.settings, &span, "sent", &outgoing.body);

        let _tapped = request.tap.as_ref().map(|tap| self.taps.subscription(id, caller, tap));
        let cancel = OnDrop::new(|| self.cancel(id, link, request, caller));
        caller.start_clock();
        if request.method == method::TASK_RESULT {
            caller.exempt();
        }
        let total = Limit(self.settings.max_request_time, "max_request_time");
        let outcome = tokio::select! {
            biased;
            outcome = self.transport.request(outgoing).instrument(span.clone()) => outcome,
            error = caller.expired(silence, total) => Err(error),
        };
        // Without an answer, the server may still be at work.
        if !outcome.as_ref().is_err_and(|error| error.may_have_run() && error.status().is_none()) {
            cancel.disarm();
        }
        let outcome = outcome.and_then(|response| {
            trace::payload(&self.settings, &span, "received", response.as_bytes());
            response.error().map_or(Ok(response), |error| Err(error.into()))
        });
        outcome.map_err(|error| {
            let may_have_run =
                error.may_have_run() && !link.was_refused(&error, self.transport.properties());
            trace::failed(&span, error.during(&request.method).with_may_have_run(may_have_run))
        })
    }

    /// Sends a notification on behalf of a call.
    pub async fn notify(&self, link: &Link, request: &Request, caller: &Caller) -> Result<()> {
        let mut params = request.params.clone();
        if !caller.options.meta.is_empty() {
            params = params.with("_meta", &caller.options.meta);
        }
        let message =
            self.outgoing(wire::notification(&request.method, &params), link, request, caller);
        let sent = self.bounded(caller, self.request_timeout(), self.transport.send(message)).await;
        sent.map_err(|error| error.during(&request.method))
    }

    /// Sends a request in the background, for a call that is over and cannot wait for it.
    pub fn send_later(self: &Arc<Self>, request: Request, caller: Arc<Caller>) {
        let (this, Some(link)) = (self.clone(), self.live_link()) else { return };
        self.chores.spawn(async move {
            let _ = this.exchange(&link, &request, &caller, this.request_timeout()).await;
        });
    }

    pub(super) fn request_timeout(&self) -> Limit {
        Limit(self.settings.request_timeout, "request_timeout")
    }

    pub(super) fn discover_timeout(&self) -> Limit {
        Limit(self.settings.discover_timeout, "discover_timeout")
    }

    /// Limits a step that is not a request, without counting time spent on a login.
    pub(super) async fn bounded<T>(
        &self,
        caller: &Caller,
        limit: Limit,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        caller.start_clock();
        tokio::select! {
            biased;
            outcome = step => outcome,
            error = caller.expired(limit, limit) => Err(error),
        }
    }

    /// Sends a message for which no caller waits, unless its connection has been replaced.
    pub(super) async fn send_quietly(&self, generation: u64, message: Outgoing) {
        if !self.is_running(generation) {
            return;
        }
        if let Ok(Err(error)) =
            timeout(self.settings.request_timeout, self.transport.send(message)).await
        {
            tracing::debug!(%error, "a message was not delivered");
        }
    }

    fn encode(
        &self,
        id: i64,
        link: &Link,
        request: &Request,
        caller: &Caller,
        span: &Span,
    ) -> Outgoing {
        let own = &caller.options.meta;
        let token = caller.progress_token().filter(|_| request.method == caller.options.method);
        // A gateway may pass on a whole `_meta`, with the stamp of the client before it.
        let ours = |key: &str| match key {
            keys::PROTOCOL_VERSION | keys::CLIENT_INFO | keys::CLIENT_CAPABILITIES => true,
            keys::PROGRESS_TOKEN => token.is_some(),
            _ => false,
        };
        let mut meta = Members::default().with_all(own.iter().filter(|(key, _)| !ours(key)));
        if let Some(token) = &token {
            meta = meta.with(keys::PROGRESS_TOKEN, token);
        }
        if link.era.stamps_log_level()
            && let Some(level) = &lock(&self.wishes).level
            && !own.contains_key(keys::LOG_LEVEL)
        {
            meta = meta.with(keys::LOG_LEVEL, level);
        }
        let meta = trace::propagate(span, own, meta);
        let params = [&request.params, &request.step];
        let body = wire::request(id, &request.method, &params, &[&link.stamp, &meta]);
        Outgoing { id: Some(id), ..self.outgoing(body, link, request, caller) }
    }

    fn outgoing(&self, body: Bytes, link: &Link, request: &Request, caller: &Caller) -> Outgoing {
        let version = (request.method != method::INITIALIZE).then(|| link.version.clone());
        let mut headers = HeaderMap::new();
        if self.transport.properties().carries_headers {
            // Room for what the transport adds, too.
            headers.reserve(8 + caller.options.headers.len());
            for (name, value) in &caller.options.headers {
                headers.insert(name, value.clone());
            }
            if version.is_some() {
                headers.insert(headers::PROTOCOL_VERSION, link.version_header.clone());
            }
            link.era.mirror(request, &mut headers);
        }
        let method = Some(Cow::clone(&request.method));
        Outgoing { body, id: None, method, version, headers, call: Some(caller.id) }
    }

    fn cancel(self: &Arc<Self>, id: i64, link: &Link, request: &Request, caller: &Caller) {
        // A server that is not initialized may not survive a notification.
        let negotiating = matches!(request.method.as_ref(), method::INITIALIZE | method::DISCOVER);
        if negotiating
            || !link.era.announces_cancellation(self.transport.properties())
            || !self.is_current(link.generation)
        {
            return;
        }
        let notice = Request::new(method::CANCELLED).with("requestId", &id);
        let body = wire::notification(&notice.method, &notice.params);
        let message = Outgoing { call: None, ..self.outgoing(body, link, &notice, caller) };
        let (this, generation) = (self.clone(), link.generation);
        self.chores.spawn(async move { this.send_quietly(generation, message).await });
    }
}

/// The answer to a request of the server's.
pub(super) fn answer(body: Bytes, version: ProtocolVersion) -> Outgoing {
    let headers =
        HeaderMap::from_iter([(headers::PROTOCOL_VERSION, headers::encode(version.as_str()))]);
    Outgoing { body, id: None, method: None, version: Some(version), headers, call: None }
}
