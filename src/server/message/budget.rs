//! Counts what clients make the server hold: the bytes of their messages and of the results that
//! they have yet to read, and their requests.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::protocol::RpcError;
use crate::server::error::internal_error;

/// This much of each message is not counted, so ordinary calls are served while memory is short.
pub const UNCOUNTED_BYTES: usize = 16 * 1024;

/// A session with fewer requests than this may use the reserve of `max_requests`.
const FEW_REQUESTS: usize = 16;

#[derive(Default)]
pub struct Budget {
    bytes: AtomicUsize,
    requests: AtomicUsize,
}

/// The memory that one message takes, as text and decoded. It is given back on drop.
pub struct Lease {
    /// `None` on a pipe, whose one client competes with nobody.
    budget: Option<Arc<Budget>>,
    limit: usize,
    size: AtomicUsize,
    counted: AtomicUsize,
}

impl Lease {
    pub fn new(budget: Option<Arc<Budget>>, limit: usize) -> Self {
        Self { budget, limit, size: AtomicUsize::new(0), counted: AtomicUsize::new(0) }
    }

    /// A lease for the response to this message. On a pipe, a response may have any size.
    pub fn for_response(&self) -> Self {
        Self::new(self.budget.clone(), self.budget.as_ref().map_or(usize::MAX, |_| self.limit))
    }

    pub fn grow_to(&self, size: usize) -> Result<(), RpcError> {
        self.grow(size.saturating_sub(self.size.load(Relaxed)))
    }

    /// Gives back `bytes` that were counted.
    pub fn shrink(&self, bytes: usize) {
        self.size.fetch_sub(bytes, Relaxed);
        self.counted.fetch_sub(bytes, Relaxed);
        if let Some(budget) = &self.budget {
            budget.bytes.fetch_sub(bytes, Relaxed);
        }
    }

    pub fn is_counted(&self) -> bool {
        self.budget.is_some() && self.counted.load(Relaxed) > 0
    }

    /// A message is accepted only if 1.25 times its size is free, so that large ones cannot crowd
    /// out small ones.
    pub fn grow(&self, bytes: usize) -> Result<(), RpcError> {
        let size = (self.size.fetch_add(bytes, Relaxed) + bytes).saturating_sub(UNCOUNTED_BYTES);
        let more = bytes.min(size);
        if more == 0 {
            return Ok(());
        }
        let (limit, room) = (self.limit, self.limit.saturating_sub(size / 4));
        let take = |used: usize| Some(used + more).filter(|used| *used <= room);
        let problem = match &self.budget {
            _ if size > room => "the message needs too much of",
            Some(budget) if budget.bytes.fetch_update(Relaxed, Relaxed, take).is_err() => {
                "other messages are using"
            }
            _ => {
                self.counted.fetch_add(more, Relaxed);
                return Ok(());
            }
        };
        self.size.fetch_sub(bytes, Relaxed);
        Err(internal_error(format!(
            "{problem} the {limit} bytes for messages (max_buffered_bytes)"
        )))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.bytes.fetch_sub(*self.counted.get_mut(), Relaxed);
        }
    }
}

/// Permission to run one of `max_requests`. It is given back on drop.
pub struct Permit(Arc<Budget>);

impl Permit {
    /// The last sixteenth of `limit` is reserved for clients that hold few permits.
    pub fn take(budget: &Arc<Budget>, limit: usize, held: usize) -> Result<Self, RpcError> {
        let allowed = if held < FEW_REQUESTS { limit } else { limit - limit / 16 };
        match budget.requests.fetch_update(Relaxed, Relaxed, |n| (n < allowed).then_some(n + 1)) {
            Ok(_) => Ok(Self(budget.clone())),
            Err(n) => Err(internal_error(format!("{n} requests are in progress (max_requests)"))),
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.requests.fetch_sub(1, Relaxed);
    }
}
