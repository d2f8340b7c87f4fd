//! How a server's task writes to the table. Once the server has been removed or replaced, nothing
//! that it writes has any effect.

use std::sync::{Arc, Weak};

use super::catalogue::Key;
use super::listing::Listing;
use super::policy::Offer;
use super::shared::Shared;
use super::signals::Signals;
use super::state::State;
use super::table::{Slot, Table};
use super::usage::Usage;
use crate::Client;
use crate::error::Error;
use crate::util::lock;

#[derive(Clone)]
pub(crate) struct Reporter {
    pub hub: Weak<Shared>,
    pub server: Arc<str>,
    pub id: u64,
    /// Where the catalogue keeps the lists of this server's client, if it does.
    pub key: Option<Key>,
}

impl Reporter {
    /// What the server had when it was last listed.
    pub fn listing(&self) -> Listing {
        self.read(|slot| slot.listing.clone()).filter(|it| !it.is_inherited).unwrap_or_default()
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
        self.update_slot(|slot| slot.made = Some(client.clone())).is_some()
    }

    pub fn follows(&self, signals: &Arc<Signals>) {
        self.update_slot(|slot| slot.signals.replace(Arc::clone(signals)));
    }

    pub fn starting(&self) {
        self.update(|table| table.set_state(&self.server, State::Connecting));
    }

    /// The tools stay in the list, since a call replaces a lost connection too.
    pub fn reconnecting(&self) {
        self.update(|table| {
            if table.slots.get(&self.server).is_some_and(|slot| slot.state.is_ready()) {
                table.set_state(&self.server, State::Connecting);
            }
        });
    }

    /// Offers a listing. With a client, the server becomes ready in the same step, so that a call
    /// that waits for it sees the new tools.
    pub fn listed(&self, listing: Listing, ready: Option<&Client>) {
        let Some(hub) = self.hub.upgrade() else { return };
        let policy = lock(&hub.policy);
        let Some(source) = self.read(|slot| slot.source.clone()) else { return };
        let offer = match policy.offer(&self.server, source.options(), &listing) {
            Ok(offer) => offer,
            Err(panicked) => return self.gave_up(panicked),
        };
        if let Some((catalogue, key)) = hub.catalogue.as_ref().zip(self.key.as_ref()) {
            catalogue.put(key, listing.clone());
        }
        self.update(|table| {
            let slot = table.slots.get_mut(&self.server)?;
            let old = std::mem::replace(&mut slot.listing, listing);
            if let Some(client) = ready {
                slot.client = Some(client.clone());
                table.set_state(&self.server, State::Ready);
            }
            Some((old, table.set_offer(&self.server, offer)))
        });
    }

    pub fn is_ready(&self) -> bool {
        self.read(|slot| slot.state.is_ready()) == Some(true)
    }

    pub fn has_client(&self) -> bool {
        self.read(|slot| slot.client.is_some()) == Some(true)
    }

    pub fn save_catalogue_soon(&self) {
        if let Some(catalogue) = self.hub.upgrade().and_then(|hub| hub.catalogue.clone()) {
            catalogue.save_soon();
        }
    }

    pub fn failed(&self, error: Error) {
        self.update(|table| {
            table.set_state(&self.server, State::after(error));
            let client = table.slots.get_mut(&self.server).and_then(|slot| slot.client.take());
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
                table.slots.get_mut(&self.server).map(|slot| slot.client.take())
            })
        });
        let Some((hub, _)) = self.hub.upgrade().zip(stopped.flatten()) else { return false };
        // If it had failed, its tools are offered again, and the next call is the next attempt.
        hub.refilter(&lock(&hub.policy), &self.server);
        true
    }

    fn read<T>(&self, read: impl FnOnce(&Slot) -> T) -> Option<T> {
        let hub = self.hub.upgrade()?;
        let table = lock(&hub.table);
        table.slots.get(&self.server).filter(|slot| slot.id == self.id).map(read)
    }

    fn update_slot<T>(&self, change: impl FnOnce(&mut Slot) -> T) -> Option<T> {
        self.update(|table| table.slots.get_mut(&self.server).map(change)).flatten()
    }

    fn update<T>(&self, change: impl FnOnce(&mut Table) -> T) -> Option<T> {
        self.hub.upgrade()?.update(|table| {
            let is_current = table.slots.get(&self.server).is_some_and(|slot| slot.id == self.id);
            is_current.then(|| change(table))
        })
    }
}
