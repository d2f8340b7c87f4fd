//! The requests that one client has in progress, and its cancellations of them.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::protocol::RequestId;

/// Over HTTP a cancellation can overtake its request, so this many are kept, for this long.
const REMEMBERED: usize = 1024;
const OVERTAKING_TIME: Duration = Duration::from_secs(60);

/// Past ids are kept as hashes, since an id can be as long as a message.
#[derive(Default)]
pub struct InProgress {
    running: HashMap<RequestId, CancellationToken>,
    cancelled_early: VecDeque<(u64, Instant)>,
    /// A cancellation of one of these came too late. It must not hit a request that reuses the id.
    finished: VecDeque<u64>,
}

pub enum Start {
    Run(CancellationToken),
    AlreadyCancelled,
    IdInUse,
}

impl InProgress {
    pub fn start(&mut self, id: &RequestId, session: &CancellationToken) -> Start {
        if !self.cancelled_early.is_empty() {
            let (hash, early) = (self.hash(id), &mut self.cancelled_early);
            early.retain(|(_, at)| at.elapsed() < OVERTAKING_TIME);
            if let Some(position) = early.iter().position(|(other, _)| *other == hash) {
                early.remove(position);
                return Start::AlreadyCancelled;
            }
        }
        match self.running.entry(id.clone()) {
            Entry::Vacant(free) => Start::Run(free.insert(session.child_token()).clone()),
            Entry::Occupied(_) => Start::IdInUse,
        }
    }

    pub fn finish(&mut self, id: &RequestId) {
        self.running.remove(id);
        let hash = self.hash(id);
        remember(&mut self.finished, hash);
    }

    pub fn cancel(&mut self, id: &RequestId) {
        let hash = self.hash(id);
        match self.running.get(id) {
            Some(request) => request.cancel(),
            None if self.finished.contains(&hash) => {}
            None => remember(&mut self.cancelled_early, (hash, Instant::now())),
        }
    }

    pub fn count(&self) -> usize {
        self.running.len()
    }

    fn hash(&self, id: &RequestId) -> u64 {
        self.running.hasher().hash_one(id)
    }
}

fn remember<T>(recent: &mut VecDeque<T>, item: T) {
    if recent.len() == REMEMBERED {
        recent.pop_front();
    }
    recent.push_back(item);
}
