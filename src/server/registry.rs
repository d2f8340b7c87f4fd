//! A set of tools, apart from any server.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;

use super::caller::Caller;
use super::tool::{Entry, Step, settle};
use super::{ToolCall, ToolDefinition, ToolResult, json_result};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{CallToolResult, JsonObject, RawJson, Tool};
use crate::util::lock;

/// A set of tools that a program can call directly, or serve.
///
/// Clones share the set. It may change at any time, and servers announce that to their clients.
///
/// ```
/// use mcp_dial::server::{JsonSchema, Registry, Server, text_result};
///
/// # #[tokio::main] async fn main() -> mcp_dial::Result<()> {
/// let registry = Registry::new();
/// registry.add_tool_fn("ping", "Answers.", JsonSchema::new(), |_| async {
///     Ok(text_result("pong"))
/// })?;
/// assert_eq!(registry.call_tool("ping", ()).await?.text(), "pong");
///
/// let server = Server::from_registry("pinger", "1.0", &registry);
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Registry(Arc<Shared>);

#[derive(Default)]
struct Shared {
    own: Mutex<Entries>,
    /// Only a server's private registry includes others, so there are no cycles.
    included: Mutex<Vec<Registry>>,
    includers: Mutex<Vec<Weak<Shared>>>,
    changed: watch::Sender<()>,
}

type Entries = BTreeMap<String, Arc<Entry>>;

