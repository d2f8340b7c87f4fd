//! What a hub knows of each server, and where each name leads.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::signals::Signals;
use super::usage::{Closing, Usage};
use crate::Client;
use crate::config::{Entry, EntryOptions};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::hub::lists::{Index, Item, Listing, Named, names, same};
use crate::hub::policy::{Admitted, Offer};
use crate::protocol::{Prompt, Tool};

/// What a server was added as.
#[derive(Clone)]
pub(crate) enum Source {
    Entry(Arc<Entry>),
    Client(Client, Arc<Signals>),
}

impl Source {
    pub fn options(&self) -> Option<&EntryOptions> {
        match self {
            Self::Entry(entry) => entry.options(),
            Self::Client(..) => None,
        }
    }
}

pub(crate) struct ServerRecord {
    /// Tells this server from an earlier one of its name, whose task may still be ending. It
    /// changes when the server is given up, for the same reason.
    pub id: u64,
    /// The [`tick`] when it was reconnected, or zero. A gateway's callers reconnect after it.
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub reconnected: u64,
    pub source: Source,
    pub state: State,
    /// The [`tick`] when `state` was set.
    pub since: u64,
    /// All that the server had when it was last listed.
    pub listing: Listing,
    /// The tools of that listing that have passed the filter.
    pub admitted: Admitted,
    /// What is offered of the listing. It is empty unless the state is usable.
    pub offer: Offer,
    /// The client, while calls may use it.
    pub client: Option<Client>,
    /// Those of the latest client.
    pub signals: Option<Arc<Signals>>,
    /// The client that was made from an entry, connected or not.
    pub made: Option<Client>,
    /// Only a lazy server has this.
    pub usage: Option<Usage>,
    /// The calls under way.
    pub calls: Usage,
    /// A server that cannot be started has none.
    pub task: Option<AbortOnDropHandle<()>>,
}

/// A number that is greater than all before it.
pub(crate) fn tick() -> u64 {
    static CLOCK: AtomicU64 = AtomicU64::new(1);
    CLOCK.fetch_add(1, Relaxed)
}

#[derive(Default)]
pub(crate) struct Table {
    pub records: BTreeMap<Arc<str>, ServerRecord>,
    pub closing: Closing,
    /// The server that each prefix of merged names belongs to.
    prefixes: HashMap<String, Arc<str>>,
    /// Built when asked for, so that a change costs nothing for the other servers' tools.
    merged: Option<Arc<[Tool]>>,
}

impl Table {
    /// The server must not be in the table.
    pub fn insert(&mut self, server: Arc<str>, record: ServerRecord) {
        if record.offer.listing.tools.iter().next().is_some() {
            self.merged = None;
        }
        // A server that runs takes its prefix over from one that cannot.
        let prefix = names::prefix(&server);
        if record.task.is_some() || !self.prefixes.contains_key(&prefix) {
            self.prefixes.insert(prefix, Arc::clone(&server));
        }
        self.records.insert(server, record);
    }

    /// Takes a server out, and starts closing the client that was made for it. With `patience`,
    /// its calls get that long to finish.
    pub fn remove(&mut self, server: &str, patience: Option<Duration>) -> Option<ServerRecord> {
        let offer = self.set_offer(server, Offer::default());
        if patience.is_none() {
            self.closing.hurry(server);
        }
        self.close_made(server, patience);
        let prefix = names::prefix(server);
        if self.prefixes.get(&prefix).is_some_and(|owner| **owner == *server) {
            self.prefixes.remove(&prefix);
        }
        self.records.remove(server).map(|record| ServerRecord { offer, ..record })
    }

    /// Another server that runs and has the same prefix.
    pub fn same_prefix(&self, server: &str) -> Option<&str> {
        let owner = self.prefixes.get(&names::prefix(server))?;
        self.records.get(owner)?.task.as_ref().map(|_| &**owner)
    }

    pub fn set_state(&mut self, server: &str, state: State) {
        if let Some(record) = self.records.get_mut(server)
            && !(record.state.is_ready() && state.is_ready())
        {
            (record.state, record.since) = (state, tick());
        }
    }

    /// Returns the offer that this one replaces.
    pub fn set_offer(&mut self, server: &str, offer: Offer) -> Offer {
        let Some(record) = self.records.get_mut(server) else { return offer };
        if !same(&record.offer.listing.tools, &offer.listing.tools) {
            self.merged = None;
        }
        std::mem::replace(&mut record.offer, offer)
    }

    pub fn close_made(&mut self, server: &str, patience: Option<Duration>) {
        if let Some(record) = self.records.get_mut(server)
            && let Some(client) = record.made.take()
        {
            self.closing.start(server, client, patience.map(|limit| (record.calls.clone(), limit)));
        }
    }

    /// Fails a server until it is reconnected. Returns the offer that it had.
    pub fn give_up(&mut self, server: &str, error: Error) -> Offer {
        // Calls may be waiting for the login that the hub's own request could not start.
        let needs_login = error.kind() == ErrorKind::Unauthorized;
        self.close_made(server, needs_login.then_some(Duration::MAX));
        self.set_state(server, State::after(error));
        if let Some(record) = self.records.get_mut(server) {
            (record.id, record.client) = (tick(), None);
            record.task.iter().for_each(AbortOnDropHandle::abort);
        }
        self.set_offer(server, Offer::default())
    }

