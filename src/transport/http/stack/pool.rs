//! Keeps idle connections for as long as the server is known to keep them.
//!
//! A tool call that is written to a connection just as the server closes it cannot be sent again,
//! which is worse than opening a new one. reqwest has one fixed idle timeout for each client. So
//! the first client has the longest, and is replaced before any of its connections can have been
//! idle for longer than the server allows.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use http::header::CONNECTION;
use http::{HeaderMap, HeaderName, Version};

use crate::error::Result;
use crate::util::lock;

/// Proxies and NAT gateways forget a connection after 60 s of silence, and tell neither side.
const LONGEST_IDLE: Duration = Duration::from_secs(50);

/// For an HTTP/1.1 server that announces no limit. uvicorn hangs up after 5 s.
pub(super) const UNANNOUNCED_IDLE: Duration = Duration::from_secs(4);

/// What an announced limit is shortened by, since a request takes time to arrive.
const MARGIN: Duration = Duration::from_secs(1);

/// Makes a client with this idle timeout.
type Build = dyn Fn(Duration) -> Result<reqwest::Client> + Send + Sync;

pub(super) struct Pool {
    build: Box<Build>,
    current: Mutex<Current>,
}

/// The times are the wall clock's, which unlike reqwest's goes on while the machine sleeps.
struct Current {
    client: Arc<reqwest::Client>,
    idle_timeout: Duration,
    /// The least that any response has allowed.
    allowed: Duration,
    built: SystemTime,
    last_used: SystemTime,
}

impl Pool {
    pub fn new(
        build: impl Fn(Duration) -> Result<reqwest::Client> + Send + Sync + 'static,
    ) -> Result<Self> {
        let current = Current::new(&build, LONGEST_IDLE)?.into();
        Ok(Self { build: Box::new(build), current })
    }

    /// The client for a request that is about to be sent.
    pub fn client(&self) -> Result<Arc<reqwest::Client>> {
        let (mut current, now) = (lock(&self.current), SystemTime::now());
        let since = |then| now.duration_since(then).unwrap_or_default();
        let is_too_patient = current.idle_timeout > current.allowed;
        if is_too_patient && since(current.built) >= current.allowed
            || since(current.last_used) >= LONGEST_IDLE
        {
            *current = Current::new(&self.build, current.allowed)?;
        }
        current.last_used = now;
        Ok(current.client.clone())
    }

    /// Learns from a response how long its connection may stay idle.
    pub fn note(&self, version: Version, headers: &HeaderMap) {
        // An HTTP/2 server says which requests it has not run when it closes, and reqwest repeats those.
        let closes = || {
            headers.get(CONNECTION).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"close"))
        };
        if version >= Version::HTTP_2 || closes() {
            return;
        }
        let with_margin = |limit: Duration| limit.saturating_sub(MARGIN).max(limit / 2);
        let allowed = announced_limit(headers).map_or(UNANNOUNCED_IDLE, with_margin);
        let mut current = lock(&self.current);
        current.allowed = current.allowed.min(allowed);
    }
}

impl Current {
    fn new(build: &Build, idle_timeout: Duration) -> Result<Self> {
        let (client, now) = (Arc::new(build(idle_timeout)?), SystemTime::now());
        Ok(Self { client, idle_timeout, allowed: idle_timeout, built: now, last_used: now })
    }
}

/// The `timeout` of `Keep-Alive: timeout=75, max=100`.
fn announced_limit(headers: &HeaderMap) -> Option<Duration> {
    let mut parameters =
        headers.get(const { HeaderName::from_static("keep-alive") })?.to_str().ok()?.split(',');
    let seconds = parameters.find_map(|parameter| parameter.trim().strip_prefix("timeout="))?;
    seconds.parse().ok().map(Duration::from_secs)
}
