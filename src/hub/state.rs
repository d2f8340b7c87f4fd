//! The state of each server, and the stream of changes to it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream, Stream, StreamExt};

use super::Shared;
use super::table::Table;
use crate::error::{Error, ErrorKind};
use crate::util::lock;

/// How a server of a [`Hub`](super::Hub) is doing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum State {
    /// It is starting, or coming back after its connection was lost.
    Connecting,
    /// Its tools are in the list.
    Ready,
    /// It wants credentials. Call [`reconnect`](super::Hub::reconnect) once there are some.
    NeedsLogin(Error),
    /// Its entry is wrong, or it could not be started or reached.
    Failed(Error),
    /// Its entry is switched off.
    Disabled,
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
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connecting => f.write_str("connecting"),
            Self::Ready => f.write_str("ready"),
            Self::NeedsLogin(error) => write!(f, "needs login: {error}"),
            Self::Failed(error) => write!(f, "failed: {error}"),
            Self::Disabled => f.write_str("disabled"),
        }
    }
}

/// A change in a [`Hub`](super::Hub).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// The server of this name was added, or is now in this state.
    State(String, State),
    /// The server of this name was removed.
    Removed(String),
    /// The merged list of tools changed. Match it as `Event::Tools { .. }`.
    #[non_exhaustive]
    Tools,
}

/// The stream of [`Hub::watch`](super::Hub::watch). It ends when the hub is dropped.
#[must_use = "streams do nothing unless polled"]
pub struct Events(BoxStream<'static, Event>);

impl Events {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        let start = (Arc::downgrade(shared), shared.changed.subscribe(), Seen::default());
        let events = stream::unfold(start, |(shared, mut changed, mut seen)| async move {
            loop {
                if let Some(event) = seen.unsent.pop_front() {
                    return Some((event, (shared, changed, seen)));
                }
                seen.catch_up(&lock(&Weak::upgrade(&shared)?.table));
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
/// reader needs no queue and still ends up with the truth.
#[derive(Default)]
struct Seen {
    states: BTreeMap<String, u64>,
    tools: u64,
    unsent: VecDeque<Event>,
}

impl Seen {
    fn catch_up(&mut self, table: &Table) {
        self.states.retain(|server, _| {
            let stays = table.slots.contains_key(server);
            self.unsent.extend((!stays).then(|| Event::Removed(server.clone())));
            stays
        });
        for (server, slot) in &table.slots {
            if self.states.get(server) != Some(&slot.since) {
                self.states.insert(server.clone(), slot.since);
                self.unsent.push_back(Event::State(server.clone(), slot.state.clone()));
            }
        }
        if std::mem::replace(&mut self.tools, table.tools_since) != table.tools_since {
            self.unsent.push_back(Event::Tools);
        }
    }
}
