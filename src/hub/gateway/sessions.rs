//! The connections that callers have to themselves. Each caller's are a hub, which follows the
//! entries, filters and pins of the shared one.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::traffic::Users;
use super::upstreams::Upstreams;
use crate::hub::apply::apply;
use crate::hub::handle::Hub;
use crate::hub::policy::Policy;
use crate::hub::settings::Settings;
use crate::hub::table::Source;
use crate::hub::usage::{Usage, Use};
use crate::protocol::{ClientCapabilities, RpcError};
use crate::server::Caller;
use crate::server::errors::internal_error;
use crate::util::lock;

pub struct Sessions {
    shared: Hub,
    settings: Settings,
    max: usize,
    idle_timeout: Duration,
    all: Arc<Mutex<Vec<Arc<Own>>>>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

#[derive(PartialEq)]
enum Who {
    Session(u64),
    Identity(String),
    /// These cannot be told apart, so those with the same capabilities share.
    Anonymous,
}

/// One caller's connections.
pub struct Own {
    pub upstreams: Upstreams,
    who: Who,
    capabilities: ClientCapabilities,
    shared: Hub,
    /// Marks how far the shared hub has been followed.
    followed: Mutex<watch::Receiver<()>>,
    started: OnceCell<()>,
    usage: Usage,
    /// Held by the anonymous request that has these connections to itself.
    turn: Arc<Semaphore>,
    stop: CancellationToken,
}

/// Connections that do not count as idle while this lives.
pub struct Held {
    pub own: Arc<Own>,
    pub in_use: Option<Use>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Sessions {
    pub fn new(shared: Hub, mut settings: Settings, max: usize, idle_timeout: Duration) -> Self {
        // The lists depend on the caller, and stopping a server would lose the caller's state.
        (settings.catalogue, settings.idle_timeout) = (None, None);
        #[cfg(feature = "oauth")]
        {
            // A login holds for all connections to its server.
            let hub = shared.clone();
            let authorize = move |server: &str, _: &_, http| {
                Ok(hub.oauth(server).into_iter().fold(http, crate::Http::authorizer))
            };
            settings.http_hooks.insert(0, Arc::new(authorize));
        }
        let (all, closing, tasks) = Default::default();
        Self { shared, settings, max, idle_timeout, all, closing, tasks }
    }

    /// The caller's connections, which are started if it has none.
    pub fn of(&self, caller: &Caller) -> Result<Held, RpcError> {
        self.hold(caller, |_| Some(None))
    }

    /// For an anonymous caller, connections that no other such request is using, so that a legacy
    /// server's questions can only be its own. `None` for other callers, and at the limit.
    pub fn alone(&self, caller: &Caller) -> Option<Held> {
        let take_turn = |own: &Own| own.turn.clone().try_acquire_owned().ok().map(Some);
        (who(caller) == Who::Anonymous).then(|| self.hold(caller, take_turn).ok())?
    }

    pub fn existing(&self, caller: &Caller) -> Option<Arc<Own>> {
        let who = who(caller);
        lock(&self.all).iter().find(|own| own.is_for(&who, caller)).cloned()
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn hold(
        &self,
        caller: &Caller,
        take: impl Fn(&Own) -> Option<Option<OwnedSemaphorePermit>>,
    ) -> Result<Held, RpcError> {
        let hold = |own: &Arc<Own>| {
            Some(Held { _turn: take(own)?, in_use: Some(own.usage.begin()), own: own.clone() })
        };
        let (who, mut all) = (who(caller), lock(&self.all));
        let found = all.iter().filter(|own| own.is_for(&who, caller)).find_map(hold);
        let held = match found {
            Some(held) => held,
            None => {
                self.make_room(&mut all)?;
                let own = self.start(who, caller);
                all.push(own.clone());
                hold(&own).ok_or_else(|| internal_error("new connections are in use"))?
            }
        };
        drop(all);
        held.own.follow();
        Ok(held)
    }

    /// Only anonymous callers' connections are given up early, since nobody owns their state.
    fn make_room(&self, all: &mut Vec<Arc<Own>>) -> Result<(), RpcError> {
        if self.closing.is_cancelled() {
            return Err(internal_error("the gateway is closed"));
        } else if all.len() < self.max {
            return Ok(());
        }
        let unused = all.iter().rposition(|own| own.who == Who::Anonymous && !own.usage.is_used());
        let full =
            || internal_error(format!("{} callers have sessions (session_per_caller)", self.max));
        all.remove(unused.ok_or_else(full)?).stop.cancel();
        Ok(())
    }

    fn start(&self, who: Who, caller: &Caller) -> Arc<Own> {
        let users = match (caller.session(), &who) {
            (Some(session), _) => Users::OneSession(session.clone()),
            (None, Who::Anonymous) => Users::Anyone,
            (None, _) => Users::OneIdentity,
        };
        let (settings, capabilities) = (self.settings.clone(), caller.capabilities().clone());
        let mut followed = self.shared.shared.changed.subscribe();
        followed.mark_changed();
        let own = Arc::new(Own {
            upstreams: Upstreams::new(settings, Policy::default(), capabilities.clone(), users),
            who,
            capabilities,
            shared: self.shared.clone(),
            followed: Mutex::new(followed),
            started: OnceCell::new(),
            usage: Usage::default(),
            turn: Arc::new(Semaphore::new(1)),
            stop: self.closing.child_token(),
        });
        self.tasks.spawn(own.clone().run(self.all.clone(), self.idle_timeout));
        own
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

impl Own {
    /// Waits until each server has been ready or has failed once.
    pub async fn started(&self) {
        self.started.get_or_init(|| self.upstreams.hub.settled()).await;
    }

    fn is_for(&self, who: &Who, caller: &Caller) -> bool {
        self.who == *who && self.capabilities == *caller.capabilities()
    }

    /// Takes on what has changed in the shared hub.
    fn follow(&self) {
        let mut followed = lock(&self.followed);
        if self.stop.is_cancelled() || !followed.borrow_and_update().has_changed() {
            return;
        }
        let (shared, own) = (&self.shared.shared, &self.upstreams.hub);
        let policy = lock(&shared.policy).clone();
        own.shared.change_policy(|own| *own = policy);
        let table = lock(&shared.table);
        let entries = table.slots.iter().filter_map(|(server, slot)| match &slot.source {
            Source::Entry(entry) => Some((server.to_string(), (**entry).clone())),
            Source::Client(..) => None,
        });
        let entries = entries.collect();
        drop(table);
        apply(&own.shared, entries);
        // A login or a repair that brought the shared server up will do for this one too.
        let states = self.shared.states();
        for (server, _) in own.states().iter().filter(|(_, state)| !state.is_usable()) {
            if states.get(server).is_some_and(|state| state.is_ready()) {
                own.reconnect(server);
            }
        }
    }

    async fn run(self: Arc<Self>, all: Arc<Mutex<Vec<Arc<Self>>>>, idle_timeout: Duration) {
        let session = match &self.upstreams.traffic.users {
            Users::OneSession(session) => Some(session),
            Users::Anyone | Users::OneIdentity => None,
        };
        let leave = |all: &mut Vec<_>| all.retain(|other| !Arc::ptr_eq(other, &self));
        let idle = async {
            loop {
                self.usage.unused_for(idle_timeout).await;
                // Uses begin under this lock.
                let mut all = lock(&all);
                if !self.usage.is_used() && !session.is_some_and(|session| session.is_busy()) {
                    return leave(&mut all);
                }
            }
        };
        tokio::select! {
            () = self.stop.cancelled() => {}
            Some(()) = OptionFuture::from(session.map(|session| session.closed())) => {}
            // The client then starts anew, and does not count on state that is gone.
            () = idle => session.iter().for_each(|session| session.close()),
            never = self.keep_following() => match never {},
        }
        leave(&mut lock(&all));
        self.stop.cancel();
        // Waits for a `follow` under way, so that no server is added after the hub has closed.
        drop(lock(&self.followed));
        self.upstreams.hub.close().await;
    }

    async fn keep_following(&self) -> Infallible {
        let mut changed = self.shared.shared.changed.subscribe();
        loop {
            self.follow();
            // The sender lives as long as `self.shared` does.
            let _ = changed.changed().await;
        }
    }
}

fn who(caller: &Caller) -> Who {
    match (caller.session(), caller.identity()) {
        (Some(session), _) => Who::Session(session.id()),
        (None, Some(identity)) => Who::Identity(identity.name().to_owned()),
        (None, None) => Who::Anonymous,
    }
}
