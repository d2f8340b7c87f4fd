//! The hub's public methods.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::builder::HubBuilder;
use super::calls;
use super::events::Events;
use super::lists::{Listing, Route};
use super::policy::pins::Pins;
use super::policy::{Filter, Withheld};
use super::servers::signals::Signals;
use super::servers::table::{ServerRecord, Source, State};
use super::servers::usage::Lease;
use super::servers::{Applied, Servers};
use crate::config::{Config, Entry};
use crate::error::Result;
use crate::protocol::{
    CallToolResult, GetPromptResult, Prompt, ReadResourceResult, Resource, ResourceTemplate, Tool,
};
use crate::util::lock;
use crate::{Call, Client};

/// Connections to many servers, with their tools merged into one list.
///
/// Each server comes up by itself, so a slow or broken one holds up no other. A tool is named
/// `server__tool`, in a form that model APIs accept. Clones share the servers, and dropping the
/// last one ends their processes.
///
/// ```no_run
/// # use mcp_dial::{config::Config, hub::Hub};
/// # async fn run() -> mcp_dial::Result<()> {
/// let config = Config::load("mcp.json")?;
/// let hub = Hub::connect(config).await;
/// let tools = hub.tools();
///
/// let result = hub.call_tool("notes__search", mcp_dial::json!({"query": "rent"})).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Hub {
    pub(super) servers: Arc<Servers>,
}

/// # Servers
impl Hub {
    /// Connects to every server, and waits until each is ready or has failed. This itself cannot
    /// fail: see [`states`](Self::states). To go on without waiting, use [`HubBuilder::start`].
    pub async fn connect(config: Config) -> Self {
        Self::builder().connect(config).await
    }

    /// Sets up a hub with timeouts, filters, handlers or adjusted transports.
    pub fn builder() -> HubBuilder {
        HubBuilder::default()
    }

    /// Makes the hub's entries those of `config`, by changing only what differs. A server that is
    /// reached in the same way keeps its process and its calls under way. A client from
    /// [`add_client`](Self::add_client) stays, unless `config` has its name.
    ///
    /// A server that is replaced gets the [`drain_timeout`](super::HubBuilder::drain_timeout) to
    /// finish its calls. Its tools stay listed until its successor has its own, and new calls wait
    /// for that.
    ///
    /// It returns at once; [`settled`](Self::settled) waits for the servers that it starts. Needs a
    /// Tokio runtime.
    ///
    /// ```no_run
    /// # fn run(hub: mcp_dial::Hub) -> mcp_dial::Result<()> {
    /// let applied = hub.apply(mcp_dial::Config::load("mcp.json")?);
    /// println!("restarting {:?}", applied.replaced);
    /// # Ok(()) }
    /// ```
    pub fn apply(&self, config: Config) -> Applied {
        self.servers.apply(config.servers)
    }

    /// Adds a server, and starts connecting to it. A server of that name is replaced, as by
    /// [`apply`](Self::apply). Needs a Tokio runtime.
    pub fn add_entry(&self, server: impl Into<String>, entry: Entry) {
        self.servers.add(&server.into(), Source::Entry(Arc::new(entry)));
    }

    /// Like [`add_entry`](Self::add_entry), for a client of your own, connected or not. It keeps
    /// its own options and input handlers, and is never lazy. [`remove`](Self::remove) and
    /// [`close`](Self::close) close it; replacing it only drops the hub's clone.
    pub fn add_client(&self, server: impl Into<String>, client: Client) {
        let server = server.into();
        let signals = Signals::attach(&client, &server, &self.servers.settings.listeners);
        self.servers.add(&server, Source::Client(client, signals));
    }

    /// Starts connecting to a server again, say after a login, even if it is idle. An entry gets a
    /// new client, and its old one is closed at once. Returns whether there is such a server. Needs
    /// a Tokio runtime.
    pub fn reconnect(&self, server: &str) -> bool {
        self.servers.reconnect(server)
    }

    /// Takes a server's tools out of the list, and waits for its client to close, whatever its
    /// state. Returns whether there was such a server.
    pub async fn remove(&self, server: &str) -> bool {
        let was_there = self.servers.remove(&lock(&self.servers.policy), server);
        let closed = lock(&self.servers.table).closing.finished(Some(server));
        closed.await;
        was_there
    }

    /// Removes every server, all at once, waits for their clients to close, and saves the
    /// catalogue.
    pub async fn close(&self) {
        for server in self.states().keys() {
            self.servers.remove(&lock(&self.servers.policy), server);
        }
        let closed = lock(&self.servers.table).closing.finished(None);
        closed.await;
        if let Some(catalogue) = self.servers.catalogue.clone() {
            catalogue.save().await;
        }
    }

    /// Waits until no server is connecting.
    pub async fn settled(&self) {
        let mut changed = self.servers.changed.subscribe();
        let is_connecting = |record: &ServerRecord| matches!(record.state, State::Connecting);
        while lock(&self.servers.table).records.values().any(is_connecting) {
            let _ = changed.changed().await;
        }
    }

