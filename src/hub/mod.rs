//! Many servers behind one list of tools.

mod builder;
mod closing;
mod filter;
#[cfg(feature = "server")]
mod gateway;
mod names;
mod state;
mod supervise;
mod table;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::join_all;
use serde::Serialize;
use tokio::sync::{Notify, watch};

pub use builder::HubBuilder;
pub use state::{Event, Events, State};
use supervise::{Source, Supervisor};
pub use table::Route;
use table::{Offer, Slot, Table};

use crate::config::{Config, Entry};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    CallToolResult, GetPromptResult, Prompt, ReadResourceResult, Resource, ResourceTemplate,
    ServerCapabilities, Tool,
};
use crate::util::{Background, lock};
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
    shared: Arc<Shared>,
    settings: Arc<HubBuilder>,
}

#[derive(Default)]
struct Shared {
    table: Mutex<Table>,
    changed: watch::Sender<()>,
    #[cfg(feature = "server")]
    registry: std::sync::OnceLock<crate::server::Registry>,
}

impl Shared {
    /// What `change` takes out of the table it should return, to be dropped with no lock held.
    fn update<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let outcome = change(&mut lock(&self.table));
        self.changed.send_replace(());
        outcome
    }

    fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<CallToolResult> {
        let resolved = lock(&self.table).resolve(name);
        match resolved {
            Ok((route, client)) => client.call_tool(route.tool(), arguments),
            Err(error) => Call::failed(error),
        }
    }
}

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

    fn with_settings(settings: HubBuilder) -> Self {
        Self { shared: Arc::default(), settings: Arc::new(settings) }
    }

    /// Adds a server, and starts connecting to it. An entry of that name is closed first, which
    /// fails its calls. Needs a Tokio runtime.
    pub fn add_entry(&self, server: impl Into<String>, entry: Entry) {
        self.shared.update(|table| self.insert(table, server.into(), Source::Entry(entry)));
    }

    /// Like [`add_entry`](Self::add_entry), for a client of your own, connected or not. It keeps
    /// its own options and input handlers. [`remove`](Self::remove) and [`close`](Self::close)
    /// close it; replacing it only lets go of it.
    pub fn add_client(&self, server: impl Into<String>, client: Client) {
        self.shared.update(|table| self.insert(table, server.into(), Source::Client(client)));
    }

    /// Starts connecting to a server again, say after a login. An entry gets a new client, once
    /// its old one has closed. Returns whether there is such a server. Needs a Tokio runtime.
    pub fn reconnect(&self, server: &str) -> bool {
        let replaced = self.shared.update(|table| {
            let source = table.slots.get(server)?.source.clone();
            self.insert(table, server.to_owned(), source)
        });
        replaced.is_some()
    }

    /// Returns the slot that this replaces.
    fn insert(&self, table: &mut Table, server: String, source: Source) -> Option<Slot> {
        let replaced = table.remove(&server);
        let (id, prefix) = (table.tick(), names::prefix(&server));
        let namesake = table.slots.iter().find(|(_, it)| it.prefix == prefix && it.task.is_some());
        let (state, task) = match (&source, namesake) {
            (Source::Entry(Entry::Disabled), _) => (State::Disabled, None),
            (Source::Entry(Entry::Invalid(error)), _) => (State::Failed(error.clone()), None),
            (_, Some((other, _))) => {
                let clash = format!("its tools would be named like those of {other:?}: rename one");
                (State::Failed(Error::new(ErrorKind::InvalidInput, clash)), None)
            }
            (_, None) => {
                let supervisor = Arc::new(Supervisor {
                    hub: Arc::downgrade(&self.shared),
                    settings: Arc::clone(&self.settings),
                    server: server.as_str().into(),
                    id,
                    stale: Notify::new(),
                });
                // Two instances at once might fight over a file or a port.
                let turn = table.closing.finished(Some(&server));
                let source = source.clone();
                (State::Connecting, Some(Background::spawn(turn.then(|()| supervisor.run(source)))))
            }
        };
        let offer = Offer::default();
        let slot = Slot { id, prefix, source, state, since: id, offer, made: None, task };
        table.slots.insert(server, slot);
        replaced
    }

    /// Takes a server's tools out of the list, and waits for its client to close, whatever its
    /// state. Returns whether there was such a server.
    pub async fn remove(&self, server: &str) -> bool {
        let was_there = self.dismiss(server);
        let closed = lock(&self.shared.table).closing.finished(Some(server));
        closed.await;
        was_there
    }

    /// Removes every server, all at once, and waits for their clients to close.
    pub async fn close(&self) {
        for server in self.states().keys() {
            self.dismiss(server);
        }
        let closed = lock(&self.shared.table).closing.finished(None);
        closed.await;
    }

    fn dismiss(&self, server: &str) -> bool {
        let removed = self.shared.update(|table| {
            let slot = table.remove(server)?;
            if let Source::Client(client) = &slot.source {
                table.closing.start(server, client.clone());
            }
            Some(slot)
        });
        removed.is_some()
    }

    /// Waits until no server is connecting.
    pub async fn settled(&self) {
        let mut changed = self.shared.changed.subscribe();
        let is_connecting = |slot: &Slot| matches!(slot.state, State::Connecting);
        while lock(&self.shared.table).slots.values().any(is_connecting) {
            let _ = changed.changed().await;
        }
    }

    /// The state of each server, by name.
    pub fn states(&self) -> BTreeMap<String, State> {
        let table = lock(&self.shared.table);
        table.slots.iter().map(|(server, slot)| (server.clone(), slot.state.clone())).collect()
    }

    /// A stream of changes, which starts with the present state of each server. A reader that
    /// falls behind skips to the latest state, and never misses that.
    ///
    /// ```no_run
    /// # use mcp_dial::futures::StreamExt;
    /// # use mcp_dial::hub::{Event, Hub};
    /// # async fn run(hub: Hub) {
    /// let mut events = hub.watch();
    /// while let Some(event) = events.next().await {
    ///     match event {
    ///         Event::State(server, state) => println!("{server}: {state}"),
    ///         Event::Tools { .. } => println!("{} tools", hub.tools().len()),
    ///         _ => {}
    ///     }
    /// }
    /// # }
    /// ```
    pub fn watch(&self) -> Events {
        Events::new(&self.shared)
    }

    /// The merged list, ordered by server name and then as each server lists them. Only each
    /// tool's `name` differs from what its server sent. This sends no request.
    pub fn tools(&self) -> Arc<[Tool]> {
        lock(&self.shared.table).tools()
    }

    /// The server and tool behind a merged name.
    pub fn route(&self, name: &str) -> Option<Route> {
        lock(&self.shared.table).routes.get(name).map(|route| Route::clone(route))
    }

    /// Calls a tool by its merged name. A name that is not in [`tools`](Self::tools) fails without
    /// a request; if its server is down, the error says why. While a server is coming back after a
    /// lost connection, the call waits for that one attempt.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<CallToolResult> {
        self.shared.call_tool(name, arguments)
    }

    /// The client of a connected server, for whatever else it offers. The hub's filters do not
    /// apply to it.
    pub fn client(&self, server: &str) -> Result<Client> {
        lock(&self.shared.table).client(server)
    }

    /// The prompts of each connected server that has any, by server name.
    pub async fn list_prompts(&self) -> BTreeMap<String, Result<Vec<Prompt>>> {
        self.ask_each(|has| has.prompts.is_some(), Client::list_prompts).await
    }

    /// The resources of each connected server that has any, by server name.
    pub async fn list_resources(&self) -> BTreeMap<String, Result<Vec<Resource>>> {
        self.ask_each(|has| has.resources.is_some(), Client::list_resources).await
    }

    /// The resource templates of each connected server that has resources, by server name.
    pub async fn list_resource_templates(&self) -> BTreeMap<String, Result<Vec<ResourceTemplate>>> {
        self.ask_each(|has| has.resources.is_some(), Client::list_resource_templates).await
    }

    /// Gets a prompt from the server of that name.
    pub fn get_prompt(
        &self,
        server: &str,
        name: &str,
        arguments: impl Serialize,
    ) -> Call<GetPromptResult> {
        self.client(server).map_or_else(Call::failed, |client| client.get_prompt(name, arguments))
    }

    /// Reads a resource from the server of that name.
    pub fn read_resource(&self, server: &str, uri: &str) -> Call<ReadResourceResult> {
        self.client(server).map_or_else(Call::failed, |client| client.read_resource(uri))
    }

    async fn ask_each<T: Send + 'static>(
        &self,
        offers: fn(&ServerCapabilities) -> bool,
        ask: fn(&Client) -> Call<T>,
    ) -> BTreeMap<String, Result<T>> {
        let calls = self.states().into_keys().filter_map(|server| {
            let client = self.client(&server).ok()?;
            // A resumed client does not know the server's capabilities.
            client.server_capabilities().is_none_or(|has| offers(&has)).then(|| {
                let call = ask(&client).timeout(self.settings.timeout_of(&server));
                async move { (server, call.await) }
            })
        });
        join_all(calls).await.into_iter().collect()
    }
}

/// A hub with no servers yet.
impl Default for Hub {
    fn default() -> Self {
        Self::with_settings(HubBuilder::default())
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("servers", &self.states()).finish()
    }
}