    /// What is offered of each server.
    pub fn listings(&self) -> Vec<(Arc<str>, Listing)> {
        self.records
            .iter()
            .map(|(server, record)| (server.clone(), record.offer.listing.clone()))
            .collect()
    }

    pub fn tools(&mut self) -> Arc<[Tool]> {
        let tools = self.records.values().flat_map(|record| record.offer.listing.tools.merged());
        Arc::clone(self.merged.get_or_insert_with(|| tools.collect()))
    }

    pub fn tool(&self, name: &str) -> Result<Arc<Named<Tool>>> {
        self.find(name, "tool", |listing| &listing.tools).map_err(|error| {
            let withheld = self
                .owner(name)
                .iter()
                .any(|(_, record)| record.offer.withheld.iter().any(|tool| tool.name() == name));
            if withheld {
                invalid(format!("the tool {name:?} is withheld until it is approved"))
            } else {
                error
            }
        })
    }

    pub fn prompt(&self, name: &str) -> Result<Arc<Named<Prompt>>> {
        self.find(name, "prompt", |listing| &listing.prompts)
    }

    fn find<T: Item>(
        &self,
        name: &str,
        kind: &str,
        index: fn(&Listing) -> &Index<T>,
    ) -> Result<Arc<Named<T>>> {
        let owner = self.owner(name);
        let found = owner.and_then(|(_, record)| index(&record.offer.listing).get(name));
        found.cloned().ok_or_else(|| match owner {
            Some((server, record)) if !matches!(record.state, State::Ready | State::Idle) => {
                self.no_client(server)
            }
            _ => {
                let hint = if name.contains("__") {
                    String::new()
                } else {
                    format!("; names have the form server__{kind}")
                };
                invalid(format!("there is no {kind} named {:?}{hint}", excerpt(name)))
            }
        })
    }

    /// The server whose prefix a merged name has.
    pub fn owner(&self, name: &str) -> Option<(&Arc<str>, &ServerRecord)> {
        self.records.get_key_value(self.prefixes.get(names::prefix_of(name)?)?)
    }

    pub fn client(&self, server: &str) -> Result<Client> {
        let client = self.records.get(server).and_then(|record| record.client.clone());
        client.ok_or_else(|| self.no_client(server))
    }

    /// A server that is running or can be expected to.
    pub fn usable(&self, server: &str) -> Result<&ServerRecord> {
        let record = self.records.get(server).filter(|record| record.state.is_usable());
        record.ok_or_else(|| self.no_client(server))
    }

    /// The time limit that a server's entry sets for each request.
    pub fn request_timeout(&self, server: &str) -> Option<Duration> {
        self.records.get(server)?.source.options()?.request_timeout
    }

    /// Why a server has no client.
    pub fn no_client(&self, server: &str) -> Error {
        let Some(ServerRecord { state, .. }) = self.records.get(server) else {
            return invalid(format!("there is no server named {:?}", excerpt(server)));
        };
        let (kind, condition) = match state {
            State::NeedsLogin(error) => {
                (ErrorKind::Unauthorized, format!("needs a login: {error}"))
            }
            State::Failed(error) => (ErrorKind::Connect, format!("failed: {error}")),
            State::Disabled => (ErrorKind::InvalidInput, "is disabled".into()),
            State::Idle => (ErrorKind::Connect, "is idle; `Hub::lease` starts it".into()),
            State::Connecting | State::Ready => (ErrorKind::Connect, "is still connecting".into()),
        };
        Error::new(kind, format!("server {server:?} {condition}"))
    }
}

pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// How a server of a [`Hub`](crate::hub::Hub) is doing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum State {
    /// It is starting, or coming back after its connection was lost.
    Connecting,
    /// Its tools are in the list.
    Ready,
    /// It wants credentials. Call [`reconnect`](crate::hub::Hub::reconnect) once there are some.
    NeedsLogin(Error),
    /// Its entry is wrong, or it could not be started or reached.
    Failed(Error),
    /// Its entry is switched off.
    Disabled,
    /// It is [lazy](crate::hub::HubBuilder::catalogue) and not running. Its tools are in the list,
    /// and a call starts it.
    Idle,
}

impl State {
    /// Whether this is [`State::Ready`].
    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready)
    }

    pub(super) fn after(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Unauthorized => Self::NeedsLogin(error),
            _ => Self::Failed(error),
        }
    }

    /// Whether the server is running, or can be expected to.
    pub(crate) fn is_usable(&self) -> bool {
        matches!(self, Self::Connecting | Self::Ready | Self::Idle)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connecting => f.write_str("connecting"),
            Self::Ready => f.write_str("ready"),
            Self::NeedsLogin(error) => write!(f, "needs login: {error}"),
            Self::Failed(error) => write!(f, "failed: {error}"),
            Self::Disabled => f.write_str("disabled"),
            Self::Idle => f.write_str("idle"),
        }
    }
}
