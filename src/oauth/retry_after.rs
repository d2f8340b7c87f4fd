//! Honours the `Retry-After` of authorization servers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::time::Instant;
use url::{Origin, Url};

use super::address::origin;
use super::errors::unavailable;
use crate::error::Result;
use crate::transport::retry_after;
use crate::util::lock;

/// A caller waits this long at most. A longer pause fails the call, whose error says how long.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// A longer `Retry-After` is cut to this, so that a mistake does not block logins for good.
const MAX_PAUSE: Duration = Duration::from_secs(3600);
const MAX_RETRIES: u32 = 2;

/// Until when each server has asked to get no requests, and with which status.
#[derive(Clone, Default)]
pub(super) struct Pauses(Arc<Mutex<HashMap<Origin, (Instant, StatusCode)>>>);

impl Pauses {
    /// Notes the `Retry-After` of a failed request, and returns it.
    pub fn note(&self, url: &Url, status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
        let (pause, now) = (retry_after(headers)?.min(MAX_PAUSE), Instant::now());
        let mut pauses = lock(&self.0);
        pauses.retain(|_, (end, _)| *end > now);
        pauses.insert(url.origin(), (now + pause, status));
        Some(pause)
    }

    /// Returns once a request may go to `url`, or fails if that is too far off.
    pub async fn wait(&self, url: &Url) -> Result<()> {
        let Some((end, status)) = lock(&self.0).get(&url.origin()).copied() else { return Ok(()) };
        let left = end.saturating_duration_since(Instant::now());
        if left > MAX_WAIT {
            let message = format!("{} asked for a pause of {} s more", origin(url), left.as_secs());
            return Err(unavailable(message).with_status(status).with_retry_after(Some(left)));
        }
        tokio::time::sleep_until(end).await;
        Ok(())
    }
}

/// Makes the request again if it fails with a short `Retry-After`. [`Pauses::wait`] does the
/// waiting. Each try is built anew, since a server takes a signed proof only once.
pub(super) async fn retrying<T, F: Future<Output = Result<T>>>(
    request: impl Fn() -> F,
) -> Result<T> {
    for _ in 0..MAX_RETRIES {
        match request().await {
            Err(error) if error.retry_after().is_some_and(|pause| pause <= MAX_WAIT) => {}
            outcome => return outcome,
        }
    }
    request().await
}
