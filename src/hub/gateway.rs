//! A hub as a registry, which a server can offer to other clients.

use std::sync::{Arc, Weak};

use futures::StreamExt;
use tokio::sync::mpsc;

use super::{Event, Hub, Shared};
use crate::error::Error;
use crate::protocol::{JsonObject, Progress, keys};
use crate::server::{Registry, ToolCall, ToolResult};
use crate::util::lock;

/// A server's connection cannot wait for one slow caller, who loses the reports past this many.
const QUEUED_PROGRESS: usize = 1024;

impl Hub {
    /// The merged tools as a [`Registry`]. Serve that, and the hub is a gateway.
    ///
    /// Progress, cancellation, `_meta` and unknown fields pass through. The registry follows the
    /// hub's list and is emptied when the hub is dropped, so keep the hub. Needs a Tokio runtime.
    ///
    /// ```no_run
    /// # async fn run(hub: mcp_dial::hub::Hub) -> mcp_dial::Result<()> {
    /// let gateway = mcp_dial::server::Server::from_registry("gateway", "1.0", &hub.registry());
    /// let url = gateway.start_http("127.0.0.1:8080").await?;
    /// # Ok(()) }
    /// ```
    pub fn registry(&self) -> Registry {
        let start = || {
            let (hub, mut events) = (Arc::downgrade(&self.shared), self.watch());
            let registry = snapshot(&hub);
            let served = registry.clone();
            tokio::spawn(async move {
                while let Some(event) = events.next().await {
                    if matches!(event, Event::Tools) {
                        served.replace_tools(&snapshot(&hub));
                    }
                }
                served.replace_tools(&Registry::new());
            });
            registry
        };
        self.shared.registry.get_or_init(start).clone()
    }
}

fn snapshot(hub: &Weak<Shared>) -> Registry {
    let registry = Registry::new();
    let tools = hub.upgrade().map(|hub| lock(&hub.table).tools()).unwrap_or_default();
    for tool in tools.iter() {
        let hub = hub.clone();
        // This fails only for a name that is taken, and merged names are unique.
        let _ = registry.add_proxy_tool(tool.clone(), move |call| forward(hub.clone(), call));
    }
    registry
}

/// A cancelled handler is dropped, and with it the call, which cancels that in turn.
async fn forward(hub: Weak<Shared>, incoming: ToolCall) -> ToolResult {
    let mut call =
        hub.upgrade().ok_or("the hub is gone")?.call_tool(incoming.name(), incoming.arguments());
    for (key, value) in incoming.meta().iter().filter(|(key, _)| !is_for_one_hop(key)) {
        call = call.meta(key, value.clone());
    }
    let (reports, mut queued) = mpsc::channel(QUEUED_PROGRESS);
    // Asked for even if the caller did not, since progress keeps a long call from timing out.
    let mut call = call.on_progress(move |progress| drop(reports.try_send(progress.clone())));
    let result = loop {
        tokio::select! {
            result = &mut call => break result,
            Some(progress) = queued.recv() => report(&incoming, progress).await,
        }
    };
    while let Ok(progress) = queued.try_recv() {
        report(&incoming, progress).await;
    }
    let mut result = result.map_err(|error| for_caller(incoming.name(), &error))?;
    result.meta = result.meta.and_then(end_to_end);
    Ok(result)
}

/// A server's JSON-RPC error is meant for its caller. Any other tells of this machine: its
/// programs, their standard error, the addresses that it reaches.
fn for_caller(tool: &str, error: &Error) -> String {
    if let Some(answer) = error.rpc() {
        return Error::from(answer.clone()).to_string();
    }
    tracing::warn!(tool, %error, "a call through the gateway failed");
    let outcome = if error.may_have_run() { "may have run" } else { "did not run" };
    format!("the gateway got no result from the server ({:?}); the tool {outcome}", error.kind())
}

async fn report(to: &ToolCall, Progress { progress, total, message, .. }: Progress) {
    match message {
        Some(message) => to.progress_with_message(progress, total, message).await,
        None => to.progress(progress, total).await,
    }
}

fn end_to_end(mut meta: JsonObject) -> Option<JsonObject> {
    meta.retain(|key, _| !is_for_one_hop(key));
    (!meta.is_empty()).then_some(meta)
}

/// The protocol's own keys speak of one connection: its version, its peers, its tasks.
fn is_for_one_hop(key: &str) -> bool {
    key == keys::PROGRESS_TOKEN || key.starts_with("io.modelcontextprotocol/")
}