    /// The state of each server, by name.
    pub fn states(&self) -> BTreeMap<String, State> {
        let table = lock(&self.servers.table);
        table
            .records
            .iter()
            .map(|(server, record)| (server.to_string(), record.state.clone()))
            .collect()
    }

    /// A stream of changes, which starts with the present state and tools of each server. A reader
    /// that falls behind skips to the latest state, and never misses that.
    ///
    /// ```no_run
    /// # use mcp_dial::futures::StreamExt;
    /// # use mcp_dial::hub::{Event, Hub};
    /// # async fn run(hub: Hub) {
    /// let mut events = hub.watch();
    /// while let Some(event) = events.next().await {
    ///     match event {
    ///         Event::State(server, state) => println!("{server}: {state}"),
    ///         Event::Tools { changes, .. } => println!("{} tools changed", changes.len()),
    ///         _ => {}
    ///     }
    /// }
    /// # }
    /// ```
    pub fn watch(&self) -> Events {
        Events::new(&self.servers)
    }

    /// The client of a connected server, for whatever else it offers. The hub's filters and pins do
    /// not apply to it. For a lazy server, use [`lease`](Self::lease).
    pub fn client(&self, server: &str) -> Result<Client> {
        lock(&self.servers.table).client(server)
    }

    /// Like [`client`](Self::client), but it waits for a server that is connecting, starts one that
    /// is idle, and keeps that running until the lease is dropped.
    pub async fn lease(&self, server: &str) -> Result<Lease> {
        calls::lease(&self.servers, server).await
    }

    /// The advice for a model that servers give on how to use them, by server name.
    pub fn instructions(&self) -> BTreeMap<String, String> {
        self.each_listing(|listing| listing.instructions.as_deref().map(str::to_owned))
    }
}

/// # Logins
#[cfg(feature = "oauth")]
impl Hub {
    /// Logs in to a server with the builder's [`oauth`](super::HubBuilder::oauth), connects to it
    /// again, and waits until it is ready. The person's time does not count toward its start-up.
    ///
    /// ```no_run
    /// # use mcp_dial::hub::{Hub, State};
    /// # use mcp_dial::oauth::{Browser, FileStore, OAuth};
    /// # async fn run(config: mcp_dial::Config) -> mcp_dial::Result<()> {
    /// let oauth = OAuth::interactive(Browser::new()).store(FileStore::new("tokens.json"));
    /// let hub = Hub::builder().oauth(oauth).connect(config).await;
    /// if let State::NeedsLogin(_) = hub.states()["notes"] {
    ///     hub.login("notes").await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn login(&self, server: &str) -> Result<crate::oauth::LoggedIn> {
        let (oauth, url) = self.oauth_and_url(server)?;
        let logged_in = oauth.log_in(url.as_str()).await?;
        self.reconnect(server);
        self.lease(server).await.map(|_| logged_in)
    }

    /// What authorizes a server: for its status, to log out, or to finish a web host's login. After
    /// a change, call [`reconnect`](Self::reconnect).
    pub fn oauth(&self, server: &str) -> Result<crate::oauth::OAuth> {
        Ok(self.oauth_and_url(server)?.0)
    }

    fn oauth_and_url(&self, server: &str) -> Result<(crate::oauth::OAuth, url::Url)> {
        let table = lock(&self.servers.table);
        let record = table.records.get(server).ok_or_else(|| table.no_client(server))?;
        if let Source::Entry(entry) = &record.source
            && let Entry::Http(http) = &**entry
            && let Some(oauth) = self.servers.settings.oauth(server, entry)?
        {
            return Ok((oauth, http.url.clone()));
        }
        Err(super::servers::table::invalid(format!(
            "server {server:?} has no login: that needs `HubBuilder::oauth`, and an entry with a URL \
             that neither switches `oauth` off nor has an `Authorization` header"
        )))
    }
}

/// # Tools
impl Hub {
    /// The merged list, ordered by server name and then as each server lists them. Only each
    /// tool's `name` differs from what its server sent. This sends no request.
    ///
    /// The first call after a change copies every tool. To follow a large list, use the changes in
    /// [`Event::Tools`](super::Event::Tools).
    pub fn tools(&self) -> Arc<[Tool]> {
        lock(&self.servers.table).tools()
    }

    /// The tool of [`tools`](Self::tools) that has this merged name.
    pub fn tool(&self, name: &str) -> Option<Tool> {
        let named = lock(&self.servers.table).tool(name);
        Some(named.ok()?.merged())
    }

    /// The server and tool behind a merged name.
    pub fn route(&self, name: &str) -> Option<Route> {
        Some(lock(&self.servers.table).tool(name).ok()?.route.clone())
    }

