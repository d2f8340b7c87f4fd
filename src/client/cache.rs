//! Keeps listings and resources for as long as the server's `ttlMs` allows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use crate::protocol::{Notification, method};
use crate::runtime::Instant;
use crate::util::{later, lock};
use crate::wire::{Members, Response};

/// What an entry costs beside its key and its response.
const OVERHEAD: usize = 256;

/// A method, with its parameters.
pub(super) type Key = (Cow<'static, str>, Members);

/// Taken before a request, to tell afterwards whether its result has been overtaken.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Ticket {
    pub identity: u64,
    invalidations: u64,
}

pub(super) struct Cache {
    capacity: usize,
    state: Mutex<CacheState>,
}

#[derive(Default)]
struct CacheState {
    ticket: Ticket,
    entries: BTreeMap<Key, Entry>,
    /// The keys by expiry, which is the order that they make room in.
    queue: BTreeMap<Place, Key>,
    size: usize,
    insertions: u64,
}

type Place = (Instant, u64);

struct Entry {
    response: Response,
    place: Place,
    size: usize,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default() }
    }

    /// `None` if the cache is off. A new identity empties it.
    pub fn ticket(&self, identity: u64) -> Option<Ticket> {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.ticket.identity, identity) != identity {
            state.clear();
        }
        (self.capacity > 0).then_some(state.ticket)
    }

    pub fn get(&self, key: &Key) -> Option<Response> {
        let state = lock(&self.state);
        let entry = state.entries.get(key).filter(|entry| Instant::now() < entry.place.0)?;
        Some(entry.response.clone())
    }

    pub fn put(&self, ticket: Ticket, key: Key, response: &Response, ttl: Duration) {
        let mut state = lock(&self.state);
        state.remove(&key);
        let size = response.as_bytes().len() + 2 * key.1.size() + OVERHEAD;
        if ticket != state.ticket || ttl.is_zero() || size > self.capacity {
            return;
        }
        let now = Instant::now();
        while let Some(((expiry, _), soonest)) = state.queue.first_key_value()
            && (*expiry <= now || state.size + size > self.capacity)
        {
            let soonest = soonest.clone();
            state.remove(&soonest);
        }
        state.insertions += 1;
        state.size += size;
        let place = (later(now, ttl), state.insertions);
        // A copy, since the original may be a slice of a much larger buffer.
        let response = Response::new(response.as_bytes().to_vec());
        state.queue.insert(place, key.clone());
        state.entries.insert(key, Entry { response, place, size });
    }

    pub fn notified(&self, notification: &Notification) {
        use method::*;
        let stale: &[&'static str] = match notification.method() {
            TOOLS_CHANGED => &[LIST_TOOLS],
            PROMPTS_CHANGED => &[LIST_PROMPTS],
            RESOURCES_CHANGED => &[LIST_RESOURCES, LIST_RESOURCE_TEMPLATES, READ_RESOURCE],
            // The URI may be that of a part of what was read, so all reads go.
            RESOURCE_UPDATED => &[READ_RESOURCE],
            _ => &[],
        };
        stale.iter().for_each(|method| _ = self.forget(method));
    }

    /// Drops all results of one method, and returns whether there were any.
    pub fn forget(&self, method: &'static str) -> bool {
        let mut state = lock(&self.state);
        state.ticket.invalidations += 1;
        let from_there =
            state.entries.range((method.into(), Members::default())..).map(|(key, _)| key.clone());
        let keys: Vec<Key> = from_there.take_while(|key| key.0 == method).collect();
        keys.iter().for_each(|key| state.remove(key));
        !keys.is_empty()
    }

    pub fn clear(&self) {
        lock(&self.state).clear();
    }
}

impl CacheState {
    fn remove(&mut self, key: &Key) {
        if let Some(entry) = self.entries.remove(key) {
            self.queue.remove(&entry.place);
            self.size -= entry.size;
        }
    }

    fn clear(&mut self) {
        let ticket = Ticket { invalidations: self.ticket.invalidations + 1, ..self.ticket };
        *self = Self { ticket, ..Self::default() };
    }
}
