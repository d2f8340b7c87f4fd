//! The stream of a hub's changes.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream, Stream, StreamExt};

use super::lists::{Index, Named, Route, same};
use super::policy::{Offer, Withheld};
use super::servers::Servers;
use super::servers::table::{State, Table};
use crate::protocol::Tool;
use crate::util::lock;

/// A change in a [`Hub`](super::Hub).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// The server of this name was added, or is now in this state.
    State(String, State),
    /// The server of this name was removed.
    Removed(String),
    /// The merged list of tools changed.
    #[non_exhaustive]
    Tools {
        /// What changed. It is empty if only the order did.
        changes: Vec<ToolChange>,
    },
    /// A tool that is new or has changed waits for approval.
    Withheld(Withheld),
    /// A server's prompts changed.
    #[non_exhaustive]
    Prompts {
        /// The server's name.
        server: String,
    },
    /// A server's list of resources or of their templates changed.
    #[non_exhaustive]
    Resources {
        /// The server's name.
        server: String,
    },
}

/// What happened to one tool of the merged list.
#[derive(Debug, Clone)]
pub struct ToolChange {
    kind: ToolChangeKind,
    named: Arc<Named<Tool>>,
}

/// How a tool of the merged list changed, whether through its server, a filter or a pin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ToolChangeKind {
    /// It is now in the list.
    Added,
    /// It has another definition.
    Changed,
    /// It is no longer in the list.
    Removed,
}

impl ToolChange {
    /// What happened.
    pub fn kind(&self) -> ToolChangeKind {
        self.kind
    }

    /// The tool's merged name.
    pub fn name(&self) -> &str {
        &self.named.merged_name
    }

    /// Its server and its own name.
    pub fn route(&self) -> &Route {
        &self.named.route
    }

    /// A copy of its definition under the merged name: the new one, or the last if it was removed.
    pub fn to_tool(&self) -> Tool {
        self.named.merged()
    }
}

/// The stream of [`Hub::watch`](super::Hub::watch). It ends when the hub is dropped.
#[must_use = "streams do nothing unless polled"]
pub struct Events(BoxStream<'static, Event>);

impl Events {
    pub(crate) fn new(servers: &Arc<Servers>) -> Self {
        let start = (Arc::downgrade(servers), servers.changed.subscribe(), Seen::default());
        let events = stream::unfold(start, |(servers, mut changed, mut seen)| async move {
            loop {
                if let Some(event) = seen.unsent.pop_front() {
                    return Some((event, (servers, changed, seen)));
                }
                let replaced = seen.catch_up(&lock(&Weak::upgrade(&servers)?.table));
                seen.compare(replaced);
                if seen.unsent.is_empty() {
                    changed.changed().await.ok()?;
                }
            }
        });
        Self(events.fuse().boxed())
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// What one reader has been told. Events are the difference between this and the table, so a slow
/// reader needs no queue and still learns the latest state.
#[derive(Default)]
struct Seen {
    /// When each server's state was set, and its offer.
    servers: BTreeMap<Arc<str>, (u64, Offer)>,
    unsent: VecDeque<Event>,
}

/// A server, with its old offer and its new one.
type Replaced = (Arc<str>, Offer, Offer);

impl Seen {
    /// Compares only addresses, since the table is locked. `compare` looks at the offers returned.
    fn catch_up(&mut self, table: &Table) -> Vec<Replaced> {
        let mut replaced = Vec::new();
        self.servers.retain(|server, (_, offer)| {
            let stays = table.records.contains_key(server);
            if !stays {
                self.unsent.push_back(Event::Removed(server.to_string()));
                replaced.push((Arc::clone(server), offer.clone(), Offer::default()));
            }
            stays
        });
        for (server, record) in &table.records {
            let (since, offer) = self.servers.entry(Arc::clone(server)).or_default();
            if std::mem::replace(since, record.since) != record.since {
                self.unsent.push_back(Event::State(server.to_string(), record.state.clone()));
            }
            // Each new offer has its own allocation for its tools.
            if !Arc::ptr_eq(&offer.listing.tools, &record.offer.listing.tools) {
                let old = std::mem::replace(offer, record.offer.clone());
                replaced.push((Arc::clone(server), old, offer.clone()));
            }
        }
        replaced
    }

    fn compare(&mut self, replaced: Vec<Replaced>) {
        let (mut changes, mut others) = (None, Vec::new());
        for (server, old, new) in replaced {
            if !same(&old.listing.tools, &new.listing.tools) {
                tool_changes(
                    &old.listing.tools,
                    &new.listing.tools,
                    changes.get_or_insert_default(),
                );
            }
            let told: HashMap<_, _> =
                old.withheld.iter().map(|tool| (tool.name(), tool.fingerprint())).collect();
            let untold = new
                .withheld
                .iter()
                .filter(|tool| told.get(tool.name()) != Some(&tool.fingerprint()));
            others.extend(untold.cloned().map(Event::Withheld));
            if !same(&old.listing.prompts, &new.listing.prompts) {
                others.push(Event::Prompts { server: server.to_string() });
            }
            if !same(&old.listing.resources, &new.listing.resources) {
                others.push(Event::Resources { server: server.to_string() });
            }
        }
        self.unsent.extend(changes.map(|changes| Event::Tools { changes }));
        self.unsent.extend(others);
    }
}

fn tool_changes(old: &Index<Tool>, new: &Index<Tool>, changes: &mut Vec<ToolChange>) {
    let mut push = |kind, named| changes.push(ToolChange { kind, named: Arc::clone(named) });
    for named in old.iter().filter(|named| new.get(&named.merged_name).is_none()) {
        push(ToolChangeKind::Removed, named);
    }
    for named in new.iter() {
        match old.get(&named.merged_name) {
            None => push(ToolChangeKind::Added, named),
            Some(before) if !same(before, named) => push(ToolChangeKind::Changed, named),
            Some(_) => {}
        }
    }
}
