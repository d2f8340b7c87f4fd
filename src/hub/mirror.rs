//! A hub as a registry, which a server can offer to other clients.

use std::sync::{Arc, Weak};

use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;

use super::calls;
use super::events::{ChangeKind, Event, Events};
use super::shared::Shared;
use crate::error::Error;
use crate::protocol::{JsonObject, Progress, keys};
use crate::server::{Registry, ToolCall, ToolResult};

/// A server's connection cannot wait for one slow caller, who loses the reports past this many.
const QUEUED_PROGRESS: usize = 1024;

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
        let (hub, tool) = (hub.clone(), change.to_tool());
        registry.remove_tool(change.name());
        if change.kind() != ChangeKind::Removed {
            // This fails only for a name that is taken, and the name was just freed.
            let _ = registry.add_proxy_tool(tool, move |call| forward(hub.clone(), call));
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

/// The protocol's own keys apply to one connection only: its version, its peers and its tasks.
fn is_for_one_hop(key: &str) -> bool {
    key == keys::PROGRESS_TOKEN || key.starts_with("io.modelcontextprotocol/")
}
