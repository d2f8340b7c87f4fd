//! Finds out which era and version a server speaks.

use std::sync::Arc;

use http::StatusCode;

use super::{Caller, Connection, Link, Request};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{DiscoverResult, InitializeResult, ProtocolVersion, RpcError, method};
use crate::util::lock;

/// What a probe showed.
enum Finding {
    Modern(Box<Link>),
    /// The server lists this legacy version as the newest in common.
    Listed(ProtocolVersion),
    /// Whatever else happened, it was not a modern answer.
    Other(Error),
}

impl Connection {
    pub(super) async fn negotiate(self: &Arc<Self>, caller: &Arc<Caller>) -> Result<Link> {
        let generation = self.start(caller).await?;
        let refusal = match self.settle(caller).await {
            Err(refusal) if is_answer(&refusal) => refusal,
            outcome => return outcome,
        };
        let other_way = self.transport.fall_back(refusal.clone(), self.inbox(generation));
        match self.bounded(caller, self.discover_timeout(), other_way).await {
            Ok(()) => self.settle(caller).await,
            Err(silence) if silence.kind() == ErrorKind::Timeout => {
                Err(refusal.and(format_args!("the fallback got {silence}")))
            }
            Err(error) => Err(error),
        }
    }

    /// Asks `server/discover` outside any negotiation.
    pub async fn discover(self: &Arc<Self>, caller: &Arc<Caller>) -> Result<DiscoverResult> {
        let link = Link::new(ProtocolVersion::LATEST, self.start(caller).await?, &self.settings);
        let request = Request::new(method::DISCOVER);
        self.exchange(&link, &request, caller, self.request_timeout()).await?.result()
    }

    async fn settle(self: &Arc<Self>, caller: &Arc<Caller>) -> Result<Link> {
        let pinned = self.settings.protocol_version.as_ref();
        if let Some(version) = pinned.filter(|version| !version.is_modern()) {
            return self.handshake(version.clone(), caller).await;
        }
        let was_modern = self.last_link().map(|last| last.version.is_modern());
        // A probe can cost a legacy server seconds or its life, so it is spared a second one.
        if was_modern == Some(false) {
            match self.handshake(ProtocolVersion::LATEST_LEGACY, caller).await {
                Err(refusal) if is_answer(&refusal) => {}
                outcome => return outcome,
            }
        }

        let generation = self.start(caller).await?;
        let (version, unsure) = match self.probe(caller).await? {
            Finding::Modern(link) => return Ok(*link),
            Finding::Listed(version) => (version, false),
            Finding::Other(error) if pinned.is_some() => {
                return Err(error.and("the client is pinned to a version that needs discovery"));
            }
            // One fault must not talk a server that has both eras down to the old one for good.
            Finding::Other(fault) if was_modern == Some(true) && fault.is_retryable() => {
                match self.probe(caller).await? {
                    Finding::Modern(link) => return Ok(*link),
                    _ => (ProtocolVersion::LATEST_LEGACY, true),
                }
            }
            Finding::Other(error) => (ProtocolVersion::LATEST_LEGACY, error.is_retryable()),
        };
        let survived_probe = self.is_current(generation);
        let refusal = match self.handshake(version.clone(), caller).await {
            Err(refusal) => refusal,
            link => return link,
        };
        if survived_probe && !self.is_current(generation) {
            // It may have died of the probe after all.
            return self.handshake(version, caller).await;
        }
        if !(is_answer(&refusal) && (unsure || refusal.rpc().is_some_and(RpcError::is_modern))) {
            return Err(refusal);
        }
        // It was slow to start, and is awake now.
        match self.probe(caller).await? {
            Finding::Modern(link) => Ok(*link),
            Finding::Listed(listed) => self.handshake(listed, caller).await,
            Finding::Other(fault) => self.handshake(version, caller).await.map_err(|refusal| {
                // A modern server refuses every handshake, so the fault is what stands in the way.
                if fault.is_retryable() && is_answer(&refusal) {
                    fault.and(refusal)
                } else {
                    refusal
                }
            }),
        }
    }

    async fn probe(self: &Arc<Self>, caller: &Arc<Caller>) -> Result<Finding> {
        let generation = self.start(caller).await?;
        let first = self.settings.protocol_version.clone().unwrap_or(ProtocolVersion::LATEST);
        let mut link = Link::new(first, generation, &self.settings);
        let request = Request::new(method::DISCOVER);
        let mut refused_before = false;
        loop {
            let answer = self.exchange(&link, &request, caller, self.discover_timeout()).await;
            let answer = answer.and_then(|response| response.result::<DiscoverResult>());
            let listed = match &answer {
                Ok(found) => found.supported_versions.clone(),
                Err(error) => match error.rpc().and_then(RpcError::supported_versions) {
                    Some(listed) => listed,
                    None if means_legacy(error) => return Ok(Finding::Other(error.clone())),
                    None => return Err(error.clone()),
                },
            };
            let version = self.newest_in_common(&listed)?;
            if !version.is_modern() {
                return Ok(Finding::Listed(version));
            } else if version != link.version {
                link = Link::new(version.clone(), generation, &self.settings);
            }
            match answer {
                Ok(found) => {
                    link.server = Some(Arc::new(found.settle_on(version)));
                    self.announce(&link, caller).await?;
                    return Ok(Finding::Modern(Box::new(link)));
                }
                Err(refusal) if refused_before => return Err(refusal),
                Err(_) => refused_before = true,
            }
        }
    }

    fn newest_in_common(&self, theirs: &[ProtocolVersion]) -> Result<ProtocolVersion> {
        let pinned = self.settings.protocol_version.as_ref().map(std::slice::from_ref);
        let ours = pinned.unwrap_or(ProtocolVersion::SUPPORTED);
        ours.iter()
            .find(|ours| theirs.contains(ours))
            .cloned()
            .ok_or_else(|| mismatch(ours, theirs))
    }

    async fn handshake(
        self: &Arc<Self>,
        offer: ProtocolVersion,
        caller: &Arc<Caller>,
    ) -> Result<Link> {
        let generation = self.start(caller).await?;
        let request = Request::new(method::INITIALIZE)
            .with("protocolVersion", &offer)
            .with("capabilities", &self.settings.capabilities)
            .with("clientInfo", &self.settings.client_info);
        lock(&self.state).speaking = Some(offer.clone());
        let offered = Link::new(offer, generation, &self.settings);
        let response = self.exchange(&offered, &request, caller, self.request_timeout()).await?;
        let server: InitializeResult = response.result()?;

        let version = server.protocol_version.clone();
        let ours = ProtocolVersion::SUPPORTED.iter().filter(|ours| !ours.is_modern());
        let ours: Vec<_> = ours.cloned().collect();
        if !ours.contains(&version) {
            return Err(mismatch(&ours, &[version]));
        }
        lock(&self.state).speaking = Some(version.clone());
        let mut link = Link::new(version, generation, &self.settings);
        link.server = Some(Arc::new(server));
        self.notify(&link, &Request::new(method::INITIALIZED), caller).await?;
        self.announce(&link, caller).await?;
        self.restore(&link, caller).await?;
        Ok(link)
    }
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
