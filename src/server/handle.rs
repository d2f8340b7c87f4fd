//! The server as its owner sees it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::registry::tool_methods;
use super::shutdown::Shutdown;
use super::tasks::Tasks;
use super::tool::Entry;
use super::{Registry, ServerOptions, ToolCall, ToolDefinition, ToolResult, json_result};
use crate::error::Result;
use crate::protocol::{Implementation, RawJson};

/// A tool server. Clones share its tools and tasks, and tools may come and go while it serves.
///
/// One server can serve any number of transports at once. For a client in the same process, pass
/// it to [`InProcess::new`](crate::transport::InProcess::new). The [module](super) has an example.
#[derive(Clone)]
pub struct Server {
    pub(super) registry: Registry,
    pub(super) options: Arc<ServerOptions>,
    pub(super) shared: Arc<Shared>,
    /// Whether the registry was chosen for one request, so that there are no sessions.
    pub(super) per_caller: bool,
}

#[derive(Default)]
pub(super) struct Shared {
    pub info: Implementation,
    pub tasks: Tasks,
    pub shutdown: Shutdown,
    /// Each request in progress holds a clone, which counts it.
    pub requests: Arc<()>,
}

impl Server {
    /// A server with no tools yet.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let shared = Shared { info: Implementation::new(name, version), ..Shared::default() };
        let (registry, options) = Default::default();
        Self { registry, options, shared: Arc::new(shared), per_caller: false }
    }

    /// A server that offers the tools of `registry`, and follows its changes.
    pub fn from_registry(
        name: impl Into<String>,
        version: impl Into<String>,
        registry: &Registry,
    ) -> Self {
        let server = Self::new(name, version);
        server.registry.include(registry);
        server
    }

    /// Replaces the settings, for what this handle and later clones of it start. Earlier clones,
    /// and whatever is being served already, keep theirs.
    #[must_use]
    pub fn with_options(self, options: ServerOptions) -> Self {
        Self { options: Arc::new(options), ..self }
    }

    tool_methods!();

    /// Offers the tools of `registry` too, and follows its changes. It fails if one of their names
    /// is taken. Should names come to clash later, the server's own tool wins, and then that of
    /// the registry that was added first.
    pub fn add_registry(&self, registry: &Registry) -> Result<()> {
        let mut tools = registry.tools().into_iter();
        if let Some(taken) = tools.find(|tool| self.registry.find(&tool.name).is_ok()) {
            return Err(ToolDefinition::from(taken).invalid("name", "is taken by another tool"));
        }
        self.registry.include(registry);
        Ok(())
    }

    /// Stops serving on every transport. No new request is taken, subscriptions end, and running
    /// calls get [`shutdown_timeout`](ServerOptions::shutdown_timeout) to finish. Then those that
    /// are left, and all tasks, are cancelled.
    ///
    /// It does nothing if the server never started, and the server can be started again. An
    /// [`InProcess`](crate::transport::InProcess) client does that by itself at its next call,
    /// unless its [`healing`](crate::ClientBuilder::healing) is off.
    pub async fn shutdown(&self) {
        self.shared.shutdown.run(self.options.shutdown_timeout).await;
        self.shared.tasks.clear();
    }

    fn registry(&self) -> &Registry {
        &self.registry
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.shared.info.name)
            .field("tools", &self.registry)
            .finish_non_exhaustive()
    }
}
