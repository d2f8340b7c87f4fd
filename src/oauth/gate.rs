//! Lets many callers share one renewal or one login.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use super::refused;
use crate::error::Result;

/// Refusals of requests that left together arrive a little apart. The late ones get the outcome
/// of the first, instead of opening a second login page after the user has said no.
const AFTERGLOW: Duration = Duration::from_secs(1);

/// Runs one piece of work at a time.
pub(super) struct Gate<K, T>(Arc<Mutex<Option<Outcome<K, T>>>>);

struct Outcome<K, T> {
    key: K,
    ended: Instant,
    result: Result<T>,
}

impl<K: PartialEq + Send + 'static, T: Clone + Send + 'static> Gate<K, T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Runs `work`, unless work for the same `key` has just ended, or any work failed while this
    /// caller was waiting.
    pub async fn run(
        &self,
        key: K,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let asked = Instant::now();
        let mut last = self.0.clone().lock_owned().await;
        if let Some(last) = &*last
            && (last.key == key && last.ended + AFTERGLOW > asked
                || last.result.is_err() && last.ended > asked)
        {
            return last.result.clone();
        }
        to_the_end(async move {
            let result = work.await;
            *last = Some(Outcome { key, ended: Instant::now(), result: result.clone() });
            result
        })
        .await
    }
}

/// Runs `work` even if the caller is dropped. Once a code or a refresh token is spent, what was
/// bought with it must be saved.
pub(super) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::spawn(work.in_current_span()).await;
    outcome.unwrap_or_else(|error| Err(refused(format!("authorization broke off: {error}"))))
}