/// The ways to add and remove a tool, which a registry and a server have alike.
macro_rules! tool_methods {
    () => {
        /// Adds a tool. Its handler runs only on arguments that fit the schema. Other arguments,
        /// and the handler's errors and panics, become `isError` results.
        ///
        /// It fails if the definition is not [valid](ToolDefinition::validate) or the name is
        /// taken.
        pub fn add_tool<H, F>(&self, definition: ToolDefinition, handler: H) -> Result<()>
        where
            H: Fn(ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult> + Send + 'static,
        {
            self.registry().insert(&definition, Entry::checked(&definition, handler)?)
        }

        /// [Adds](Self::add_tool) a tool from its name, description and input schema.
        pub fn add_tool_fn<H, F>(
            &self,
            name: impl Into<String>,
            description: impl Into<String>,
            schema: impl Into<RawJson>,
            handler: H,
        ) -> Result<()>
        where
            H: Fn(ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult> + Send + 'static,
        {
            self.add_tool(ToolDefinition::new(name, description, schema), handler)
        }

        /// [Adds](Self::add_tool) a tool from [its definition in JSON](ToolDefinition::parse).
        pub fn add_tool_from_json<H, F>(&self, json: impl AsRef<[u8]>, handler: H) -> Result<()>
        where
            H: Fn(ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult> + Send + 'static,
        {
            self.add_tool(ToolDefinition::parse(json)?, handler)
        }

        /// [Adds](Self::add_tool) a tool from [a definition file](ToolDefinition::from_file).
        pub fn add_tool_from_file<H, F>(&self, path: impl AsRef<Path>, handler: H) -> Result<()>
        where
            H: Fn(ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult> + Send + 'static,
        {
            self.add_tool(ToolDefinition::from_file(path)?, handler)
        }

        /// [Adds](Self::add_tool) a tool that takes an `A` and gives an `R`, with both schemas
        /// derived from those types.
        pub fn add_typed_tool<A, R, H, F>(
            &self,
            name: impl Into<String>,
            description: impl Into<String>,
            handler: H,
        ) -> Result<()>
        where
            A: DeserializeOwned + schemars::JsonSchema,
            R: Serialize + schemars::JsonSchema,
            H: Fn(A, ToolCall) -> F + Send + Sync + 'static,
            F: Future<Output = ToolResult<R>> + Send + 'static,
        {
            self.add_tool(ToolDefinition::typed::<A, R>(name, description), move |call| {
                let started = call.parse_arguments().map(|arguments| handler(arguments, call));
                async move { Ok(json_result(started?.await?)) }
            })
        }

        /// Removes a tool that was added here, and says whether there was one. Calls that are
        /// running go on.
        pub fn remove_tool(&self, name: &str) -> bool {
            self.registry().remove(name)
        }
    };
}
pub(super) use tool_methods;

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    tool_methods!();

    /// Adds a tool of another server, for a handler that passes calls on. The tool is listed as
    /// it is, and neither it nor its arguments are checked. It fails only if the name is taken.
    pub fn add_proxy_tool<H, F>(&self, tool: Tool, handler: H) -> Result<()>
    where
        H: Fn(ToolCall) -> F + Send + Sync + 'static,
        F: Future<Output = ToolResult> + Send + 'static,
    {
        self.insert(&tool.clone().into(), Entry::unchecked(tool, handler))
    }

    /// Replaces all tools at once with those that `other` has now. Clients are told only if the
    /// list that they see has changed.
    pub fn replace_tools(&self, other: &Registry) {
        let new = other.entries();
        let old = std::mem::replace(&mut *lock(&self.0.own), new.clone());
        if !old.values().map(|entry| &entry.tool).eq(new.values().map(|entry| &entry.tool)) {
            self.announce();
        }
    }

    /// The tools, by name.
    pub fn tools(&self) -> Vec<Tool> {
        self.entries().values().map(|entry| entry.tool.clone()).collect()
    }

    /// Calls a tool with no MCP in between; pass `()` for no arguments. Its progress and log go
    /// nowhere, and its requests for input fail.
    ///
    /// As with a client, a tool's own failure is `Ok`. `Err` means that there is no such tool, or
    /// that the arguments cannot be written as JSON.
    pub async fn call_tool(&self, name: &str, arguments: impl Serialize) -> Result<CallToolResult> {
        let invalid = |message| Error::new(ErrorKind::InvalidInput, message);
        let entry = self.find(name).map_err(invalid)?;
        let arguments = match serde_json::to_value(arguments) {
            Ok(Value::Null) => JsonObject::new().into(),
            Ok(arguments) => arguments,
            Err(cause) => return Err(invalid(format!("cannot encode the arguments: {cause}"))),
        };
        let mut running = entry.start(arguments, Arc::new(Caller::direct()));
        loop {
            if let Step::Done(outcome) = running.next().await {
                return Ok(settle(outcome));
            }
        }
    }

    pub(super) fn find(&self, name: &str) -> Result<Arc<Entry>, String> {
        let own = lock(&self.0.own).get(name).cloned();
        own.or_else(|| self.find_included(name))
            .ok_or_else(|| format!("there is no tool {:?}", excerpt(name)))
    }

    pub(super) fn entries(&self) -> Entries {
        let included = lock(&self.0.included).clone();
        let mut entries: Entries = included.iter().rev().flat_map(Self::entries).collect();
        entries.extend(lock(&self.0.own).clone());
        entries
    }

    pub(super) fn insert(&self, definition: &ToolDefinition, entry: Entry) -> Result<()> {
        let name = &definition.tool().name;
        let mut own = lock(&self.0.own);
        if own.contains_key(name) || self.find_included(name).is_some() {
            return Err(definition.invalid("name", "is taken by another tool"));
        }
        own.insert(name.clone(), Arc::new(entry));
        drop(own);
        self.announce();
        Ok(())
    }

    pub(super) fn remove(&self, name: &str) -> bool {
        let removed = lock(&self.0.own).remove(name);
        removed.inspect(|_| self.announce()).is_some()
    }

    /// Offers the tools of `other` too, whatever they are at the time.
    pub(super) fn include(&self, other: &Registry) {
        lock(&self.0.included).push(other.clone());
        let mut includers = lock(&other.0.includers);
        includers.retain(|includer| includer.strong_count() > 0);
        includers.push(Arc::downgrade(&self.0));
        self.0.changed.send_replace(());
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.0.changed.subscribe()
    }

    pub(super) fn is(&self, other: &Registry) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn registry(&self) -> &Self {
        self
    }

    fn find_included(&self, name: &str) -> Option<Arc<Entry>> {
        lock(&self.0.included).iter().find_map(|other| lock(&other.0.own).get(name).cloned())
    }

    fn announce(&self) {
        let includers: Vec<_> = lock(&self.0.includers).iter().filter_map(Weak::upgrade).collect();
        for shared in includers.iter().chain([&self.0]) {
            shared.changed.send_replace(());
        }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries().keys()).finish()
    }
}
