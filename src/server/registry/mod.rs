//! Tools, prompts and resources, apart from any server.

mod answers;
mod catalog;
pub mod handler;
pub mod prompt;
pub mod resource;
pub mod schema;
pub mod tool;
pub mod tool_definition;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use self::catalog::{Catalog, Change};
use self::handler::{Handler, HandlerResult, boxed};
use self::prompt::{PromptCall, PromptDefinition, PromptEntry, invalid_prompt};
use self::resource::{
    ResourceCall, ResourceDefinition, ResourceEntry, ResourceTemplateDefinition, TemplateEntry,
    invalid_resource,
};
use self::tool::{ToolCall, ToolEntry, ToolResult, json_result, settle};
use self::tool_definition::ToolDefinition;
use super::message::budget::Lease;
use super::message::{Params, RpcRequest};
use super::request::Request;
use super::request::caller::Caller;
use super::request::running::{Running, Step};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{CallToolResult, GetPromptResult, RawJson, ReadResourceResult, Tool, method};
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
        self.insert_tool(&definition, Some(definition.compile()?), boxed(handler))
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
        self.0.remove::<ToolEntry>(name)
    }

    /// Adds a prompt. Its handler runs only if the required arguments are given. It fails if
    /// the name is empty or taken.
    pub fn add_prompt<H, F>(&self, definition: PromptDefinition, handler: H) -> Result<()>
    where
        H: Fn(PromptCall) -> F + Send + Sync + 'static,
        F: Future<Output = HandlerResult<GetPromptResult>> + Send + 'static,
    {
        let entry = PromptEntry::new(definition, boxed(handler))?;
        let name = entry.prompt.name.clone();
        if self.0.insert(&name, entry) { Ok(()) } else { Err(invalid_prompt(&name, NAME_TAKEN)) }
    }

    /// Like [`remove_tool`](Self::remove_tool), for a prompt.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.0.remove::<PromptEntry>(name)
    }

    /// Adds a resource. It fails if the URI is not valid or is taken.
    pub fn add_resource<H, F>(&self, definition: ResourceDefinition, handler: H) -> Result<()>
    where
        H: Fn(ResourceCall) -> F + Send + Sync + 'static,
        F: Future<Output = HandlerResult<ReadResourceResult>> + Send + 'static,
    {
        let entry = ResourceEntry::new(definition, boxed(handler))?;
        let uri = entry.resource.uri.clone();
        if self.0.insert(&uri, entry) { Ok(()) } else { Err(invalid_resource(&uri, URI_TAKEN)) }
    }

    /// Like [`remove_tool`](Self::remove_tool), for a resource.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.0.remove::<ResourceEntry>(uri)
    }

    /// Adds a template, whose handler reads every URI that fits it and is not a resource of its
    /// own. Of several that fit, the one with the most fixed text wins. It fails if the
    /// template is not valid or is taken.
    pub fn add_resource_template<H, F>(
        &self,
        definition: ResourceTemplateDefinition,
        handler: H,
    ) -> Result<()>
    where
        H: Fn(ResourceCall) -> F + Send + Sync + 'static,
        F: Future<Output = HandlerResult<ReadResourceResult>> + Send + 'static,
    {
        let entry = TemplateEntry::new(definition, boxed(handler))?;
        let uri = entry.template.uri_template.clone();
        if self.0.insert(&uri, entry) { Ok(()) } else { Err(invalid_resource(&uri, URI_TAKEN)) }
    }

    /// Like [`remove_tool`](Self::remove_tool), for a template.
    pub fn remove_resource_template(&self, uri_template: &str) -> bool {
        self.0.remove::<TemplateEntry>(uri_template)
    }

    /// Tells the clients that subscribed to exactly this URI to read it again. It never waits.
    pub fn resource_updated(&self, uri: &str) {
        self.0.announce(&Change::Updated(uri.to_owned()));
    }

    /// Adds a tool of another server, for a handler that passes calls on. The tool is listed as
    /// it is, and neither it nor its arguments are checked. It fails only if the name is taken.
    pub fn add_proxy_tool<H, F>(&self, tool: Tool, handler: H) -> Result<()>
    where
        H: Fn(ToolCall) -> F + Send + Sync + 'static,
        F: Future<Output = ToolResult> + Send + 'static,
    {
        self.insert_tool(&tool.into(), None, boxed(handler))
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
        let circle = || Error::new(ErrorKind::InvalidInput, "a server cannot include itself");
        ours.include(theirs).then_some(()).ok_or_else(circle)
    }

    fn insert_tool(
        &self,
        definition: &ToolDefinition,
        validator: Option<Validator>,
        handler: Handler<ToolCall, CallToolResult>,
    ) -> Result<()> {
        let entry = ToolEntry { tool: definition.tool().clone(), validator, handler };
        let added = self.0.insert(&definition.tool().name, entry);
        if added { Ok(()) } else { Err(definition.invalid("name", "is taken by another tool")) }
    }

    pub(super) fn is(&self, other: &Registry) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

const NAME_TAKEN: &str = "the name is taken";
const URI_TAKEN: &str = "the URI is taken";

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.all::<ToolEntry>().keys()).finish()
    }
}
