//! Where a toolbox gets its tools.

use std::sync::Arc;

use async_trait::async_trait;

use crate::Client;
use crate::error::Result;
use crate::protocol::{CallToolResult, JsonObject, Tool};

/// Something that lists and calls tools, as a [`Client`] and a `Hub` do.
///
/// Implement it around one of those to filter its tools, or to add tools of the host's own.
#[async_trait]
pub trait ToolSource: Send + Sync + 'static {
    /// The tools as they are now. It is asked before each request to the model, and again before
    /// its calls are run.
    async fn tools(&self) -> Result<Arc<[Tool]>>;

    /// Calls one of those tools.
    async fn call_tool(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult>;
}

#[async_trait]
impl ToolSource for Client {
    async fn tools(&self) -> Result<Arc<[Tool]>> {
        self.list_tools().await.map(Arc::from)
    }

    async fn call_tool(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult> {
        Client::call_tool(self, name, arguments).await
    }
}

#[cfg(feature = "hub")]
#[async_trait]
impl ToolSource for crate::Hub {
    async fn tools(&self) -> Result<Arc<[Tool]>> {
        Ok(crate::Hub::tools(self))
    }

    async fn call_tool(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult> {
        crate::Hub::call_tool(self, name, arguments).await
    }
}
