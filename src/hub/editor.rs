//! Changes the set of servers. One change runs at a time.

use std::sync::{Arc, MutexGuard};

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::listing::Listing;
use super::policy::Policy;
use super::reporter::Reporter;
use super::shared::Shared;
use super::state::State;
use super::supervise::{Lazy, Supervisor};
use super::table::{Slot, Source, invalid, tick};
use super::usage::Usage;
use crate::config::Entry;
use crate::util::lock;

/// When a server starts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    /// At its first use, if the catalogue has its lists. A server that it replaces may finish its
    /// calls, and leaves it its lists meanwhile.
    WhenNeeded,
    /// At once. A server that it replaces is closed at once.
    Now,
}

pub(crate) struct Editor<'a> {
    shared: &'a Arc<Shared>,
    policy: MutexGuard<'a, Policy>,
}

impl<'a> Editor<'a> {
    pub fn new(shared: &'a Arc<Shared>) -> Self {
        Self { shared, policy: lock(&shared.policy) }
    }

    /// Adds a server, in place of any of that name.
    pub fn insert(&self, server: Arc<str>, source: Source, start: Start) {
        let Shared { settings, catalogue, .. } = &**self.shared;
        let entry = if let Source::Entry(entry) = &source { Some(&**entry) } else { None };
        let idle_timeout = source.options().and(settings.idle_timeout(&server));
        let is_patient = start == Start::WhenNeeded;
        let saved = catalogue.as_ref().zip(entry).filter(|_| is_patient && idle_timeout.is_some());
        let saved = saved.and_then(|(catalogue, entry)| {
            catalogue.get(&server, &settings.catalogue_key(&server, entry)?)
        });
        let is_catalogued = saved.is_some();
        let listing = saved.or_else(|| self.inherited(&server).filter(|_| is_patient));
        let listing = listing.unwrap_or_default();
        let offer = self.policy.offer(&server, source.options(), &listing);

        self.shared.update(|table| {
            let replaced = table.remove(&server, is_patient.then(|| settings.drain_timeout()));
            let state = match (entry, table.same_prefix(&server)) {
                (Some(Entry::Disabled), _) => State::Disabled,
                (Some(Entry::Invalid(error)), _) => State::Failed(error.clone()),
                (_, Some(other)) => State::Failed(invalid(format!(
                    "its tools would be named like those of {other:?}: rename one"
                ))),
                _ => match &offer {
                    Err(panicked) => State::Failed(panicked.clone()),
                    Ok(_) if is_catalogued => State::Idle,
                    Ok(_) => State::Connecting,
                },
            };
            let (id, runs) = (tick(), state.is_usable());
            let lazy = idle_timeout.map(|idle_timeout| Lazy {
                usage: Usage::default(),
                idle_timeout,
                is_catalogued,
            });
            let usage = lazy.as_ref().map(|lazy| lazy.usage.clone());
            let task = runs.then(|| {
                let hub = Arc::downgrade(self.shared);
                let reporter = Reporter { hub, server: Arc::clone(&server), id, key: None };
                let (settings, source) = (Arc::clone(settings), source.clone());
                let supervisor = Supervisor { reporter, settings, source, lazy };
                AbortOnDropHandle::new(tokio::spawn(supervisor.run().boxed()))
            });
            let slot = Slot {
                id,
                reconnected: if is_patient { 0 } else { id },
                source: source.clone(),
                state,
                since: id,
                listing,
                offer: offer.ok().filter(|_| runs).unwrap_or_default(),
                client: None,
                signals: None,
                made: None,
                calls: Usage::default(),
                usage,
                task,
            };
            table.insert(Arc::clone(&server), slot);
            replaced
        });
    }

    /// The lists of the server that is about to be replaced, if it offers any.
    fn inherited(&self, server: &str) -> Option<Listing> {
        let table = lock(&self.shared.table);
        let slot = table.slots.get(server).filter(|slot| slot.state.is_usable())?;
        Some(Listing { is_inherited: true, ..slot.listing.clone() })
    }

    pub fn reconnect(&self, server: &str) -> bool {
        let source = lock(&self.shared.table).slots.get(server).map(|slot| slot.source.clone());
        source.map(|source| self.insert(server.into(), source, Start::Now)).is_some()
    }

    /// Gives a server an entry that reaches it in the same way, and leaves it running.
    pub fn update(&self, server: &str, entry: Entry) {
        if let Some(slot) = lock(&self.shared.table).slots.get_mut(server) {
            slot.source = Source::Entry(Arc::new(entry));
        }
        self.shared.refilter(&self.policy, server);
    }

    /// Takes a server out, and starts closing its client.
    pub fn remove(&self, server: &str) -> bool {
        #[cfg(feature = "oauth")]
        if let Some(logins) = &self.shared.settings.logins {
            logins.forget(server);
        }
        let removed = self.shared.update(|table| {
            let slot = table.remove(server, None)?;
            if let Source::Client(client, _) = &slot.source {
                table.closing.start(server, client.clone(), None);
            }
            Some(slot)
        });
        removed.is_some()
    }
}
