//! How long to wait before trying again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// A `Retry-After` longer than this is reported to the caller instead of waited out.
pub(crate) const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10);

/// A stream or connection that lasted this long ends a run of failures.
const HEALTHY: Duration = Duration::from_secs(5);

/// Counts failures in a row, and doubles the wait after each.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    failures: u32,
    /// How many failures are followed by no wait.
    free: u32,
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// For a caller who waits: again at once, then after 50 ms, and up to 5 s.
    pub const EAGER: Self =
        Self { free: 1, ..Self::new(Duration::from_millis(50), Duration::from_secs(5)) };

    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { failures: 0, free: 0, first, longest }
    }

    /// Counts a failure and returns the wait, which is at least what the peer `asked` for. Our own
    /// part is shortened at random by up to half, so that clients do not return in step.
    pub fn fail(&mut self, asked: Option<Duration>) -> Duration {
        let doublings = self.failures.checked_sub(self.free);
        self.failures = self.failures.saturating_add(1);
        let full = doublings.map_or(Duration::ZERO, |doublings| {
            self.first.saturating_mul(2_u32.saturating_pow(doublings)).min(self.longest)
        });
        let thousandths = 1000 - (RandomState::new().hash_one(()) % 500) as u32;
        (full / 1000 * thousandths).max(asked.unwrap_or_default())
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// Resets if what just ended had `lasted` long enough to count as a success.
    pub fn reset_if_healthy(&mut self, lasted: Duration) {
        if lasted >= HEALTHY {
            self.reset();
        }
    }
}