    /// Calls a tool by its merged name. A name that is not in [`tools`](Self::tools) fails without
    /// a request; if its server is down, the error says why. While a server is starting from idle,
    /// being replaced or coming back after a lost connection, the call waits for that one attempt.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<CallToolResult> {
        calls::call_tool(&self.servers, name, arguments)
    }

    /// Replaces the filter, the builder's `allow` and `deny` included. The list has changed when
    /// this returns, and calls under way go on. The rules of a config entry still apply.
    pub fn set_filter(&self, filter: Filter) {
        let _dropped_unlocked =
            std::mem::replace(&mut lock(&self.servers.policy).filter, filter.into());
        self.servers.refilter(|_| true);
    }

    /// The approved tools, to store for the next run, or `None` if tools need no approval.
    pub fn pins(&self) -> Option<Pins> {
        lock(&self.servers.policy).pins.clone()
    }

    /// Replaces the [pins](super::HubBuilder::pins). With `None`, tools need no approval.
    pub fn set_pins(&self, pins: Option<Pins>) {
        self.servers.change_policy(|policy| policy.pins = pins);
    }

    /// The tools that pass the filters and wait for approval.
    pub fn withheld(&self) -> Vec<Withheld> {
        let table = lock(&self.servers.table);
        table.records.values().flat_map(|record| record.offer.withheld.iter().cloned()).collect()
    }

    /// Pins these definitions. A tool that has changed again since you got it stays withheld.
    pub fn approve<'a>(&self, tools: impl IntoIterator<Item = &'a Withheld>) {
        let tools = Vec::from_iter(tools);
        let mut policy = lock(&self.servers.policy);
        let Some(pins) = &mut policy.pins else { return };
        for tool in &tools {
            pins.insert(tool.route().server(), tool.route().name(), tool.fingerprint().clone());
        }
        for server in BTreeSet::from_iter(tools.iter().map(|tool| tool.route().server())) {
            self.servers.offer_again(&policy, server);
        }
    }
}

/// # Prompts and resources
impl Hub {
    /// Every server's prompts, under names that are merged like those of tools. This sends no
    /// request.
    pub fn prompts(&self) -> Vec<Prompt> {
        let listings = lock(&self.servers.table).listings();
        listings.iter().flat_map(|(_, listing)| listing.prompts.merged()).collect()
    }

    /// The server and prompt behind a merged name.
    pub fn route_prompt(&self, name: &str) -> Option<Route> {
        Some(lock(&self.servers.table).prompt(name).ok()?.route.clone())
    }

    /// Gets a prompt by its merged name.
    pub fn get_prompt(&self, name: &str, arguments: impl Serialize) -> Call<GetPromptResult> {
        let found = lock(&self.servers.table).prompt(name);
        found.map_or_else(Call::failed, |prompt| {
            self.get_prompt_from(prompt.route.server(), prompt.route.name(), arguments)
        })
    }

    /// Gets a prompt from the server of that name.
    pub fn get_prompt_from(
        &self,
        server: &str,
        name: &str,
        arguments: impl Serialize,
    ) -> Call<GetPromptResult> {
        let (name, arguments) = (name.to_owned(), calls::encode(arguments));
        arguments.map_or_else(Call::failed, |arguments| {
            let get = |_: &_, lease: &Lease| Ok(lease.client.get_prompt(name, arguments));
            calls::once_ready(&self.servers, server.into(), get)
        })
    }

    /// The resources of each server that has any, by server name. This sends no request.
    pub fn resources(&self) -> BTreeMap<String, Vec<Resource>> {
        self.each_listing(|listing| {
            Some(listing.resources.listed.clone()).filter(|all| !all.is_empty())
        })
    }

    /// The resource templates of each server that has any, by server name. This sends no request.
    pub fn resource_templates(&self) -> BTreeMap<String, Vec<ResourceTemplate>> {
        self.each_listing(|listing| {
            Some(listing.resources.templates.clone()).filter(|all| !all.is_empty())
        })
    }

    /// The name of the server that lists a URI, or else has the template for it with the most
    /// literal text. It fails if there is no such server, or more than one.
    pub fn route_resource(&self, uri: &str) -> Result<String> {
        calls::resource_server(&self.servers, uri)
    }

    /// Reads a resource from the server that [`route_resource`](Self::route_resource) gives.
    pub fn read_resource(&self, uri: &str) -> Call<ReadResourceResult> {
        self.route_resource(uri)
            .map_or_else(Call::failed, |server| self.read_resource_from(&server, uri))
    }

    /// Reads a resource from the server of that name.
    pub fn read_resource_from(&self, server: &str, uri: &str) -> Call<ReadResourceResult> {
        let uri = uri.to_owned();
        calls::once_ready(&self.servers, server.into(), |_, lease| {
            Ok(lease.client.read_resource(uri))
        })
    }

    fn each_listing<T>(&self, part: impl Fn(&Listing) -> Option<T>) -> BTreeMap<String, T> {
        let listings = lock(&self.servers.table).listings();
        listings
            .iter()
            .filter_map(|(server, listing)| Some((server.to_string(), part(listing)?)))
            .collect()
    }
}

/// A hub with no servers yet.
impl Default for Hub {
    fn default() -> Self {
        Self::builder().start(Config::default())
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("servers", &self.states()).finish()
    }
}
