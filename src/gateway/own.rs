//! One caller's connections. They are a hub of the servers that the caller has used, which follows
//! the entries, filters and pins of the gateway's hub.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::mailbox::{Owner, SessionLine, Upstreams, any_capabilities};
use super::view::Common;
use crate::config::Entry;
use crate::hub::apply::apply;
use crate::hub::policy::Policy;
use crate::hub::settings::Settings;
use crate::hub::table::Source;
use crate::hub::usage::{Lease, Usage};
use crate::protocol::{ClientCapabilities, Tool};
use crate::server::{Caller, Session};
use crate::util::lock;

pub struct Own {
    pub upstreams: Upstreams,
    pub session: Option<Arc<Session>>,
    /// The caller's requests and tasks.
    pub usage: Usage,
    pub stop: CancellationToken,
    common: Arc<Common>,
    /// Marks how far the gateway's hub has been followed. It is locked while servers are changed.
    followed: Mutex<watch::Receiver<()>>,
    /// The legacy servers on which a tool call has succeeded, each with its id in the hub then.
    /// The client tells of a connection that it replaces; this covers a client that is replaced.
    has_state_on: Mutex<HashMap<Arc<str>, u64>>,
}

impl Own {
    pub fn new(
        common: Arc<Common>,
        settings: Settings,
        caller: &Caller,
        stop: CancellationToken,
    ) -> Self {
        let (session, declared) = (caller.session().cloned(), caller.capabilities().clone());
        let (owner, capabilities) = match &session {
            Some(session) => (Owner::Session(SessionLine::new(Some(session.clone()))), declared),
            // Each of an identity's requests may come from another program.
            None => {
                let ClientCapabilities { elicitation, sampling, roots, .. } = any_capabilities();
                (Owner::Identity, ClientCapabilities { elicitation, sampling, roots, ..declared })
            }
        };
        Self {
            upstreams: Upstreams::new(settings, Policy::default(), capabilities, owner),
            session,
            usage: Usage::default(),
            stop,
            followed: Mutex::new(common.upstreams.hub.shared.changed.subscribe()),
            common,
            has_state_on: Mutex::default(),
        }
    }

    pub fn has_connections(&self) -> bool {
        !lock(&self.upstreams.hub.shared.table).slots.is_empty()
    }

    /// Whether the caller's connection to a server is up, or is being made.
    pub fn is_running(&self, server: &str) -> bool {
        let table = lock(&self.upstreams.hub.shared.table);
        table.slots.get(server).is_some_and(|slot| slot.state.is_usable())
    }

    /// Starts the connection to a server, or starts it again if it has failed.
    pub fn connect(&self, server: &str) {
        let _changing = lock(&self.followed);
        let has_failed = self.upstreams.hub.states().get(server).is_some_and(|it| !it.is_usable());
        self.copy_hub(Some(server));
        if has_failed && !self.is_running(server) && !self.stop.is_cancelled() {
            self.upstreams.hub.reconnect(server);
        }
    }

    /// Starts closing every connection.
    pub fn disconnect(&self) {
        let _changing = lock(&self.followed);
        apply(&self.upstreams.hub.shared, BTreeMap::new());
    }

    pub async fn close(&self) {
        self.stop.cancel();
        self.disconnect();
        self.upstreams.hub.close().await;
    }

    /// Takes on what has changed in the gateway's hub.
    pub fn follow(&self) {
        let mut followed = lock(&self.followed);
        if followed.borrow_and_update().has_changed() && self.has_connections() {
            self.copy_hub(None);
        }
    }

    pub async fn keep_following(&self) -> Infallible {
        let mut changed = self.common.upstreams.hub.shared.changed.subscribe();
        loop {
            self.follow();
            // The sender lives as long as `self.common` does.
            let _ = changed.changed().await;
        }
    }

    /// Notes that a call has left state on the leased server, or that the caller knows it is gone.
    pub fn set_has_state(&self, server: &Arc<str>, lease: &Lease, has_state: bool) {
        let mut servers = lock(&self.has_state_on);
        match lease.signals.reporter().filter(|_| has_state) {
            Some(reporter) => drop(servers.entry(server.clone()).or_insert(reporter.id)),
            None => drop(servers.remove(server)),
        }
    }

    pub fn has_state(&self) -> bool {
        !lock(&self.has_state_on).is_empty()
    }

    /// Whether this call must fail, to tell the caller that its state is gone. That happens once,
    /// and to the calls that the client fails after a restart.
    pub fn must_report_loss(&self, server: &str, lease: &Lease, tool: &Tool) -> bool {
        let mut servers = lock(&self.has_state_on);
        let is_lost = servers
            .get(server)
            .is_some_and(|id| lease.signals.reporter().is_none_or(|it| it.id != *id));
        let hints = tool.annotations.clone().filter(|_| is_lost).unwrap_or_default();
        let is_child = || lease.client.transport::<crate::Stdio>().is_some();
        is_lost
            && hints.read_only_hint != Some(true)
            && (hints.destructive_hint == Some(true) || is_child())
            && servers.remove(server).is_some()
    }

    /// Copies the policy, and the entries of the servers in use and of `added`.
    fn copy_hub(&self, added: Option<&str>) {
        if self.stop.is_cancelled() {
            return;
        }
        let (hub, own) = (&self.common.upstreams.hub.shared, &self.upstreams.hub);
        let policy = lock(&hub.policy).clone();
        own.shared.change_policy(|own| *own = policy);
        let (used, table) = (own.states(), lock(&hub.table));
        let entry = |server: &str| -> Option<(String, Entry)> {
            let source = &table.slots.get(server)?.source;
            let Source::Entry(entry) = source else { return None };
            (!self.common.options.shares(server, source))
                .then(|| (server.into(), (**entry).clone()))
        };
        let entries = used.keys().map(String::as_str).chain(added).filter_map(entry).collect();
        drop(table);
        apply(&own.shared, entries);
        // The host reconnects a server when its hooks have other credentials for it.
        for server in used.keys().map(String::as_str) {
            let started = lock(&own.shared.table).slots.get(server).map(|slot| slot.id);
            let reconnected = lock(&hub.table).slots.get(server).map(|slot| slot.reconnected);
            if started.zip(reconnected).is_some_and(|(started, reconnected)| started < reconnected)
            {
                own.reconnect(server);
            }
        }
    }
}
