//! One trip over the wire: stamped, timed, traced, and cancelled if it is abandoned.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Either, FutureExt};
use http::HeaderMap;
use memchr::memmem;
use scopeguard::guard;
use serde::Deserialize;
use tracing::{Instrument, Span};

use super::call::CallState;
use super::channel::Channel;
use super::in_flight::InFlight;
use super::link::Link;
use super::request::{Expects, Request, Tap};
use super::settings::Settings;
use super::time::{Limit, Rank, Timer};
use super::{negotiate, progress, stateless};
use crate::error::{Error, ErrorKind, Result};
use crate::intercept::Direction;
use crate::protocol::{NotificationKind, RpcError, keys, method};
use crate::runtime::{Instant, sleep, timeout_at};
use crate::trace::{self, Facts, Operation, Side};
use crate::transport::Outgoing;
use crate::util::later;
use crate::wire::{self, Members, Response, headers};

/// How long a stream that is already open gets to finish, once its session is known to be gone.
const SESSION_END_GRACE: Duration = Duration::from_secs(1);

/// On modern Streamable HTTP, closing the stream is the cancellation. It stays open this long after
/// sending, in case the response names a task.
const TASK_ID_WAIT: Duration = Duration::from_secs(2);

/// One request on one link.
#[derive(Clone, Copy)]
pub(super) struct Exchange<'a> {
    pub channel: &'a Arc<Channel>,
    pub link: &'a Link,
    pub call: &'a Arc<CallState>,
}

/// The transport's part of an exchange. Dropping it unanswered cancels the request.
struct Trip<'a> {
    exchange: Exchange<'a>,
    id: i64,
    method: &'a str,
    in_flight: &'a InFlight,
    is_settled: bool,
    /// Set for a request that may become a task, whose response is still wanted after a drop.
    task_response: Option<(BoxFuture<'static, Result<Response>>, Instant)>,
}

