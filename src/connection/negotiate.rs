//! Finds out which era and version a server speaks.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, try_join};
use futures::stream::{self, StreamExt, TryStreamExt};
use http::StatusCode;
use scopeguard::{ScopeGuard, guard};
use tokio::sync::oneshot;

use super::call::{CallOptions, CallState};
use super::channel::Channel;
use super::exchange::Exchange;
use super::link::Link;
use super::request::{Expects, Request};
use super::state::Attempt;
use super::subscriptions::AT_ONCE;
use super::time::Limit;
use crate::backoff::{Backoff, LONGEST_RETRY_AFTER};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{
    ClientCapabilities, DiscoverResult, ElicitationCapability, InitializeResult, ProtocolVersion,
    RpcError, method,
};
use crate::runtime::{AbortOnDropHandle, Instant, sleep, sleep_until};
use crate::transport::NoChallenge;
use crate::util::spawn;

/// The waits between tries add up to at least 1.3 s.
const STARTING: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));
const MAX_RETRIES: u32 = 4;

/// How long connecting waits for the server to acknowledge the end of the handshake.
const INITIALIZED_TIME: Duration = Duration::from_secs(2);

/// Negotiates, and reports the outcome to the state, even if the future is dropped unpolled.
pub(super) fn run(
    channel: Arc<Channel>,
    attempt: Attempt,
    not_before: Instant,
) -> BoxFuture<'static, ()> {
    let report = {
        let channel = channel.clone();
        move |outcome| channel.state().negotiated(&attempt, outcome, Instant::now())
    };
    let cut_short = report.clone();
    let cut_short = guard((), move |()| cut_short(Err(Error::lost_while_connecting())));
    let negotiation = async move {
        let options = CallOptions { unattended: true, ..CallOptions::new(method::INITIALIZE) };
        let call = &CallState::new(channel.new_id(), options);
        let negotiation = async {
            if not_before > Instant::now() {
                sleep_until(not_before).await;
            }
            let negotiation =
                AssertUnwindSafe(Negotiation { channel: &channel, call }.run_patiently());
            negotiation.catch_unwind().await.map_err(Error::panicked)?
        };
        if let Some(outcome) = channel.closing.run_until_cancelled(negotiation).await {
            let outcome = outcome.map_err(|error| channel.explain_timeout(error));
            report(
                outcome.map_err(|error| error.during(method::INITIALIZE).with_may_have_run(false)),
            );
        }
        ScopeGuard::into_inner(cut_short);
    };
    negotiation.boxed()
}

#[derive(Clone, Copy)]
struct Negotiation<'a> {
    channel: &'a Arc<Channel>,
    call: &'a Arc<CallState>,
}

/// What a probe showed.
enum Finding {
    Modern(Box<Link>),
    /// The server lists this legacy version as the newest in common.
    Listed(ProtocolVersion),
    /// A 401 or 403 that may be a gateway's answer to a method that it does not know.
    Forbidden(Error),
    /// Whatever else happened, it was not a modern answer.
    Other(Error),
}

impl<'a> Negotiation<'a> {
    /// Rides out a server that is starting behind a proxy, or that asks for a short wait.
    async fn run_patiently(self) -> Result<Link> {
        let (mut backoff, began) = (STARTING, Instant::now());
        loop {
            let error = match self.run().await {
                Err(error) if is_brief_outage(&error) && backoff.failures() < MAX_RETRIES => error,
                outcome => return outcome,
            };
            let wait = backoff.fail(error.retry_after());
            if began.elapsed().saturating_add(wait) > LONGEST_RETRY_AFTER {
                return Err(error);
            }
            sleep(wait).await;
        }
    }

    async fn run(self) -> Result<Link> {
        let Self { channel, call } = self;
        let generation = self.start().await?;
        let refusal = match self.settle().await {
            Err(refusal) if is_answer(&refusal) => refusal,
            outcome => return outcome,
        };
        let other_way = channel.transport.fall_back(refusal.clone(), channel.inbox(generation));
        match channel.bounded(call, channel.settings.discover_timeout(), other_way).await {
            Ok(()) => self.settle().await,
            Err(silence) if silence.kind() == ErrorKind::Timeout => {
                Err(refusal.and(format_args!("the fallback got {silence}")))
            }
            Err(error) => Err(error),
        }
    }

