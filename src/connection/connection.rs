//! What the client sees of a connection: it gets a link, sends on it, and sends again where safe.

use std::pin::pin;
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, Shared, join, join_all};
use http::header::AUTHORIZATION;
use scopeguard::{ScopeGuard, guard};
use tracing::Instrument;

use super::call::{CallOptions, CallState};
use super::channel::Channel;
use super::exchange::Exchange;
use super::inbound::{Host, Inbound};
use super::link::Link;
use super::liveness::{self, Silence};
use super::negotiate;
use super::observer::{Observer, OnMessage};
use super::personal::{Personal, PersonalConnections};
use super::progress::ProgressRoute;
use super::request::{Expects, Request};
use super::settings::Settings;
use super::state::{LinkAction, Reason};
use super::subscriptions::Subscriptions;
use super::time::Limit;
use crate::backoff::{Backoff, LONGEST_RETRY_AFTER};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ProtocolVersion, RpcError, method};
use crate::runtime::{Instant, sleep, sleep_until, spawn_detached};
use crate::transport::{Receiver, Transport};
use crate::util::later;
use crate::wire::Response;

const MAX_ATTEMPTS: u32 = 4;

/// The detail of the error for a cursor whose connection has been replaced.
pub(crate) struct StaleCursor;

pub(crate) struct Connection {
    channel: Arc<Channel>,
    inbound: Arc<Inbound>,
    silence: Silence,
    personal: PersonalConnections,
    closed: OnceLock<Shared<BoxFuture<'static, Result<()>>>>,
}

impl Connection {
    pub fn new(
        transport: Box<dyn Transport>,
        settings: Settings,
        on_message: Vec<OnMessage>,
        host: Weak<dyn Host>,
        next_id: Arc<AtomicI64>,
    ) -> Self {
        let inbound = Arc::new_cyclic(|inbound: &Weak<Inbound>| {
            let (observer, receiver) = (Observer::new(on_message), inbound.clone());
            Inbound::new(Channel::new(transport, settings, observer, receiver, next_id), host)
        });
        let (silence, personal, closed) = Default::default();
        Self { channel: inbound.channel.clone(), inbound, silence, personal, closed }
    }

    /// The connection for a call with an `Authorization` of its own, if it must not use this one.
    pub async fn personal(&self, call: &CallState) -> Result<Option<Arc<Personal>>> {
        let Some(authorization) = call.options.headers.get(AUTHORIZATION) else { return Ok(None) };
        let link = match self.last_link() {
            Some(link) => link,
            None => self.initialize(call).await?,
        };
        if link.version.is_modern() {
            return Ok(None);
        }
        Ok(self.personal.get(authorization, || {
            let Channel { transport, settings, observer, next_id, .. } = &*self.channel;
            let transport = transport.for_authorization(authorization)?;
            let settings =
                Settings { protocol_version: Some(link.version.clone()), ..settings.clone() };
            let on_message = observer.as_ref().map(|it| it.callbacks.clone()).unwrap_or_default();
            Some(Self::new(
                transport,
                settings,
                on_message,
                self.inbound.host.clone(),
                next_id.clone(),
            ))
        }))
    }

    pub fn transport(&self) -> &dyn Transport {
        self.channel.transport.as_ref()
    }

    pub fn explain_timeout(&self, error: Error) -> Error {
        self.channel.explain_timeout(error)
    }

    pub fn settings(&self) -> &Settings {
        &self.channel.settings
    }

    pub fn subscriptions(&self) -> &Subscriptions {
        &self.channel.subscriptions
    }

    pub fn last_link(&self) -> Option<Arc<Link>> {
        self.channel.state().last_link().cloned()
    }

    pub fn live_link(&self) -> Option<Arc<Link>> {
        self.channel.state().live_link().cloned()
    }

    pub fn new_call(&self, options: CallOptions) -> Arc<CallState> {
        CallState::new(self.channel.new_id(), options)
    }

    pub fn route_progress(&self, call: &Arc<CallState>) -> Option<ProgressRoute> {
        self.inbound.progress.add(call)
    }

    pub fn report_gap(&self) {
        self.inbound.report_gap();
    }

    /// Runs all the steps of a call, until they are done, its time is up or the client closes.
    pub async fn run<T, F>(&self, call: &CallState, steps: impl FnOnce() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let _left = guard((), |()| call.leave_unattended());
        let time_is_up = async {
            let Some(timeout) = call.options.timeout else { return std::future::pending().await };
            Box::pin(sleep_until(later(Instant::now(), timeout))).await;
            Limit(timeout, "the call's timeout").passed()
        };
        let outcome = tokio::select! {
            biased;
            () = self.channel.closing.cancelled() => Err(Error::closed()),
            outcome = pin!(steps()) => outcome,
            error = time_is_up => Err(self.explain_timeout(error)),
        };
        outcome.map_err(|e| e.during(&call.options.method).with_may_have_run(call.may_have_run()))
    }