impl Exchange<'_> {
    /// Sends a request once. A JSON-RPC error comes back as `Err`.
    pub async fn send(self, request: &Request, silence: Limit) -> Result<Response> {
        let Self { channel, link, call } = self;
        let (id, in_flight) = (channel.new_id(), InFlight::new(call));
        let is_request = !matches!(request.expects, Expects::Nothing);
        let mut operation =
            Operation::start(Side::Client, || self.facts(is_request.then_some(id), request));
        let span = &operation.span;
        let mut message = self.encode(is_request.then_some(id), request, span);
        message.pending = Some(in_flight.clone());
        trace_payload(&channel.settings, span, "sent", &message.body);

        let _tapped = match &request.expects {
            Expects::Subscription(tap) => Some(tap_listen(channel, id, tap, &in_flight)),
            _ => None,
        };
        if matches!(request.expects, Expects::LateResponse) {
            in_flight.exempt();
        }
        let (method, in_flight) = (&*request.method, &*in_flight);
        let is_settled = !is_request;
        let mut trip =
            Trip { exchange: self, id, method, in_flight, is_settled, task_response: None };
        let response = if matches!(request.expects, Expects::ResponseOrTask) {
            let channel = channel.clone();
            let response = async move { channel.transmit(message).await }.boxed();
            Either::Left(&mut trip.task_response.insert((response, Instant::now())).0)
        } else {
            Either::Right(channel.transmit(message))
        };
        let timer = self.timer(id, method, in_flight, silence);
        let finished = tokio::select! {
            biased;
            outcome = response.instrument(span.clone()) => Ok(outcome),
            error = timer.expired() => Err(error),
            error = session_ended(link) => Err(error),
        };
        trip.task_response.take_if(|_| finished.is_ok());
        let outcome = finished.and_then(|outcome| outcome);
        // Without an answer, the server may still be at work.
        trip.is_settled |=
            !outcome.as_ref().is_err_and(|e| e.may_have_run() && e.status().is_none());

        let outcome =
            outcome.and_then(|it| if is_request { self.receive(it, span) } else { Ok(it) });
        if operation.is_recorded() {
            self.record(&mut operation, method, &outcome);
        }
        outcome.map_err(|error| {
            let was_refused = link.was_refused(&error, channel.transport.properties());
            let may_have_run = error.may_have_run() && !was_refused;
            error.during(method).with_may_have_run(may_have_run)
        })
    }

    fn facts<'r>(&'r self, id: Option<i64>, request: &'r Request) -> Facts<'r> {
        Facts {
            id: id.map(|id| id.to_string()),
            method: &request.method,
            name: request.name.as_deref(),
            version: &self.link.version,
            server_name: self.link.server.as_ref().map(|server| &*server.server_info.name),
            network: trace::network(self.channel.transport.location()),
        }
    }

    #[cold]
    fn record(self, operation: &mut Operation, method: &str, outcome: &Result<Response>) {
        #[derive(Deserialize)]
        struct Flag {
            #[serde(rename = "isError")]
            is_error: bool,
        }

        // The negotiation asks in order to learn the server's revision, so a refusal is an answer.
        let is_probe = method == method::DISCOVER && self.call.options.method == method::INITIALIZE;
        let tells_revision = |error: &Error| {
            negotiate::means_legacy(error)
                || error.rpc().and_then(RpcError::supported_versions).is_some()
        };
        match outcome {
            Err(error) if is_probe && tells_revision(error) => {}
            Err(error) => operation.failed(error),
            Ok(response)
                if matches!(method, method::CALL_TOOL | method::TASK_RESULT)
                    && memmem::find(response.as_bytes(), b"\"isError\"").is_some()
                    && response.result().is_ok_and(|flag: Flag| flag.is_error) =>
            {
                operation.tool_failed();
            }
            Ok(_) => {}
        }
    }

    fn timer<'t>(&'t self, id: i64, method: &str, own: &'t InFlight, silence: Limit) -> Timer<'t> {
        // The negotiation keeps its limits, since a handler that calls the client waits for it.
        let may_be_asked = self.call.options.method != method::INITIALIZE;
        let rank = Rank { does_work: !method::is_lookup(method), id };
        Timer {
            silence,
            total: self.channel.settings.max_request_time(),
            last_progress: self.call.last_progress(),
            pauses: [&own.pauses, &self.channel.pauses],
            questions: may_be_asked.then_some((&self.channel.questions, rank)),
        }
    }

    fn receive(self, response: Response, span: &Span) -> Result<Response> {
        let Channel { settings, observer, .. } = &**self.channel;
        if let Some(observer) = observer.as_ref().filter(|_| !response.was_delivered) {
            observer.show(Direction::Received, response.as_bytes());
        }
        trace_payload(settings, span, "received", response.as_bytes());
        wire::check_decoded_size(response.as_bytes(), settings.max_decoded_size)?;
        response.error().map_or(Ok(response), |error| Err(error.into()))
    }

    /// Without an id, it is a notification.
    fn encode(self, id: Option<i64>, request: &Request, span: &Span) -> Outgoing {
        let Self { channel, link, call } = self;
        let body = match id {
            Some(id) => {
                let (params, meta) =
                    ([&request.params, &request.extra_params], self.meta(request, span));
                let relayed = call.relay().filter(|_| !link.stamp.is_empty()).map(|relay| {
                    stateless::stamp(&link.version, &channel.settings, &relay.capabilities())
                });
                let stamp = relayed.as_ref().unwrap_or(&link.stamp);
                wire::request(id, &request.method, &params, &[stamp, &meta])
            }
            None if call.options.meta.is_empty() || !call.is_for(&request.method) => {
                wire::notification(&request.method, &request.params)
            }
            None => {
                let params = request.params.clone().with("_meta", &call.options.meta);
                wire::notification(&request.method, &params)
            }
        };
        let version = (request.method != method::INITIALIZE).then(|| link.version.clone());
        let mut headers = HeaderMap::new();
        if channel.transport.properties().carries_headers {
            // Room for what the transport adds, too.
            headers.reserve(8 + call.options.headers.len());
            for (name, value) in &call.options.headers {
                headers.insert(name, value.clone());
            }
            if version.is_some() {
                headers.insert(headers::PROTOCOL_VERSION, link.version_header.clone());
            }
            link.era.mirror(request, &mut headers);
        }
        let method = Some(Cow::clone(&request.method));
        Outgoing { body, id, method, version, headers, pending: None }
    }

    /// The part of `_meta` that differs from request to request.
    #[cfg_attr(not(feature = "opentelemetry"), expect(unused_variables))]
    fn meta(self, request: &Request, span: &Span) -> Members {
        let own = &self.call.options.meta;
        let token = progress::token(self.call).filter(|_| self.call.is_for(&request.method));
        // A gateway may pass on a whole `_meta`, with the stamp of the client before it.
        let ours = |key: &str| match key {
            keys::PROTOCOL_VERSION | keys::CLIENT_INFO | keys::CLIENT_CAPABILITIES => true,
            keys::PROGRESS_TOKEN => token.is_some(),
            _ => false,
        };
        let passed = own.raw_members().filter(|(key, _)| !ours(key));
        let mut meta = passed.fold(Members::default(), |meta, (key, json)| meta.with(&key, &json));
        if let Some(token) = &token {
            meta = meta.with(keys::PROGRESS_TOKEN, token);
        }
        if self.link.era.stamps_log_level()
            && let Some(level) = self.channel.subscriptions.level()
            && !own.contains_key(keys::LOG_LEVEL)
        {
            meta = meta.with(keys::LOG_LEVEL, &level);
        }
        #[cfg(feature = "opentelemetry")]
        for (key, value) in trace::otel::context_members(span) {
            if !own.contains_key(&key) {
                meta = meta.with(&key, &value);
            }
        }
        meta
    }
}

