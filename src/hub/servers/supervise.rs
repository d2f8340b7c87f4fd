//! The task of one server. It starts the server, reports to the table, and stops a lazy server when
//! that is idle.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;

use super::Servers;
use super::follow::Follower;
use super::settings::Settings;
use super::signals::{Signals, closed};
use super::table::{ServerRecord, Source, State, Table};
use super::usage::Usage;
use crate::Client;
use crate::config::Entry;
use crate::error::{Error, Result};
use crate::hub::catalogue::Key;
use crate::hub::lists::Listing;
use crate::hub::lists::fetch::Login;
use crate::hub::policy::Offer;
use crate::util::lock;

pub(crate) struct Supervisor {
    pub reporter: Reporter,
    pub settings: Arc<Settings>,
    pub source: Source,
    pub lazy: Option<Lazy>,
}

pub(crate) struct Lazy {
    pub usage: Usage,
    pub idle_timeout: Duration,
    /// The catalogue had its lists, so it starts at its first use.
    pub is_catalogued: bool,
}

impl Supervisor {
    pub async fn run(self) {
        let run = async {
            match &self.lazy {
                Some(lazy) => self.run_on_demand(lazy).await,
                None => self.run_always().await,
            }
        };
        let Err(error) =
            AssertUnwindSafe(run).catch_unwind().await.map_err(Error::panicked).flatten();
        self.reporter.gave_up(error);
    }

    /// A server that never came up most likely needs a person, so only one that did is retried.
    async fn run_always(&self) -> Result<Infallible> {
        let follower = self.follower().await?;
        let ttls = follower.list_all(self.login_at_start()).await?;
        follower.keep_up(Ok(ttls)).await
    }

    async fn run_on_demand(&self, lazy: &Lazy) -> Result<Infallible> {
        let mut was_listed = lazy.is_catalogued;
        loop {
            if was_listed {
                lazy.usage.used().await;
                self.reporter.starting();
            }
            let follower = self.follower().await?;
            let listed = match follower.list_all(self.login_at_start()).await {
                Err(error) if !was_listed => return Err(error),
                listed => listed,
            };
            was_listed = true;
            tokio::select! {
                Err(error) = follower.keep_up(listed) => return Err(error),
                () = self.stop_when_idle(lazy) => self.reporter.save_catalogue_soon(),
            }
        }
    }

    /// With the hub's own `OAuth`, opening a page is left to `Hub::login`.
    fn login_at_start(&self) -> Login {
        match self.source {
            _ if self.settings.is_unattended => Login::Never,
            #[cfg(feature = "oauth")]
            Source::Entry(_) if self.settings.logins.is_some() => Login::Never,
            _ => Login::Allowed,
        }
    }

    async fn stop_when_idle(&self, lazy: &Lazy) {
        loop {
            lazy.usage.unused_for(lazy.idle_timeout).await;
            if self.reporter.stop_if_unused(&lazy.usage) {
                return;
            }
        }
    }

    async fn follower(&self) -> Result<Follower> {
        let (server, mut reporter) = (&self.reporter.server, self.reporter.clone());
        if !matches!(&self.source, Source::Entry(entry) if matches!(**entry, Entry::Http(_))) {
            reporter.earlier_clients_closed().await;
        }
        let (client, signals) = match &self.source {
            Source::Client(client, signals) => (client.clone(), Arc::clone(signals)),
            Source::Entry(entry) => {
                let (client, key) = self.settings.client(server, entry)?;
                reporter.key = key.filter(|_| self.lazy.is_some());
                if !reporter.made(&client) {
                    return Err(closed());
                }
                let signals = Signals::attach(&client, server, &self.settings.listeners);
                (client, signals)
            }
        };
        let startup_timeout = self.settings.startup_timeout(server, self.source.options());
        let losses = signals.report_to(&reporter);
        Ok(Follower { reporter, client, signals, losses, startup_timeout })
    }
}

/// How a server's task writes to the table. Once the server has been removed or replaced, nothing
/// that it writes has any effect.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub hub: Weak<Servers>,
    pub server: Arc<str>,
    pub id: u64,
    /// Where the catalogue keeps the lists of this server's client, if it does.
    pub key: Option<Key>,
}

impl Reporter {
    /// What the server had when it was last listed.
    pub fn listing(&self) -> Listing {
        self.read(|record| record.listing.clone())
            .filter(|listing| !listing.is_inherited)
            .unwrap_or_default()
    }

