//! All that the gateway may do with a hub beyond its public API.

use std::sync::Arc;

use tokio::sync::watch;

use super::builder::HubBuilder;
use super::calls;
use super::hub::Hub;
use super::lists::fetch::List;
use super::lists::{Listing, Named};
use super::servers::table::{Source, State};
use super::servers::usage::Lease;
use crate::config::Entry;
use crate::error::Result;
use crate::protocol::Tool;
use crate::util::lock;
use crate::{Call, ClientBuilder};

/// One server of a hub, at one moment.
pub(crate) struct Snapshot {
    pub state: State,
    /// What the hub offers of it.
    pub listing: Listing,
    pub has_client: bool,
    /// `None` for a client that the host has added.
    pub entry: Option<Arc<Entry>>,
}

impl HubBuilder {
    /// Like [`configure_client`](Self::configure_client), but `adjust` runs before the other hooks.
    pub(crate) fn configure_client_first(
        mut self,
        adjust: impl Fn(&str, ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.settings.client_hooks.insert(0, Arc::new(adjust));
        self
    }

    /// The builder for a caller's copy of `original`, which was built from this one.
    pub(crate) fn for_copies_of(self, original: &Hub, is_attended: bool) -> Self {
        let (mut copy, mut settings) = (Self::default(), self.settings);
        // The lists depend on the caller, and stopping a server would lose the caller's state.
        (settings.catalogue, settings.idle_timeout) = (None, None);
        settings.is_unattended = !is_attended;
        let hub = original.clone();
        settings.client_hooks.push(Arc::new(move |server, client| {
            let version = hub.client(server).ok().and_then(|own| own.protocol_version());
            client.expect_legacy(version.is_some_and(|version| !version.is_modern()))
        }));
        #[cfg(feature = "oauth")]
        if settings.logins.take().is_some() {
            // A login holds for all connections to its server.
            let hub = original.clone();
            let authorize = move |server: &str, _: &_, http| {
                Ok(hub.oauth(server).into_iter().fold(http, crate::Http::authorizer))
            };
            settings.http_hooks.insert(0, Arc::new(authorize));
        }
        copy.settings = settings;
        copy
    }
}

impl Hub {
    /// Signals every change to a server or to what is offered of it.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.servers.changed.subscribe()
    }

    pub(crate) fn has_servers(&self) -> bool {
        !lock(&self.servers.table).records.is_empty()
    }

    pub(crate) fn snapshot(&self, server: &str) -> Option<Snapshot> {
        lock(&self.servers.table).records.get(server).map(|record| Snapshot {
            state: record.state.clone(),
            listing: record.offer.listing.clone(),
            has_client: record.client.is_some(),
            entry: if let Source::Entry(entry) = &record.source {
                Some(entry.clone())
            } else {
                None
            },
        })
    }

    /// What is offered of each server.
    pub(crate) fn listings(&self) -> Vec<(Arc<str>, Listing)> {
        lock(&self.servers.table).listings()
    }

    /// The server whose prefix a merged name has.
    pub(crate) fn owner(&self, name: &str) -> Option<Arc<str>> {
        lock(&self.servers.table).owner(name).map(|(server, _)| server.clone())
    }

    /// Fails with the reason unless a server is running or can be expected to.
    pub(crate) fn check_usable(&self, server: &str) -> Result<()> {
        lock(&self.servers.table).usable(server).map(drop)
    }

    /// Gives a call the time limit of its server's entry, and holds a tool call to its pin.
    pub(crate) fn apply_rules<T>(
        &self,
        call: Call<T>,
        server: &str,
        lease: &Lease,
        tool: Option<Arc<Named<Tool>>>,
    ) -> Call<T> {
        let limit = lock(&self.servers.table).request_timeout(server);
        let call = limit.into_iter().fold(call, Call::request_timeout);
        tool.into_iter()
            .fold(call, |call, tool| calls::held_to_pin(call, &self.servers, lease, tool))
    }

    /// Lists again if the server is a legacy one that announces no changes to `list`, and `is_due`.
    pub(crate) async fn list_unannounced(
        &self,
        server: &str,
        list: List,
        is_due: impl FnOnce() -> bool,
    ) -> Option<()> {
        let (client, signals) = {
            let table = lock(&self.servers.table);
            let record = table.records.get(server).filter(|record| record.state.is_ready())?;
            record.client.clone().zip(record.signals.clone())?
        };
        let is_silent = !client.protocol_version()?.is_modern() && !list.is_announced(&client)?;
        (is_silent && is_due()).then_some(())?;
        signals.list_now(list, &client).await.ok().map(drop)
    }

    /// Takes on the policy of `original`, and its entries for this hub's servers and for `added`,
    /// as far as they are `wanted`. It runs none of the host's code, so a new filter takes effect
    /// only at [`refilter`](Self::refilter).
    pub(crate) fn copy_from(
        &self,
        original: &Hub,
        added: Option<&str>,
        wanted: impl Fn(&str, &Entry) -> bool,
    ) {
        let (policy, used) = (lock(&original.servers.policy).clone(), self.states());
        self.servers.change_policy(|own| *own = policy);
        let entries = used.keys().map(String::as_str).chain(added).filter_map(|server| {
            let entry = original.snapshot(server)?.entry?;
            wanted(server, &entry).then(|| (server.to_owned(), (*entry).clone()))
        });
        self.servers.apply(entries.collect());
        // The host reconnects a server when its hooks have other credentials for it.
        for server in used.keys().map(String::as_str) {
            let started = lock(&self.servers.table).records.get(server).map(|record| record.id);
            let reconnected =
                lock(&original.servers.table).records.get(server).map(|record| record.reconnected);
            if started.zip(reconnected).is_some_and(|(started, reconnected)| started < reconnected)
            {
                self.reconnect(server);
            }
        }
    }

    /// Applies a filter that was copied. Its predicates run, so the caller must hold no lock.
    pub(crate) fn refilter(&self) {
        self.servers.refilter(|_| true);
    }
}

impl Lease {
    /// Tells the leased server from earlier and later ones of its name.
    pub(crate) fn server_id(&self) -> Option<u64> {
        self.signals.reporter().map(|reporter| reporter.id)
    }

    /// Lets a server that is replaced close without waiting for this lease.
    pub(crate) fn stop_counting_as_call(&mut self) {
        self.call = None;
    }
}