impl Drop for Trip<'_> {
    fn drop(&mut self) {
        if self.is_settled {
            return;
        }
        self.in_flight.abandoned().cancel();
        let Exchange { channel, link, call } = self.exchange;
        // A server that is not initialized may not survive a notification.
        let negotiating = matches!(self.method, method::INITIALIZE | method::DISCOVER);
        if negotiating || !channel.state().is_current(link.generation) {
            return;
        }
        let notice = link.era.announces_cancellation(channel.transport.properties()).then(|| {
            let notice = Request::new(method::CANCELLED).with("requestId", &self.id);
            self.exchange.encode(None, &notice, &Span::none())
        });
        if notice.is_none() && self.task_response.is_none() {
            return;
        }
        let abandoned =
            Abandoned { channel: channel.clone(), call: call.clone(), generation: link.generation };
        match self.task_response.take() {
            Some((response, sent)) => {
                channel.cleanup.spawn(abandoned.cancel_task(response, sent, notice))
            }
            None => channel.cleanup.spawn(async move { abandoned.announce(notice).await }),
        }
    }
}

/// What is left of a request that was given up on.
struct Abandoned {
    channel: Arc<Channel>,
    call: Arc<CallState>,
    generation: u64,
}

impl Abandoned {
    async fn announce(&self, notice: Option<Outgoing>) {
        if let Some(notice) = notice {
            self.channel.send_quietly(self.generation, notice).await;
        }
    }

    /// Waits for the id of the task that the request may have become, and cancels that.
    async fn cancel_task(
        self,
        mut response: BoxFuture<'static, Result<Response>>,
        sent: Instant,
        mut notice: Option<Outgoing>,
    ) {
        let Self { channel, call, .. } = &self;
        let Some(link) = channel.state().last_link().cloned() else { return };
        let limit = channel.settings.request_timeout();
        // A server that was asked for a task would take the notice as a reason not to name it.
        let wait = match (link.era.tasks_are_opt_in(), &notice) {
            (false, None) => TASK_ID_WAIT,
            (false, Some(_)) => {
                self.announce(notice.take()).await;
                limit.0
            }
            (true, _) => limit.0,
        };
        let Ok(Ok(response)) = timeout_at(later(sent, wait), &mut response).await else {
            return self.announce(notice).await;
        };
        if wire::check_decoded_size(response.as_bytes(), channel.settings.max_decoded_size).is_ok()
            && let Ok(kind) = response.result_type()
            && let Ok(Some(task)) = link.era.created_task(&response, kind, true)
        {
            let cancel = Request::about(method::CANCEL_TASK, &task.task_id);
            let cancel = Exchange { channel, link: &link, call }.send(&cancel, limit);
            let _ = channel.cleanup.in_turn(cancel).await;
        }
    }
}

/// Passes the notifications of `listen` request `id` to `tap`, until the result is dropped.
fn tap_listen<'a>(
    channel: &'a Channel,
    id: i64,
    tap: &Tap,
    in_flight: &Arc<InFlight>,
) -> impl Send + use<'a> {
    let (tap, in_flight) = (tap.clone(), in_flight.clone());
    let tap = Arc::new(move |kind| {
        if matches!(kind, NotificationKind::Acknowledged(_)) {
            in_flight.exempt();
        }
        tap(kind);
    });
    channel.subscriptions.tap_listen(id, Some(tap));
    guard((), move |()| channel.subscriptions.tap_listen(id, None))
}

/// Finishes when a request that the link's session had accepted can no longer expect its answer.
async fn session_ended(link: &Link) -> Error {
    let Some(session) = &link.session else { return std::future::pending().await };
    session.gone.cancelled().await;
    Box::pin(sleep(SESSION_END_GRACE)).await;
    Error::new(ErrorKind::ConnectionLost, "the session ended before the response")
}

fn trace_payload(settings: &Settings, span: &Span, direction: &str, message: &[u8]) {
    if settings.trace_payloads {
        let payload = || String::from_utf8_lossy(message);
        tracing::debug!(target: "mcp_dial", parent: span, payload = %payload(), "{direction}");
    }
}