    /// Waits for earlier clients of this server, since two processes might fight over a file or a
    /// port.
    pub async fn earlier_clients_closed(&self) {
        let closed =
            self.hub.upgrade().map(|hub| lock(&hub.table).closing.finished(Some(&self.server)));
        if let Some(closed) = closed {
            closed.await;
        }
    }

    /// Records a client, so that `remove` closes it. If this is false, it must not be started.
    pub fn made(&self, client: &Client) -> bool {
        self.update_slot(|record| record.made = Some(client.clone())).is_some()
    }

    pub fn follows(&self, signals: &Arc<Signals>) {
        self.update_slot(|record| record.signals.replace(Arc::clone(signals)));
    }

    pub fn starting(&self) {
        self.update(|table| table.set_state(&self.server, State::Connecting));
    }

    /// The tools stay in the list, since a call replaces a lost connection too.
    pub fn reconnecting(&self) {
        self.update(|table| {
            if table.records.get(&self.server).is_some_and(|record| record.state.is_ready()) {
                table.set_state(&self.server, State::Connecting);
            }
        });
    }

    /// Offers a listing. With a client, the server becomes ready in the same step, so that a call
    /// that waits for it sees the new tools.
    pub fn listed(&self, listing: Listing, ready: Option<&Client>) {
        let Some(hub) = self.hub.upgrade() else { return };
        let (admitted, policy) = hub.admit(&self.server, &listing);
        let Some(source) = self.read(|record| record.source.clone()) else { return };
        let offer = match policy.offer(&self.server, source.options(), &listing, &admitted) {
            Ok(offer) => offer,
            Err(panicked) => return self.gave_up(panicked),
        };
        if let Some((catalogue, key)) = hub.catalogue.as_ref().zip(self.key.as_ref()) {
            catalogue.put(key, listing.clone());
        }
        self.update(|table| {
            let record = table.records.get_mut(&self.server)?;
            let old = std::mem::replace(&mut record.listing, listing);
            record.admitted = admitted;
            if let Some(client) = ready {
                record.client = Some(client.clone());
                table.set_state(&self.server, State::Ready);
            }
            Some((old, table.set_offer(&self.server, offer)))
        });
    }

    pub fn is_ready(&self) -> bool {
        self.read(|record| record.state.is_ready()) == Some(true)
    }

    pub fn has_client(&self) -> bool {
        self.read(|record| record.client.is_some()) == Some(true)
    }

    pub fn save_catalogue_soon(&self) {
        if let Some(catalogue) = self.hub.upgrade().and_then(|hub| hub.catalogue.clone()) {
            catalogue.save_soon();
        }
    }

    pub fn failed(&self, error: Error) {
        self.update(|table| {
            table.set_state(&self.server, State::after(error));
            let client =
                table.records.get_mut(&self.server).and_then(|record| record.client.take());
            (client, table.set_offer(&self.server, Offer::default()))
        });
    }

    /// Closes the client that was made from the entry, fails, and ends the server's task.
    pub fn gave_up(&self, error: Error) {
        self.update(|table| table.give_up(&self.server, error));
    }

    /// Stops a lazy server, unless it is in use. Uses begin under the table's lock, so none can
    /// begin between the check and the stop.
    pub fn stop_if_unused(&self, usage: &Usage) -> bool {
        let stopped = self.update(|table| {
            (!usage.is_used()).then(|| {
                table.set_state(&self.server, State::Idle);
                table.close_made(&self.server, None);
                table.records.get_mut(&self.server).map(|record| record.client.take())
            })
        });
        let Some((hub, _)) = self.hub.upgrade().zip(stopped.flatten()) else { return false };
        // If it had failed, its tools are offered again, and the next call is the next attempt.
        hub.offer_again(&lock(&hub.policy), &self.server);
        true
    }

    fn read<T>(&self, read: impl FnOnce(&ServerRecord) -> T) -> Option<T> {
        let hub = self.hub.upgrade()?;
        let table = lock(&hub.table);
        table.records.get(&self.server).filter(|record| record.id == self.id).map(read)
    }

    fn update_slot<T>(&self, change: impl FnOnce(&mut ServerRecord) -> T) -> Option<T> {
        self.update(|table| table.records.get_mut(&self.server).map(change)).flatten()
    }

    fn update<T>(&self, change: impl FnOnce(&mut Table) -> T) -> Option<T> {
        self.hub.upgrade()?.update(|table| {
            let is_current =
                table.records.get(&self.server).is_some_and(|record| record.id == self.id);
            is_current.then(|| change(table))
        })
    }
}