    /// Gives a step of several requests the time of one.
    pub async fn bounded<T>(
        &self,
        call: &CallState,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.channel.bounded(call, self.silence_limit(call), step).await
    }

    /// Sends a request, healing the connection first if need be. It is sent again only if it
    /// never ran, if it only reads, or if the caller said that it may be.
    pub async fn send(&self, request: &Request, call: &Arc<CallState>) -> Result<Response> {
        let is_the_call = call.is_for(&request.method);
        let is_tool_call = request.method == method::CALL_TOOL;
        let mut backoff = Backoff::EAGER;
        loop {
            let link = self.link(call).await?;
            if let Some(check) = call.options.before_send.as_ref().filter(|_| is_the_call) {
                check(link.id, &call.options.headers).await?;
                // The transport would send it on the next connection, which was not checked.
                if self.live_link().is_none_or(|live| live.id != link.id) {
                    backoff.fail(None);
                    if backoff.failures() < MAX_ATTEMPTS {
                        continue;
                    }
                    return Err(Error::lost_while_connecting());
                }
            }
            // Without healing, the caller has made the new connection and so knows of it.
            if is_tool_call
                && self.settings().healing
                && let Some(restart) = &mut self.channel.state().restart
            {
                restart.admit(call, request.effect, || self.channel.new_id())?;
            }
            if is_the_call {
                call.count_run();
            }
            let error = match self.send_once(&link, request, call).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            if is_the_call && !error.may_have_run() {
                call.uncount_run();
            }

            let outdated =
                error.has_code(RpcError::UNSUPPORTED_PROTOCOL_VERSION) && !error.may_have_run();
            if outdated {
                self.channel.state().version_refused(&link, error.clone(), Instant::now());
            }
            let is_harmless =
                method::is_repeatable(&request.method) || is_the_call && call.options.idempotent;
            let was_lost = !self.channel.state().is_up(link.generation);
            // A lost session may show as a status that would otherwise be final, such as 401.
            let needs_new_link = outdated || was_lost && is_harmless && error.status().is_some();
            let could_succeed =
                needs_new_link && self.settings().healing || self.may_recover(&error);
            let is_safe = !error.may_have_run() || is_harmless;
            let wait = backoff.fail(error.retry_after());
            // Trying again after a timeout would multiply the limit that the caller set.
            let is_worth_it = backoff.failures() < MAX_ATTEMPTS
                && wait <= LONGEST_RETRY_AFTER
                && error.kind() != ErrorKind::Timeout;
            if !(could_succeed && is_safe && is_worth_it) {
                // This caller hears of the loss, so no later call has to fail for it.
                if is_tool_call
                    && was_lost
                    && let Some(restart) = &mut self.channel.state().restart
                {
                    restart.told(self.channel.new_id());
                }
                return Err(error);
            } else if wait > Duration::ZERO {
                Box::pin(sleep(wait)).await;
            }
        }
    }

    /// Sends a request once, and finds out what its failure says of the server.
    async fn send_once(
        &self,
        link: &Arc<Link>,
        request: &Request,
        call: &Arc<CallState>,
    ) -> Result<Response> {
        let (exchange, limit) =
            (Exchange { channel: &self.channel, link, call }, self.silence_limit(call));
        let usual = self.settings().request_timeout;
        let is_long = limit.0 > usual || matches!(request.expects, Expects::LateResponse);
        let _long = is_long.then(|| self.silence.allow_long_request());
        let is_timed = matches!(request.expects, Expects::Response | Expects::ResponseOrTask);
        // A request that is dropped unanswered also raises the suspicion that the peer is stuck.
        let dropped =
            is_timed.then(|| guard((), |()| self.silence.unanswered(&self.channel, link, false)));
        let outcome = exchange.send(request, limit).await;
        dropped.into_iter().for_each(ScopeGuard::into_inner);
        match outcome {
            Ok(response) => {
                link.note_success(&request.method);
                call.note_secrets(&response.secrets);
                Ok(response)
            }
            Err(error) if error.kind() == ErrorKind::Timeout => {
                self.silence.unanswered(&self.channel, link, limit.0 >= usual);
                Err(error)
            }
            Err(error) => {
                Err(Box::pin(liveness::check_session(exchange, &request.method, error)).await)
            }
        }
    }

    /// Sends a request once and only on a live link, for a call that is over.
    pub async fn send_quietly(&self, request: &Request, call: &Arc<CallState>) {
        let send = async {
            let exchange = Exchange { channel: &self.channel, link: &*self.last_link()?, call };
            let is_up = self.channel.state().is_up(exchange.link.generation);
            is_up.then_some(())?;
            exchange.send(request, self.settings().request_timeout()).await.ok()
        };
        self.channel.cleanup.in_turn(send).await;
    }

