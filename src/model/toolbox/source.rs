//! Where a toolbox gets its tools.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::future::try_join;
use serde_json::{Value, json};

use crate::Client;
use crate::error::Result;
use crate::protocol::{CallToolResult, ExactObject, Tool, ToolAnnotations};
use crate::util::lock;

/// Something that lists and calls tools, as a [`Client`], a `Hub` and a `Registry` do.
///
/// Implement it around one of those to filter its tools.
#[async_trait]
pub trait ToolSource: Send + Sync + 'static {
    /// Lists the current tools. It is called before each request to the model, and again before
    /// its calls are run.
    async fn tools(&self) -> Result<Arc<[Tool]>>;

    /// Calls one of those tools.
    async fn call_tool(&self, name: &str, arguments: ExactObject) -> Result<CallToolResult>;

    /// Names the server that has a tool. Calls to different servers do not wait for each other. With
    /// `None`, the default, the tool may share its state with any other.
    fn server_of(&self, tool: &str) -> Option<String> {
        let _ = tool;
        None
    }

    /// Combines this source with `other`. If both have a tool with the same name, this source's
    /// tool is offered.
    fn and(self, other: impl ToolSource) -> Combined
    where
        Self: Sized,
    {
        Combined { first: Box::new(self), second: Box::new(other), listed: Mutex::default() }
    }
}

/// Asks for progress, since a report keeps a long call from timing out.
#[async_trait]
impl ToolSource for Client {
    async fn tools(&self) -> Result<Arc<[Tool]>> {
        self.list_tools().await.map(Arc::from)
    }

    async fn call_tool(&self, name: &str, arguments: ExactObject) -> Result<CallToolResult> {
        Client::call_tool(self, name, arguments).on_progress(|_| {}).await
    }
}

/// Asks for progress, since a report keeps a long call from timing out.
#[cfg(feature = "hub")]
#[async_trait]
impl ToolSource for crate::Hub {
    async fn tools(&self) -> Result<Arc<[Tool]>> {
        Ok(crate::Hub::tools(self))
    }

    async fn call_tool(&self, name: &str, arguments: ExactObject) -> Result<CallToolResult> {
        crate::Hub::call_tool(self, name, arguments).on_progress(|_| {}).await
    }

    fn server_of(&self, tool: &str) -> Option<String> {
        Some(self.route(tool)?.server().to_owned())
    }
}

#[cfg(feature = "server")]
#[async_trait]
impl ToolSource for crate::server::Registry {
    async fn tools(&self) -> Result<Arc<[Tool]>> {
        Ok(Self::tools(self).into())
    }

    async fn call_tool(&self, name: &str, arguments: ExactObject) -> Result<CallToolResult> {
        Self::call_tool(self, name, arguments).await
    }
}

/// Two sources of tools combined into one. [`ToolSource::and`] makes it.
///
/// Where both have a tool of the same name, the first source's is offered, with a warning in
/// `tracing`.
pub struct Combined {
    first: Box<dyn ToolSource>,
    second: Box<dyn ToolSource>,
    listed: Mutex<Option<Arc<Listed>>>,
}

/// The last lists, which route the calls.
struct Listed {
    lists: (Arc<[Tool]>, Arc<[Tool]>),
    merged: Arc<[Tool]>,
    in_first: HashSet<String>,
}

impl Combined {
    async fn list(&self) -> Result<Arc<Listed>> {
        let lists = try_join(self.first.tools(), self.second.tools()).await?;
        let same = |a: &Arc<[Tool]>, b: &Arc<[Tool]>| Arc::ptr_eq(a, b) || a == b;
        let known = lock(&self.listed).clone();
        if let Some(known) =
            known.filter(|known| same(&known.lists.0, &lists.0) && same(&known.lists.1, &lists.1))
        {
            return Ok(known);
        }
        let in_first: HashSet<_> = lists.0.iter().map(|tool| tool.name.clone()).collect();
        let (hidden, more): (Vec<_>, _) =
            lists.1.iter().partition(|tool| in_first.contains(&tool.name));
        for tool in hidden {
            tracing::warn!(tool = ?tool.name, "two sources have this tool; the first is offered");
        }
        let merged = lists.0.iter().chain(more).cloned().collect();
        let listed = Arc::new(Listed { lists, merged, in_first });
        *lock(&self.listed) = Some(Arc::clone(&listed));
        Ok(listed)
    }

    fn owner(&self, listed: &Listed, tool: &str) -> &dyn ToolSource {
        if listed.in_first.contains(tool) { &*self.first } else { &*self.second }
    }
}

#[async_trait]
impl ToolSource for Combined {
    async fn tools(&self) -> Result<Arc<[Tool]>> {
        Ok(Arc::clone(&self.list().await?.merged))
    }

    async fn call_tool(&self, name: &str, arguments: ExactObject) -> Result<CallToolResult> {
        let known = lock(&self.listed).clone();
        let listed = match known {
            Some(listed) => listed,
            None => self.list().await.map_err(|error| error.with_may_have_run(false))?,
        };
        self.owner(&listed, name).call_tool(name, arguments).await
    }

    fn server_of(&self, tool: &str) -> Option<String> {
        let listed = lock(&self.listed).clone()?;
        self.owner(&listed, tool).server_of(tool)
    }
}

impl fmt::Debug for Combined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Combined").finish_non_exhaustive()
    }
}

/// Defines one of this crate's own tools, which is marked as read-only.
pub(super) fn built_in_tool(name: &str, about: &str, properties: Value, required: &[&str]) -> Tool {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    let read_only = ToolAnnotations { read_only_hint: Some(true), ..Default::default() };
    Tool {
        description: Some(about.into()),
        annotations: Some(read_only),
        ..Tool::new(name, schema)
    }
}
