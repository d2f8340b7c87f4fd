//! Tools, prompts and resources, apart from any server.

mod answers;
mod catalog;
mod completion;
pub mod handler;
pub mod methods;
pub mod prompt;
pub mod resource;
pub mod tool;
mod watchers;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use serde_json::json;

use self::catalog::Catalog;
use self::handler::Handler;
use self::methods::entry_methods;
use self::methods::prelude::*;
use self::prompt::invalid_prompt;
use self::resource::invalid_resource;
use self::tool::results::settle;
use self::watchers::Change;
use super::backend::{Backend, Description};
use super::budget::Lease;
use super::caller::Caller;
use super::incoming::RpcRequest;
use super::params::Params;
use super::request::Request;
use super::running::{Running, Step};
use crate::error::{Error, ErrorKind};
use crate::protocol::{
    CallToolResult, Notification, RawJson, RpcError, SubscriptionFilter, Tool, method,
};
use crate::validator::Validator;

/// A set of tools, prompts and resources. A program can serve it, or call its tools directly.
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
pub struct Registry(Arc<Catalog>);

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    entry_methods!();

    /// Adds a tool of another server, for a handler that passes calls on. The tool is listed as
    /// it is, and neither it nor its arguments are checked. It fails only if the name is taken.
    pub fn add_proxy_tool<H, F>(&self, tool: Tool, handler: H) -> Result<()>
    where
        H: Fn(ToolCall) -> F + Send + Sync + 'static,
        F: Future<Output = ToolResult> + Send + 'static,
    {
        self.insert_tool(&tool.into(), None, handler)
    }

    /// Replaces all tools at once with those that `other` has now. Clients are told only if the
    /// list that they see has changed.
    pub fn replace_tools(&self, other: &Registry) {
        let new = other.0.all::<ToolEntry>();
        let old = self.0.replace(new.clone());
        if !old.values().map(|entry| &entry.tool).eq(new.values().map(|entry| &entry.tool)) {
            self.0.announce(&Change::Tools);
        }
    }

    /// The tools, by name.
    pub fn tools(&self) -> Vec<Tool> {
        self.0.all::<ToolEntry>().values().map(|entry| entry.tool.clone()).collect()
    }

    /// Calls a tool with no MCP in between; pass `()` for no arguments. Its progress and log go
    /// nowhere, and its requests for input fail.
    ///
    /// As with a client, a tool's own failure is `Ok`. `Err` means that there is no such tool, that
    /// the arguments cannot be written as JSON, or that the handler returned a
    /// [`protocol_error`](super::protocol_error).
    pub async fn call_tool(&self, name: &str, arguments: impl Serialize) -> Result<CallToolResult> {
        let invalid = |message| Error::new(ErrorKind::InvalidInput, message);
        let entry = answers::find::<ToolEntry>(&self.0, "tool", name);
        let entry = entry.map_err(|error| invalid(error.message))?;
        let arguments = RawJson::new(&arguments)
            .map_err(|cause| invalid(format!("cannot encode the arguments: {cause}")))?;
        let params = BTreeMap::from([("name", json!(name).into()), ("arguments", arguments)]);
        let params = RawJson::new(&params).unwrap_or_default();
        let params = Params::new(params, Arc::new(Lease::new(None, usize::MAX)))?;
        let arguments = params.get("arguments")?;
        let rpc = RpcRequest { id: 0.into(), method: method::CALL_TOOL.into(), params };
        let request = Request::new(Box::new(rpc), Caller::direct(), usize::MAX)?;
        let mut running = Running::new(request.clone(), async move {
            settle(entry.call(request, arguments).await, false)
        });
        loop {
            if let Step::Done(outcome) = running.next().await {
                return Ok(outcome?);
            }
        }
    }

    /// Offers the entries of `other` too, unless a name or URI is taken.
    pub(super) fn include(&self, other: &Registry) -> Result<()> {
        let (ours, theirs) = (&self.0, &other.0);
        if let Some(name) = ours.clash::<ToolEntry>(theirs) {
            let tool = ToolDefinition::from(Tool::new(name, json!({})));
            return Err(tool.invalid("name", "is taken by another tool"));
        }
        if let Some(name) = ours.clash::<PromptEntry>(theirs) {
            return Err(invalid_prompt(&name, NAME_TAKEN));
        }
        let uri = ours.clash::<ResourceEntry>(theirs).or(ours.clash::<TemplateEntry>(theirs));
        if let Some(uri) = uri {
            return Err(invalid_resource(&uri, URI_TAKEN));
        }
        ours.include(theirs);
        Ok(())
    }

    pub(super) fn insert_tool<H, F>(
        &self,
        definition: &ToolDefinition,
        validator: Option<Validator>,
        handler: H,
    ) -> Result<()>
    where
        H: Fn(ToolCall) -> F + Send + Sync + 'static,
        F: Future<Output = ToolResult> + Send + 'static,
    {
        let entry =
            ToolEntry { tool: definition.tool().clone(), validator, handler: boxed(handler) };
        let added = self.0.insert(&definition.tool().name, entry);
        if added { Ok(()) } else { Err(definition.invalid("name", "is taken by another tool")) }
    }

    pub(super) fn insert_prompt(
        &self,
        definition: PromptDefinition,
        handler: Handler<PromptCall, GetPromptResult>,
    ) -> Result<()> {
        let entry = PromptEntry::new(definition, handler)?;
        let name = entry.prompt.name.clone();
        if self.0.insert(&name, entry) { Ok(()) } else { Err(invalid_prompt(&name, NAME_TAKEN)) }
    }

    pub(super) fn insert_resource(
        &self,
        definition: ResourceDefinition,
        handler: Handler<ResourceCall, ReadResourceResult>,
    ) -> Result<()> {
        let entry = ResourceEntry::new(definition, handler)?;
        let uri = entry.resource.uri.clone();
        if self.0.insert(&uri, entry) { Ok(()) } else { Err(invalid_resource(&uri, URI_TAKEN)) }
    }

    pub(super) fn insert_template(
        &self,
        definition: ResourceTemplateDefinition,
        handler: Handler<ResourceCall, ReadResourceResult>,
    ) -> Result<()> {
        let entry = TemplateEntry::new(definition, handler)?;
        let uri = entry.template.uri_template.clone();
        if self.0.insert(&uri, entry) { Ok(()) } else { Err(invalid_resource(&uri, URI_TAKEN)) }
    }

    pub(super) fn announce_update(&self, uri: &str) {
        self.0.announce(&Change::Updated(uri.to_owned()));
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.0
    }

    pub(super) fn is(&self, other: &Registry) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn registry(&self) -> &Self {
        self
    }
}

const NAME_TAKEN: &str = "the name is taken";
const URI_TAKEN: &str = "the URI is taken";

#[async_trait]
impl Backend for Registry {
    async fn describe(&self, _: &Caller) -> Result<Description, RpcError> {
        Ok(Description { capabilities: answers::capabilities(&self.0), instructions: None })
    }

    async fn handle(&self, request: Request) -> Result<RawJson, RpcError> {
        answers::answer(&self.0, request).await
    }

    async fn watch(
        &self,
        _: &Caller,
        filter: SubscriptionFilter,
    ) -> Result<BoxStream<'static, Notification>, RpcError> {
        Ok(self.0.watchers.watch(filter))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.all::<ToolEntry>().keys()).finish()
    }
}