    async fn start(self) -> Result<u64> {
        self.channel.start(self.call).await
    }

    fn on<'l>(self, link: &'l Link) -> Exchange<'l>
    where
        'a: 'l,
    {
        Exchange { channel: self.channel, link, call: self.call }
    }

    async fn settle(self) -> Result<Link> {
        let pinned = self.channel.settings.protocol_version.as_ref();
        if let Some(version) = pinned.filter(|version| !version.is_modern()) {
            return self.handshake(version.clone()).await;
        }
        let was_modern = self.channel.state().last_link().map(|last| last.version.is_modern());
        // Handshake first: `server/discover` can stall or crash a legacy server.
        if was_modern.map_or(self.channel.settings.expects_legacy, |was_modern| !was_modern) {
            match self.handshake(ProtocolVersion::LATEST_LEGACY).await {
                Err(refusal) if is_answer(&refusal) => {}
                outcome => return outcome,
            }
        }

        let generation = self.start().await?;
        let (version, unsure) = match self.probe().await? {
            Finding::Modern(link) => return Ok(*link),
            Finding::Listed(version) => (version, false),
            Finding::Forbidden(refusal) if pinned.is_some() => return Err(refusal),
            Finding::Forbidden(refusal) => {
                return self.handshake(ProtocolVersion::LATEST_LEGACY).await.map_err(|_| refusal);
            }
            Finding::Other(error) if pinned.is_some() => {
                return Err(error.and("the client is pinned to a version that needs discovery"));
            }
            // Probe twice, or one fault would leave a server of both eras in the legacy one.
            Finding::Other(fault) if was_modern == Some(true) && fault.is_retryable() => {
                match self.probe().await? {
                    Finding::Modern(link) => return Ok(*link),
                    _ => (ProtocolVersion::LATEST_LEGACY, true),
                }
            }
            Finding::Other(error) => (ProtocolVersion::LATEST_LEGACY, error.is_retryable()),
        };
        let survived_probe = self.channel.state().is_current(generation);
        let refusal = match self.handshake(version.clone()).await {
            Err(refusal) => refusal,
            link => return link,
        };
        if survived_probe && !self.channel.state().is_current(generation) {
            // It may have died of the probe after all.
            return self.handshake(version).await;
        }
        if !(is_answer(&refusal) && (unsure || refusal.rpc().is_some_and(RpcError::is_modern))) {
            return Err(refusal);
        }
        // It may have been slow to start, so probe again.
        match self.probe().await? {
            Finding::Modern(link) => Ok(*link),
            Finding::Listed(listed) => self.handshake(listed).await,
            Finding::Forbidden(refusal) => Err(refusal),
            Finding::Other(fault) => self.handshake(version).await.map_err(|refusal| {
                // A modern server refuses every handshake, so the fault is what stands in the way.
                if fault.is_retryable() && is_answer(&refusal) {
                    fault.and(refusal)
                } else {
                    refusal
                }
            }),
        }
    }

    async fn probe(self) -> Result<Finding> {
        let generation = self.start().await?;
        let first =
            self.channel.settings.protocol_version.clone().unwrap_or(ProtocolVersion::LATEST);
        let mut link = Link::new(first, generation, &self.channel.settings);
        let request = Request::new(method::DISCOVER);
        let mut refused_before = false;
        loop {
            let answer =
                self.on(&link).send(&request, self.channel.settings.discover_timeout()).await;
            let answer = answer.and_then(|response| response.lenient::<DiscoverResult>());
            let listed = match &answer {
                Ok(found) => found.supported_versions.clone(),
                Err(error) => match error.rpc().and_then(RpcError::supported_versions) {
                    Some(listed) => listed,
                    None if error.detail::<NoChallenge>().is_some() => {
                        return Ok(Finding::Forbidden(error.clone()));
                    }
                    None if means_legacy(error) => return Ok(Finding::Other(error.clone())),
                    None => return Err(error.clone()),
                },
            };
            let version = self.newest_in_common(&listed)?;
            if !version.is_modern() {
                return Ok(Finding::Listed(version));
            } else if version != link.version {
                link = Link::new(version.clone(), generation, &self.channel.settings);
            }
            match answer {
                Ok(found) => {
                    link.server = Some(Arc::new(found.settle_on(version)));
                    self.channel.establish(&mut link, self.call).await?;
                    return Ok(Finding::Modern(Box::new(link)));
                }
                Err(refusal) if refused_before => return Err(refusal),
                Err(_) => refused_before = true,
            }
        }
    }

    fn newest_in_common(self, theirs: &[ProtocolVersion]) -> Result<ProtocolVersion> {
        let pinned = self.channel.settings.protocol_version.as_ref().map(std::slice::from_ref);
        let ours = pinned.unwrap_or(ProtocolVersion::SUPPORTED);
        ours.iter()
            .find(|ours| theirs.contains(ours))
            .cloned()
            .ok_or_else(|| mismatch(ours, theirs))
    }

    async fn handshake(self, version: ProtocolVersion) -> Result<Link> {
        let (mut link, server) = self.agree(version).await?;
        link.server = Some(Arc::new(server));
        let (channel, limit) = (self.channel, self.channel.settings.request_timeout());
        // Opening the GET stream and ending the handshake share one round trip.
        let initialized = self.send_initialized(link.version.clone(), link.generation);
        link.initialized =
            Some(try_join(channel.establish(&mut link, self.call), initialized).await?.1);
        match channel.bounded(self.call, limit, Box::pin(self.restore(&link))).await {
            Err(error) if error.kind() == ErrorKind::Timeout => {
                tracing::warn!(%error, "the new session was not told all that the last one had");
            }
            restored => restored?,
        }
        Ok(link)
    }

    /// A server that refuses the offer gets a second one: a version that it lists, or else the
    /// plain capabilities.
    async fn agree(self, version: ProtocolVersion) -> Result<(Link, InitializeResult)> {
        let full = &self.channel.settings.capabilities;
        let refusal = match self.offer(version.clone(), full).await {
            Err(refusal) => refusal,
            agreed => return agreed,
        };
        if let Some(listed) = listed_legacy_version(&refusal).filter(|listed| *listed != version) {
            return self.offer(listed, full).await;
        }
        let plain = plain_capabilities(full);
        if plain == *full || !may_be_about_capabilities(&refusal) {
            return Err(refusal);
        }
        self.offer(version, &plain).await.map_err(|_| refusal)
    }

    /// Ends the handshake. Some servers refuse every message without an id, or never acknowledge
    /// one, and serve requests all the same. So only a lost connection is an error here.
    async fn send_initialized(
        self,
        version: ProtocolVersion,
        generation: u64,
    ) -> Result<AbortOnDropHandle<()>> {
        let (channel, call) = (self.channel.clone(), self.call.clone());
        let own_link = Link::new(version, generation, &channel.settings);
        let (report, outcome) = oneshot::channel();
        let task = spawn(async move {
            let initialized = Request::new(method::INITIALIZED).expecting(Expects::Nothing);
            let exchange = Exchange { channel: &channel, link: &own_link, call: &call };
            let mut backoff = Backoff::EAGER;
            let sent = loop {
                match exchange.send(&initialized, channel.settings.request_timeout()).await {
                    // A strict server refuses every request until it has had this.
                    Err(error)
                        if error.is_retryable()
                            && error.kind() != ErrorKind::Timeout
                            && backoff.failures() < MAX_RETRIES
                            && channel.state().is_current(own_link.generation) =>
                    {
                        sleep(backoff.fail(error.retry_after())).await;
                    }
                    sent => break sent.map(drop),
                }
            };
            let _ = report.send(sent);
        });
        let limit =
            Limit(INITIALIZED_TIME.min(self.channel.settings.request_timeout), "the handshake");
        let outcome = outcome.map(|sent| sent.unwrap_or(Ok(())));
        match self.channel.bounded(self.call, limit, outcome).await {
            Err(error) if !self.channel.state().is_current(generation) => return Err(error),
            Err(error) => {
                tracing::warn!(%error, "the server did not take the end of the handshake")
            }
            Ok(()) => {}
        }
        Ok(task)
    }

    async fn offer(
        self,
        offer: ProtocolVersion,
        capabilities: &ClientCapabilities,
    ) -> Result<(Link, InitializeResult)> {
        let (generation, settings) = (self.start().await?, &self.channel.settings);
        let request = Request::new(method::INITIALIZE)
            .with("protocolVersion", &offer)
            .with("capabilities", capabilities)
            .with("clientInfo", &settings.client_info);
        self.channel.state().version = offer.clone();
        let offered = Link::new(offer, generation, settings);
        let response = self.on(&offered).send(&request, settings.request_timeout()).await?;
        let server: InitializeResult = response.lenient()?;

        let version = server.protocol_version.clone();
        let ours = Vec::from_iter(legacy_versions());
        if !ours.contains(&version) {
            return Err(mismatch(&ours, &[version]));
        }
        self.channel.state().version = version.clone();
        Ok((Link::new(version, generation, settings), server))
    }

    /// Tells a new session what the last one knew.
    async fn restore(self, link: &Link) -> Result<()> {
        let Channel { subscriptions, settings, .. } = &**self.channel;
        let level = subscriptions.level().and_then(|level| link.era.set_level(&level));
        let uris = subscriptions.to_restore(link.offers_subscriptions()).into_iter();
        let subscribes = uris.map(|uri: String| Request::about(method::SUBSCRIBE, &uri));
        let requests = Vec::from_iter(level.into_iter().chain(subscribes));
        let send = move |request: Request| async move {
            match self.on(link).send(&request, settings.request_timeout()).await {
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) => {
                    tracing::warn!(%error, "the new session refused what the last one had")
                }
                Ok(_) => {}
            }
            Ok(())
        };
        stream::iter(requests).map(Ok).try_for_each_concurrent(AT_ONCE, send).await
    }
}

