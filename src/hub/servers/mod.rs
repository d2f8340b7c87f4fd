//! The hub's servers. This file adds, replaces and removes them, and keeps their offers current.

mod follow;
#[cfg(feature = "oauth")]
pub mod logins;
pub mod settings;
pub mod signals;
mod supervise;
pub mod table;
pub mod usage;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::settings::Settings;
use self::supervise::{Lazy, Reporter, Supervisor};
use self::table::{ServerRecord, Source, State, Table, invalid, tick};
use self::usage::Usage;
use super::catalogue::Catalogue;
use super::lists::Listing;
use super::policy::{Admitted, Policy};
use crate::config::{Entry, EntryOptions, HttpEntry, StdioEntry};
use crate::util::lock;

/// What [`Hub::apply`](super::Hub::apply) did. Each list has names of servers, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// They were not in the hub.
    pub added: Vec<String>,
    /// They are not in the config, and are being closed.
    pub removed: Vec<String>,
    /// Their entries changed. Each finishes its calls and is closed. It is started again, unless it
    /// is now disabled or invalid.
    pub replaced: Vec<String>,
    /// Only their rules for tools or their other keys changed. They go on running.
    pub updated: Vec<String>,
    /// Nothing was done to them.
    pub unchanged: Vec<String>,
}

/// What the clones of a hub and the tasks of its servers share.
///
/// The host's predicates and hooks may use the hub, so they never run under one of these locks.
pub(crate) struct Servers {
    pub settings: Arc<Settings>,
    pub catalogue: Option<Arc<Catalogue>>,
    /// Locked before `table`, by whoever changes the set of servers, a listing or the policy.
    /// Offers are worked out under this lock alone, so they hold up no call. A method that takes a
    /// `&Policy` needs the locked one.
    pub policy: Mutex<Policy>,
    pub table: Mutex<Table>,
    pub changed: watch::Sender<()>,
}

/// When a server starts.
enum Start {
    /// At its first use, if the catalogue has its lists, which are given here. A server that it
    /// replaces may finish its calls, and its lists are shown meanwhile.
    WhenNeeded(Option<Listing>),
    /// At once. A server that it replaces is closed at once.
    Now,
}

/// How an entry differs from the server of its name.
#[derive(PartialEq)]
enum Difference {
    None,
    /// Only in what does not reach the server.
    Options,
    Launch,
    NoSuchServer,
}

impl Servers {
    pub fn new(settings: Settings, policy: Policy) -> Self {
        Self {
            catalogue: settings.catalogue.as_deref().map(|path| Arc::new(Catalogue::open(path))),
            settings: Arc::new(settings),
            policy: Mutex::new(policy),
            table: Mutex::default(),
            changed: watch::Sender::default(),
        }
    }

