//! Changes the set of servers. One change runs at a time.

use std::sync::{Arc, MutexGuard};

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::catalogue::Key;
use super::policy::Policy;
use super::reporter::Reporter;
use super::shared::Shared;
use super::state::State;
use super::supervise::{Lazy, Supervisor};
use super::table::{Slot, Source, invalid};
use super::usage::Usage;
use crate::config::Entry;
use crate::util::lock;

/// When a lazy server starts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// At its first use, if the catalogue has its lists.
    WhenNeeded,
    Now,
}

pub(super) struct Editor<'a> {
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
        let key = entry.filter(|_| idle_timeout.is_some() && catalogue.is_some());
        let key = key.map(|entry| Key::new(&server, entry));
        let saved = catalogue.as_ref().zip(key.as_ref()).filter(|_| start == Start::WhenNeeded);
        let saved = saved.and_then(|(catalogue, key)| catalogue.get(&server, key));
        let offer = saved.as_ref().map(|it| self.policy.offer(&server, source.options(), it));

        self.shared.update(|table| {
            let replaced = table.remove(&server);
            let state = match (entry, table.same_prefix(&server)) {
                (Some(Entry::Disabled), _) => State::Disabled,
                (Some(Entry::Invalid(error)), _) => State::Failed(error.clone()),
                (_, Some(other)) => State::Failed(invalid(format!(
                    "its tools would be named like those of {other:?}: rename one"
                ))),
                _ if saved.is_some() => State::Idle,
                _ => State::Connecting,
            };
            let (id, runs) = (table.tick(), state.is_usable());
            let lazy = idle_timeout.map(|idle_timeout| Lazy {
                usage: Usage::default(),
                idle_timeout,
                is_catalogued: saved.is_some(),
            });
            let usage = lazy.as_ref().map(|lazy| lazy.usage.clone());
            let task = runs.then(|| {
                let hub = Arc::downgrade(self.shared);
                let reporter = Reporter { hub, server: Arc::clone(&server), id, key };
                let (settings, source) = (Arc::clone(settings), source.clone());
                let supervisor = Supervisor { reporter, settings, source, lazy };
                AbortOnDropHandle::new(tokio::spawn(supervisor.run().boxed()))
            });
            let slot = Slot {
                id,
                source: source.clone(),
                state,
                since: id,
                listing: saved.unwrap_or_default(),
                offer: offer.filter(|_| runs).unwrap_or_default(),
                client: None,
                made: None,
                usage,
                task,
            };
            table.insert(Arc::clone(&server), slot);
            replaced
        });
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
            let slot = table.remove(server)?;
            if let Source::Client(client, _) = &slot.source {
                table.closing.start(server, client.clone());
            }
            Some(slot)
        });
        removed.is_some()
    }
}
