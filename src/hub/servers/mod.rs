//! What the clones of a hub and the tasks of its servers share.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::catalogue::Catalogue;
use super::policy::Policy;
use super::settings::Settings;
use super::table::Table;
use crate::util::lock;

pub(crate) struct Shared {
    pub settings: Arc<Settings>,
    pub catalogue: Option<Arc<Catalogue>>,
    /// Locked before `table`, by whoever changes the set of servers, a listing or the policy. The
    /// caller's predicates run under this lock alone, so they hold up no call.
    pub policy: Mutex<Policy>,
    pub table: Mutex<Table>,
    pub changed: watch::Sender<()>,
}

impl Shared {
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

    /// Works out again what is offered of a server. `policy` is the locked one.
    pub fn refilter(&self, policy: &Policy, server: &str) {
        let slot =
            lock(&self.table).slots.get(server).map(|it| (it.source.clone(), it.listing.clone()));
        let Some((source, listing)) = slot else { return };
        let offer = policy.offer(server, source.options(), &listing);
        self.update(|table| {
            let is_usable = table.slots.get(server)?.state.is_usable();
            is_usable.then(|| match offer {
                Ok(offer) => table.set_offer(server, offer),
                Err(panicked) => table.give_up(server, panicked),
            })
        });
    }

    /// Changes the policy, and applies it to every server.
    pub fn change_policy(&self, change: impl FnOnce(&mut Policy)) {
        let mut policy = lock(&self.policy);
        change(&mut policy);
        let servers = Vec::from_iter(lock(&self.table).slots.keys().cloned());
        servers.iter().for_each(|server| self.refilter(&policy, server));
    }
}