    /// `change` should return what it takes out of the table, which is then dropped unlocked.
    pub fn update<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let outcome = change(&mut lock(&self.table));
        self.changed.send_replace(());
        outcome
    }

    /// Filters a listing, and then locks the policy. It starts over if the filter has been replaced
    /// meanwhile.
    pub fn admit(&self, server: &str, listing: &Listing) -> (Admitted, MutexGuard<'_, Policy>) {
        loop {
            let filter = Arc::clone(&lock(&self.policy).filter);
            let admitted = Admitted::new(&filter, server, listing);
            let policy = lock(&self.policy);
            if admitted.is_from(&policy.filter) {
                return (admitted, policy);
            }
        }
    }

    /// Runs the present filter on the tools of each `chosen` server that has not been through it.
    pub fn refilter(&self, chosen: impl Fn(&str) -> bool) {
        let filter = Arc::clone(&lock(&self.policy).filter);
        let due = |(server, record): (&Arc<str>, &ServerRecord)| {
            (chosen(server) && !record.admitted.is_from(&filter))
                .then(|| (Arc::clone(server), record.listing.clone()))
        };
        let due = Vec::from_iter(lock(&self.table).records.iter().filter_map(due));
        for (server, listing) in due {
            let (admitted, policy) = self.admit(&server, &listing);
            // If the tools were listed again meanwhile, that listing has been through the filter.
            if let Some(record) = lock(&self.table).records.get_mut(&server)
                && Arc::ptr_eq(&record.listing.tools, &listing.tools)
            {
                record.admitted = admitted;
            }
            self.offer_again(&policy, &server);
        }
    }

    /// Works out again what is offered of a server's admitted tools.
    pub fn offer_again(&self, policy: &Policy, server: &str) {
        let parts = |record: &ServerRecord| {
            (record.source.clone(), record.listing.clone(), record.admitted.clone())
        };
        let parts = lock(&self.table).records.get(server).map(parts);
        let Some((source, listing, admitted)) = parts else { return };
        let offer = policy.offer(server, source.options(), &listing, &admitted);
        self.update(|table| {
            let is_usable = table.records.get(server)?.state.is_usable();
            is_usable.then(|| match offer {
                Ok(offer) => table.set_offer(server, offer),
                Err(panicked) => table.give_up(server, panicked),
            })
        });
    }

    /// Changes the policy, and applies its pins. A new filter needs [`refilter`](Self::refilter).
    pub fn change_policy(&self, change: impl FnOnce(&mut Policy)) {
        let mut policy = lock(&self.policy);
        change(&mut policy);
        let servers = Vec::from_iter(lock(&self.table).records.keys().cloned());
        servers.iter().for_each(|server| self.offer_again(&policy, server));
    }

    pub fn apply(self: &Arc<Self>, entries: BTreeMap<String, Entry>) -> Applied {
        let mut saved = BTreeMap::new();
        for (server, entry) in &entries {
            if let Difference::Launch | Difference::NoSuchServer = self.difference(server, entry) {
                saved
                    .extend(self.saved_listing(server, entry).map(|saved| (server.clone(), saved)));
            }
        }

        let (policy, mut applied) = (lock(&self.policy), Applied::default());
        // Removing comes first, since it may free a prefix that another server needs.
        let gone = |(server, record): (&Arc<str>, &ServerRecord)| {
            (matches!(record.source, Source::Entry(_)) && !entries.contains_key(&**server))
                .then(|| server.to_string())
        };
        applied.removed = lock(&self.table).records.iter().filter_map(gone).collect();
        for server in &applied.removed {
            self.remove(&policy, server);
        }
        for (server, entry) in entries {
            let difference = self.difference(&server, &entry);
            let source = Source::Entry(Arc::new(entry));
            match difference {
                Difference::None => applied.unchanged.push(server),
                Difference::Options => {
                    if let Some(record) = lock(&self.table).records.get_mut(&*server) {
                        record.source = source;
                    }
                    self.offer_again(&policy, &server);
                    applied.updated.push(server);
                }
                Difference::Launch | Difference::NoSuchServer => {
                    let start = Start::WhenNeeded(saved.get(&server).cloned());
                    self.insert(&policy, server.as_str().into(), source, start);
                    let is_new = difference == Difference::NoSuchServer;
                    if is_new { &mut applied.added } else { &mut applied.replaced }.push(server);
                }
            }
        }
        drop(policy);
        self.refilter(|server| saved.contains_key(server));
        applied
    }

    /// Adds a server, in place of any of that name.
    pub fn add(self: &Arc<Self>, server: &str, source: Source) {
        let start = match &source {
            Source::Entry(entry) => Start::WhenNeeded(self.saved_listing(server, entry)),
            Source::Client(..) => Start::Now,
        };
        self.insert(&lock(&self.policy), server.into(), source, start);
        self.refilter(|other| other == server);
    }

    pub fn reconnect(self: &Arc<Self>, server: &str) -> bool {
        let policy = lock(&self.policy);
        let source = lock(&self.table).records.get(server).map(|record| record.source.clone());
        source.map(|source| self.insert(&policy, server.into(), source, Start::Now)).is_some()
    }

    /// Takes a server out, and starts closing its client.
    pub fn remove(&self, _: &Policy, server: &str) -> bool {
        #[cfg(feature = "oauth")]
        if let Some(logins) = &self.settings.logins {
            logins.forget(server);
        }
        let removed = self.update(|table| {
            let record = table.remove(server, None)?;
            if let Source::Client(client, _) = &record.source {
                table.closing.start(server, client.clone(), None);
            }
            Some(record)
        });
        removed.is_some()
    }

    fn difference(&self, server: &str, entry: &Entry) -> Difference {
        let table = lock(&self.table);
        let Some(record) = table.records.get(server) else { return Difference::NoSuchServer };
        // It could not start because another server had its prefix, and that one has gone.
        let may_start_now = record.task.is_none()
            && table.same_prefix(server).is_none()
            && entry.options().is_some();
        match &record.source {
            _ if may_start_now => Difference::Launch,
            Source::Entry(old) if is_same(old, entry) => Difference::None,
            Source::Entry(old) if is_same(&launch(old), &launch(entry)) => Difference::Options,
            _ => Difference::Launch,
        }
    }

    /// The catalogue's lists for a lazy server. Finding its key runs the host's hooks.
    fn saved_listing(&self, server: &str, entry: &Entry) -> Option<Listing> {
        entry.options().and(self.settings.idle_timeout(server))?;
        self.catalogue.as_ref()?.get(&server.into(), &self.settings.catalogue_key(server, entry)?)
    }

    /// The catalogue's tools are offered only after a [`refilter`](Self::refilter).
    fn insert(self: &Arc<Self>, policy: &Policy, server: Arc<str>, source: Source, start: Start) {
        let settings = &self.settings;
        let entry = if let Source::Entry(entry) = &source { Some(&**entry) } else { None };
        let idle_timeout = source.options().and(settings.idle_timeout(&server));
        let is_patient = matches!(start, Start::WhenNeeded(_));
        let is_catalogued = matches!(start, Start::WhenNeeded(Some(_)));
        let inherited = self.inherited(&server).filter(|_| is_patient).unwrap_or_default();
        let (listing, admitted) = match start {
            Start::WhenNeeded(Some(saved)) => (saved, inherited.1.outdated()),
            _ => inherited,
        };
        let offer = policy.offer(&server, source.options(), &listing, &admitted);

        self.update(|table| {
            // The calls that waited for a login are about to be sent again.
            let old = table.records.get(&server);
            let drains =
                is_patient || old.is_some_and(|old| matches!(old.state, State::NeedsLogin(_)));
            let replaced = table.remove(&server, drains.then(|| settings.drain_timeout()));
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
                let hub = Arc::downgrade(self);
                let reporter = Reporter { hub, server: Arc::clone(&server), id, key: None };
                let (settings, source) = (Arc::clone(settings), source.clone());
                let supervisor = Supervisor { reporter, settings, source, lazy };
                AbortOnDropHandle::new(tokio::spawn(supervisor.run().boxed()))
            });
            let record = ServerRecord {
                id,
                reconnected: if is_patient { 0 } else { id },
                source: source.clone(),
                state,
                since: id,
                listing,
                admitted,
                offer: offer.ok().filter(|_| runs).unwrap_or_default(),
                client: None,
                signals: None,
                made: None,
                calls: Usage::default(),
                usage,
                task,
            };
            table.insert(Arc::clone(&server), record);
            replaced
        });
    }

    /// The lists of the server that is about to be replaced, if it offers any.
    fn inherited(&self, server: &str) -> Option<(Listing, Admitted)> {
        let table = lock(&self.table);
        let record = table.records.get(server).filter(|record| record.state.is_usable())?;
        Some((Listing { is_inherited: true, ..record.listing.clone() }, record.admitted.clone()))
    }
}

fn is_same(old: &Entry, new: &Entry) -> bool {
    match (old, new) {
        (Entry::Stdio(old), Entry::Stdio(new)) => old == new,
        (Entry::Http(old), Entry::Http(new)) => old == new,
        (Entry::Disabled, Entry::Disabled) => true,
        (Entry::Invalid(old), Entry::Invalid(new)) => old.to_string() == new.to_string(),
        _ => false,
    }
}

/// The entry with only what a client is made from.
fn launch(entry: &Entry) -> Entry {
    let mut entry = entry.clone();
    if let Entry::Stdio(StdioEntry { options, .. }) | Entry::Http(HttpEntry { options, .. }) =
        &mut entry
    {
        let all = std::mem::take::<EntryOptions>(options);
        (options.startup_timeout, options.request_timeout) =
            (all.startup_timeout, all.request_timeout);
    }
    entry
}
