//! What a hub knows: each server's state and tools, and the route of each merged name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::State;
use super::closing::Closing;
use super::supervise::Source;
use crate::Client;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::Tool;
use crate::util::Background;

/// Where a merged name leads.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Route {
    pub(super) server: Arc<str>,
    pub(super) tool: String,
}

impl Route {
    /// The server's name.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The name by which that server knows the tool.
    pub fn tool(&self) -> &str {
        &self.tool
    }
}

/// A connected server's share of the merged list. Tools and routes are in the same order.
#[derive(Default)]
pub(super) struct Offer {
    pub client: Option<Client>,
    pub tools: Vec<Tool>,
    pub routes: Vec<Arc<Route>>,
}

pub(super) struct Slot {
    /// Tells this server from an earlier one of its name, whose task may still be ending.
    pub id: u64,
    pub prefix: String,
    pub source: Source,
    pub state: State,
    /// The table's clock when `state` was set.
    pub since: u64,
    pub offer: Offer,
    /// The client that was made from an entry, connected or not.
    pub made: Option<Client>,
    pub task: Option<Background>,
}

#[derive(Default)]
pub(super) struct Table {
    pub slots: BTreeMap<String, Slot>,
    pub routes: HashMap<String, Arc<Route>>,
    pub closing: Closing,
    /// Built when asked for, so that 200 servers coming up do not build it 200 times.
    merged: Option<Arc<[Tool]>>,
    clock: u64,
    /// The clock when the merged list last changed.
    pub tools_since: u64,
}

impl Table {
    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn tools(&mut self) -> Arc<[Tool]> {
        let tools = self.slots.values().flat_map(|slot| &slot.offer.tools);
        Arc::clone(self.merged.get_or_insert_with(|| tools.cloned().collect()))
    }

    pub fn set_state(&mut self, server: &str, state: State) {
        let now = self.tick();
        if let Some(slot) = self.slots.get_mut(server)
            && !(slot.state.is_ready() && state.is_ready())
        {
            (slot.state, slot.since) = (state, now);
        }
    }

    /// Returns the offer that this one replaces.
    pub fn set_offer(&mut self, server: &str, offer: Offer) -> Offer {
        let Some(slot) = self.slots.get_mut(server) else { return offer };
        let old = std::mem::replace(&mut slot.offer, offer);
        for tool in &old.tools {
            self.routes.remove(&tool.name);
        }
        let names = slot.offer.tools.iter().map(|tool| tool.name.clone());
        self.routes.extend(names.zip(slot.offer.routes.iter().cloned()));
        if old.tools != slot.offer.tools {
            self.merged = None;
            self.tools_since = self.tick();
        }
        old
    }

    /// Takes a server out, and starts closing the client that was made for it.
    pub fn remove(&mut self, server: &str) -> Option<Slot> {
        let offer = self.set_offer(server, Offer::default());
        self.close_made(server);
        self.slots.remove(server).map(|slot| Slot { offer, ..slot })
    }

    pub fn close_made(&mut self, server: &str) {
        if let Some(client) = self.slots.get_mut(server).and_then(|slot| slot.made.take()) {
            self.closing.start(server, client);
        }
    }

    pub fn client(&self, server: &str) -> Result<Client> {
        let client = self.slots.get(server).and_then(|slot| slot.offer.client.clone());
        client.ok_or_else(|| self.no_client(server))
    }

    /// The route of a merged name, and the client to take it with.
    pub fn resolve(&self, name: &str) -> Result<(Arc<Route>, Client)> {
        let route = self.routes.get(name).ok_or_else(|| self.no_route(name))?;
        Ok((Arc::clone(route), self.client(&route.server)?))
    }

    /// Why a merged name has no route.
    fn no_route(&self, name: &str) -> Error {
        match self.slots.iter().find(|(_, slot)| name.starts_with(&slot.prefix)) {
            Some((server, slot)) if !slot.state.is_ready() => self.no_client(server),
            _ => {
                let hint =
                    if name.contains("__") { "" } else { "; names have the form server__tool" };
                let message = format!("there is no tool named {:?}{hint}", excerpt(name));
                Error::new(ErrorKind::InvalidInput, message)
            }
        }
    }

    /// Why a server has no client.
    fn no_client(&self, server: &str) -> Error {
        let Some(Slot { state, .. }) = self.slots.get(server) else {
            let message = format!("there is no server named {:?}", excerpt(server));
            return Error::new(ErrorKind::InvalidInput, message);
        };
        let (kind, condition) = match state {
            State::NeedsLogin(error) => {
                (ErrorKind::Unauthorized, format!("needs a login: {error}"))
            }
            State::Failed(error) => (ErrorKind::Connect, format!("failed: {error}")),
            State::Disabled => (ErrorKind::InvalidInput, "is disabled".into()),
            State::Connecting | State::Ready => (ErrorKind::Connect, "is still connecting".into()),
        };
        Error::new(kind, format!("server {server:?} {condition}"))
    }
}