/// Older servers fail on members that later revisions added. An empty `elicitation` means forms.
fn plain_capabilities(full: &ClientCapabilities) -> ClientCapabilities {
    let has_forms = |modes: &&ElicitationCapability| modes.form.is_some() || modes.url.is_none();
    ClientCapabilities {
        elicitation: full.elicitation.as_ref().filter(has_forms).map(|_| Default::default()),
        sampling: full.sampling.as_ref().map(|_| Default::default()),
        roots: full.roots.clone(),
        ..Default::default()
    }
}

fn may_be_about_capabilities(refusal: &Error) -> bool {
    let is_about_method =
        |rpc: &RpcError| rpc.is_modern() || rpc.code == RpcError::METHOD_NOT_FOUND;
    is_answer(refusal)
        && !refusal.rpc().is_some_and(is_about_method)
        && refusal.status().is_none_or(|status| matches!(status.as_u16(), 400 | 422 | 500))
}

fn is_brief_outage(error: &Error) -> bool {
    error.status().is_some_and(|status| matches!(status.as_u16(), 502 | 503))
        || error.retry_after().is_some() && error.is_retryable()
}

fn legacy_versions() -> impl Iterator<Item = ProtocolVersion> {
    ProtocolVersion::SUPPORTED.iter().filter(|version| !version.is_modern()).cloned()
}

