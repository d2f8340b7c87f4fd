//! Time limits, and the time spent waiting for a person that does not count toward them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::error::{Error, ErrorKind};
use crate::runtime::{Instant, sleep_until};
use crate::util::{later, lock};

/// A time limit, with the name of the option that sets it.
#[derive(Clone, Copy)]
pub(crate) struct Limit(pub Duration, pub &'static str);

impl Limit {
    pub fn passed(self) -> Error {
        Error::new(ErrorKind::Timeout, format!("no answer within {:?} ({})", self.0, self.1))
    }
}

/// Times one request, or one step that is not a request.
pub(super) struct Timer<'a> {
    /// Progress starts this one again.
    pub silence: Limit,
    pub total: Limit,
    pub last_progress: &'a Mutex<Option<Instant>>,
    /// Its own, and those of the whole connection.
    pub pauses: [&'a Pauses; 2],
    /// Set if the server may be waiting for an answer before it can finish this.
    pub questions: Option<(&'a Questions, Rank)>,
}

impl Timer<'_> {
    /// Finishes when a limit has passed. It sleeps until the earliest moment at which that could
    /// be, and only then looks at what has happened meanwhile.
    pub async fn expired(&self) -> Error {
        let (began, paused_before) = (Instant::now(), self.paused());
        let shortest = self.silence.0.min(self.total.0);
        let mut due = later(began, shortest);
        loop {
            sleep_until(due).await;
            let now = Instant::now();
            if self.pauses.iter().any(|pauses| pauses.is_open()) {
                due = later(now, shortest.max(Duration::from_millis(10)));
                continue;
            }
            let paused = self.paused().saturating_sub(paused_before);
            let heard = lock(self.last_progress).map_or(began, |heard| heard.max(began));
            let resumed = self.all_pauses().filter_map(Pauses::last_end).fold(heard, Instant::max);
            let silence_due = later(later(heard, paused).min(resumed), self.silence.0);
            let total_due = later(later(began, paused), self.total.0);
            due = silence_due.min(total_due);
            if due <= now && !self.wait_for_answer().await {
                return if due == silence_due { self.silence } else { self.total }.passed();
            }
        }
    }

    fn all_pauses(&self) -> impl Iterator<Item = &Pauses> {
        self.pauses.into_iter().chain(self.questions.map(|(questions, _)| &questions.answered))
    }

    fn paused(&self) -> Duration {
        self.all_pauses().map(Pauses::total).sum()
    }

    /// Returns `false` at once if no open input request accounts for the delay.
    async fn wait_for_answer(&self) -> bool {
        let Some(released) = self.questions.and_then(|(all, rank)| all.claim(rank)) else {
            return false;
        };
        let _ = released.await;
        true
    }
}

/// Spans of time that do not count.
#[derive(Default)]
pub(super) struct Pauses {
    open: AtomicUsize,
    total_micros: AtomicU64,
    last_end: Mutex<Option<Instant>>,
}

impl Pauses {
    pub fn begin(&self) -> Instant {
        self.open.fetch_add(1, SeqCst);
        Instant::now()
    }

    pub fn end(&self, began: Instant) {
        let now = Instant::now();
        self.total_micros.fetch_add((now - began).as_micros() as u64, SeqCst);
        *lock(&self.last_end) = Some(now);
        self.open.fetch_sub(1, SeqCst);
    }

    fn is_open(&self) -> bool {
        self.open.load(SeqCst) > 0
    }

    fn total(&self) -> Duration {
        Duration::from_micros(self.total_micros.load(SeqCst))
    }

    fn last_end(&self) -> Option<Instant> {
        *lock(&self.last_end)
    }
}

/// How likely a request is to be the cause of an input request. A lookup is least likely, then the
/// newer the likelier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub does_work: bool,
    pub id: i64,
}

/// The input requests on a shared channel, where the server does not say which call each is for.
///
/// Each suspends the timeout of one overdue call: the best guess among those sent before it.
/// The others time out.
#[derive(Default)]
pub(super) struct Questions {
    /// By an id from the same count as the requests' ids.
    open: Mutex<BTreeMap<i64, Option<Claim>>>,
    answered: Pauses,
}

struct Claim {
    rank: Rank,
    /// Dropping this wakes the request's timer.
    release: oneshot::Sender<()>,
}

impl Questions {
    pub fn begin(&self, id: i64) -> Instant {
        lock(&self.open).insert(id, None);
        self.answered.begin()
    }

    pub fn end(&self, id: i64, began: Instant) {
        self.answered.end(began);
        lock(&self.open).remove(&id);
    }

    /// Takes an unclaimed input request, or else takes one from a less likely call.
    fn claim(&self, rank: Rank) -> Option<oneshot::Receiver<()>> {
        let holder = |claim: &Option<Claim>| {
            claim.as_ref().filter(|claim| !claim.release.is_closed()).map(|claim| claim.rank)
        };
        let mut open = lock(&self.open);
        let weakest = open.range_mut(rank.id..).map(|(_, claim)| claim).min_by_key(|it| holder(it));
        let (release, released) = oneshot::channel();
        *weakest.filter(|claim| holder(claim) < Some(rank))? = Some(Claim { rank, release });
        Some(released)
    }
}