    /// Runs what a dropped future cannot wait for. Closing gives it a moment to finish.
    pub fn clean_up(&self, work: impl Future<Output = ()> + Send + 'static) {
        if self.live_link().is_some() {
            self.channel.cleanup.spawn(work);
        }
    }

    /// Whether trying again could get past `error`.
    pub fn may_recover(&self, error: &Error) -> bool {
        error.is_retryable() && (self.settings().healing || self.live_link().is_some())
    }

    /// The link to send on. If there is none, it is negotiated or replaced first.
    pub async fn link(&self, call: &CallState) -> Result<Arc<Link>> {
        if self.silence.is_suspected()
            && !self.inbound.is_answering()
            && let Some(link) = self.live_link()
        {
            self.silence.judge(&self.channel, &link);
        }
        let link = match self.live_link() {
            Some(link) => link,
            None => {
                let reason = Reason::Call { healing: self.settings().healing };
                Box::pin(self.wait_for_link(reason, call.is_attended(), false)).await?
            }
        };
        if link.is_stateful && !call.move_to(link.id) {
            let message = "the cursor has ended with the connection that gave it, so list again";
            return Err(Error::new(ErrorKind::SessionExpired, message).with_detail(StaleCursor));
        }
        Ok(link)
    }

    pub async fn initialize(&self, call: &CallState) -> Result<Arc<Link>> {
        self.wait_for_link(Reason::Initialize, call.is_attended(), false).await
    }

    /// Negotiates for a new client. This needs no task, as giving up on it ends the client too.
    pub async fn connect(&self) -> Result<()> {
        self.wait_for_link(Reason::Initialize, true, true).await.map(drop)
    }

    async fn wait_for_link(
        &self,
        reason: Reason,
        attended: bool,
        in_place: bool,
    ) -> Result<Arc<Link>> {
        let _waiting = self.channel.attend(attended);
        let next = self.channel.state().link_wanted(reason, Instant::now())?;
        let attempt = match next {
            LinkAction::Use(link) => return Ok(link),
            LinkAction::Wait(attempt) => attempt,
            LinkAction::Negotiate(attempt, not_before) => {
                self.silence.forget();
                let negotiation = negotiate::run(self.channel.clone(), attempt.clone(), not_before);
                if in_place {
                    negotiation.await;
                } else {
                    // In a task it serves all who wait, however soon any of them gives up.
                    spawn_detached(negotiation.in_current_span());
                }
                attempt
            }
        };
        attempt.wait().await.clone()
    }

    pub async fn start(&self, call: &CallState) -> Result<()> {
        self.channel.start(call).await.map(drop)
    }

    /// Adopts a version with no probe and no handshake.
    pub async fn resume(&self, version: ProtocolVersion, call: &CallState) -> Result<()> {
        let mut link = Link::new(version, self.channel.start(call).await?, self.settings());
        self.channel.establish(&mut link, call).await?;
        self.channel.state().linked(link, Instant::now());
        Ok(())
    }

    /// Sends a request of the newest revision, whatever has been negotiated.
    pub async fn send_unlinked(
        &self,
        request: &Request,
        call: &Arc<CallState>,
    ) -> Result<Response> {
        let generation = self.channel.start(call).await?;
        let link = &Link::new(ProtocolVersion::LATEST, generation, self.settings());
        Exchange { channel: &self.channel, link, call }
            .send(request, self.silence_limit(call))
            .await
    }

    /// Fails all calls, and ends the connection or, with `detach`, only leaves it. That goes on in
    /// the background whether or not the result is awaited.
    pub fn close(&self, detach: bool) -> Shared<BoxFuture<'static, Result<()>>> {
        if self.channel.state().closed() {
            self.channel.closing.cancel();
            self.silence.forget();
            self.inbound.stop_handlers();
        }
        let closed = self.closed.get_or_init(|| {
            // A transport that was never started has nothing to close.
            let task =
                self.channel.cleanup.runtime().map(|runtime| {
                    runtime.spawn(self.channel.clone().close_transport(detach).boxed())
                });
            let personal = join_all(self.personal.take_all().iter().map(|it| it.close(false)));
            let own = async { task?.await.ok() };
            join(own, personal).map(|(closed, _)| closed.unwrap_or(Ok(()))).boxed().shared()
        });
        closed.clone()
    }

    fn silence_limit(&self, call: &CallState) -> Limit {
        let Limit(usual, name) = self.settings().request_timeout();
        Limit(call.options.request_timeout.unwrap_or(usual), name)
    }
}
