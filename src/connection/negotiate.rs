//! Finds out which era and version a server speaks.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt, TryStreamExt};
use http::StatusCode;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::call::{CallOptions, CallState};
use super::channel::Channel;
use super::exchange::Exchange;
use super::link::Link;
use super::request::{Expects, Request};
use super::state::Attempt;
use super::subscriptions::AT_ONCE;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{DiscoverResult, InitializeResult, ProtocolVersion, RpcError, method};
use crate::transport::NoChallenge;
use crate::util::OnDrop;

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
    let cut_short = OnDrop::new(move || cut_short(Err(Error::lost_while_connecting())));
    let negotiation = async move {
        let options = CallOptions { unattended: true, ..CallOptions::new(method::INITIALIZE) };
        let call = &CallState::new(channel.new_id(), options);
        let negotiation = async {
            if not_before > Instant::now() {
                sleep_until(not_before).await;
            }
            Negotiation { channel: &channel, call }.run().await
        };
        if let Some(outcome) = channel.closing.run_until_cancelled(negotiation).await {
            let outcome = outcome.map_err(|error| channel.explain_timeout(error));
            report(
                outcome.map_err(|error| error.during(method::INITIALIZE).with_may_have_run(false)),
            );
        }
        cut_short.disarm();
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
        if was_modern == Some(false) {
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

    /// A server that refuses the offer and lists what it speaks gets a second offer.
    async fn handshake(self, offer: ProtocolVersion) -> Result<Link> {
        let (mut link, server) = match self.offer(offer.clone()).await {
            Err(refusal) => {
                let listed = listed_legacy_version(&refusal).filter(|listed| *listed != offer);
                self.offer(listed.ok_or(refusal)?).await?
            }
            Ok(agreed) => agreed,
        };
        link.server = Some(Arc::new(server));
        let (channel, limit) = (self.channel, self.channel.settings.request_timeout());
        let initialized = Request::new(method::INITIALIZED).expecting(Expects::Nothing);
        match self.on(&link).send(&initialized, limit).await {
            // Some servers refuse every message without an id, and serve requests all the same.
            Err(error) if is_answer(&error) && !error.may_pass() => {
                tracing::warn!(%error, "the server refused the end of the handshake");
            }
            sent => drop(sent?),
        }
        channel.establish(&mut link, self.call).await?;
        match channel.bounded(self.call, limit, Box::pin(self.restore(&link))).await {
            Err(error) if error.kind() == ErrorKind::Timeout => {
                tracing::warn!(%error, "the new session was not told all that the last one had");
            }
            restored => restored?,
        }
        Ok(link)
    }

    async fn offer(self, offer: ProtocolVersion) -> Result<(Link, InitializeResult)> {
        let (generation, settings) = (self.start().await?, &self.channel.settings);
        let request = Request::new(method::INITIALIZE)
            .with("protocolVersion", &offer)
            .with("capabilities", &settings.capabilities)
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

fn legacy_versions() -> impl Iterator<Item = ProtocolVersion> {
    ProtocolVersion::SUPPORTED.iter().filter(|version| !version.is_modern()).cloned()
}

/// The newest legacy version that we speak of those that a refusal lists, whatever its code.
fn listed_legacy_version(refusal: &Error) -> Option<ProtocolVersion> {
    let listed = refusal.rpc()?.data.as_ref()?.get("supported")?;
    let listed = Vec::<ProtocolVersion>::deserialize(listed).ok()?;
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

fn means_legacy(error: &Error) -> bool {
    use ErrorKind::*;
    !error.rpc().is_some_and(RpcError::is_modern)
        && (is_answer(error) || matches!(error.kind(), Timeout | ConnectionLost | SessionExpired))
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