/// The newest legacy version that we speak of those that a refusal lists, whatever its code.
fn listed_legacy_version(refusal: &Error) -> Option<ProtocolVersion> {
    let listed: Vec<ProtocolVersion> = refusal.rpc()?.member("supported")?;
    // With a modern one in common, it is the probe that must be tried again.
    legacy_versions()
        .find(|ours| listed.contains(ours))
        .filter(|_| !listed.contains(&ProtocolVersion::LATEST))
}

/// Whether the server was reached, and turned the request down for what it is.
fn is_answer(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Rpc | ErrorKind::Http | ErrorKind::InvalidResponse)
        && error.status() != Some(StatusCode::TOO_MANY_REQUESTS)
        && error.retry_after().is_none()
}

pub(super) fn means_legacy(error: &Error) -> bool {
    use ErrorKind::*;
    // A browser fails so where a legacy server's CORS rules do not allow the probe's headers.
    let may_be_cors = error.kind() == Connect && error.may_have_run();
    let went_unanswered = matches!(error.kind(), Timeout | ConnectionLost | SessionExpired);
    !error.rpc().is_some_and(RpcError::is_modern)
        && (is_answer(error) || went_unanswered || may_be_cors)
}

fn mismatch(ours: &[ProtocolVersion], theirs: &[ProtocolVersion]) -> Error {
    let list = |versions: &[ProtocolVersion]| {
        excerpt(&versions.iter().map(ProtocolVersion::as_str).collect::<Vec<_>>().join(", "))
    };
    let (ours, theirs) = (list(ours), list(theirs));
    let message =
        format!("no protocol version in common: the server has [{theirs}], the client [{ours}]");
    Error::new(ErrorKind::Unsupported, message)
}
