//! Lets many callers share one renewal or one login.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::Instrument;

use super::errors::refused;
use crate::error::Result;

/// Refusals of requests that left together arrive a little apart. The late ones get the outcome
/// of the first, instead of opening a second login page after the user has said no.
const REUSE_WINDOW: Duration = Duration::from_secs(1);

/// Runs one piece of work at a time.
pub(super) struct Gate<K, T>(Arc<Mutex<Option<Finished<K, T>>>>);

struct Finished<K, T> {
    key: Option<K>,
    ended: Instant,
    result: Result<T>,
}

impl<K: PartialEq + Send + 'static, T: Clone + Send + 'static> Gate<K, T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Returns once the work that is running has ended.
    pub async fn idle(&self) {
        drop(self.0.lock().await);
    }

    /// Runs `work`, unless work for the same `key` has just ended, or any work failed while this
    /// caller was waiting. Work with no key always runs.
    pub async fn run(
        &self,
        key: Option<K>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let asked = Instant::now();
        let mut last = self.0.clone().lock_owned().await;
        if let Some(last) = &*last
            && key.is_some()
            && (last.key == key && last.ended + REUSE_WINDOW > asked
                || last.result.is_err() && last.ended > asked)
        {
            return last.result.clone();
        }
        run_to_end(async move {
            let result = work.await;
            *last = Some(Finished { key, ended: Instant::now(), result: result.clone() });
            result
        })
        .await
    }
}

/// Runs `work` even if the caller is dropped. A code or a refresh token works only once, so the
/// tokens that it brings must be saved.
pub(super) async fn run_to_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::spawn(work.in_current_span()).await;
    outcome.unwrap_or_else(|error| Err(refused(format!("authorization broke off: {error}"))))
}
