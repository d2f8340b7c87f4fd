//! A hub as a registry, which a server can offer to other clients.

use std::sync::{Arc, Weak};

use futures::{FutureExt, StreamExt};

use super::calls;
use super::events::{Event, Events, ToolChangeKind};
use super::shared::Shared;
use crate::error::Error;
use crate::protocol::{JsonObject, keys};
use crate::server::{Registry, Request, ToolCall, ToolResult};

/// A registry that has the hub's tools now, and follows them until the hub is dropped.
pub(super) fn mirror(shared: &Arc<Shared>) -> Registry {
    let (hub, mut events, registry) =
        (Arc::downgrade(shared), Events::new(shared), Registry::new());
    // The first `Tools` event adds every tool that there is.
    while let Some(event) = events.next().now_or_never().flatten() {
        if apply(&event, &registry, &hub) {
            break;
        }
    }
    let served = registry.clone();
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            apply(&event, &served, &hub);
        }
        served.replace_tools(&Registry::new());
    });
    registry
}

/// Returns whether the event was about tools.
fn apply(event: &Event, registry: &Registry, hub: &Weak<Shared>) -> bool {
    let Event::Tools { changes } = event else { return false };
    for change in changes {
        if change.kind() == ToolChangeKind::Removed {
            registry.remove_tool(change.name());
        } else {
            let hub = hub.clone();
            registry.set_proxy_tool(change.to_tool(), move |call| forward(hub.clone(), call));
        }
    }
    true
}

/// A cancelled handler is dropped, and with it the call, which cancels that in turn.
async fn forward(hub: Weak<Shared>, incoming: ToolCall) -> ToolResult {
    let mut call = calls::call_tool(
        &hub.upgrade().ok_or("the hub is gone")?,
        incoming.name(),
        incoming.arguments(),
    );
    for (key, value) in incoming.meta().iter().filter(|(key, _)| !is_for_one_hop(key)) {
        call = call.meta(key, value.clone());
    }
    // Asked for even if the caller did not, since progress keeps a long call from timing out.
    let caller = Request::clone(&incoming);
    let result = call.on_progress(move |progress| caller.offer_progress(progress.clone())).await;
    let mut result = result.map_err(|error| for_caller(incoming.name(), &error))?;
    result.meta = result.meta.and_then(|meta| end_to_end(meta.into())).map(Into::into);
    Ok(result)
}

/// A server's JSON-RPC error is meant for its caller. Any other error is not passed on: it can
/// name this machine's programs and addresses, and hold a child's standard error.
fn for_caller(tool: &str, error: &Error) -> String {
    if let Some(answer) = error.rpc() {
        return Error::from(answer.clone()).to_string();
    }
    tracing::warn!(tool, %error, "a call through the gateway failed");
    let outcome = if error.may_have_run() { "may have run" } else { "did not run" };
    format!("the gateway got no result from the server ({:?}); the tool {outcome}", error.kind())
}

fn end_to_end(mut meta: JsonObject) -> Option<JsonObject> {
    meta.retain(|key, _| !is_for_one_hop(key));
    (!meta.is_empty()).then_some(meta)
}

/// The protocol's own keys apply to one connection only: its version, its peers and its tasks.
fn is_for_one_hop(key: &str) -> bool {
    key == keys::PROGRESS_TOKEN || key.starts_with("io.modelcontextprotocol/")
}
