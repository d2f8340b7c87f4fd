//! What a host builds on: configuration, the hub and its gateway, `OneShot`, the blocking client
//! and trace propagation.

#[cfg(feature = "blocking")]
mod blocking;
#[cfg(feature = "config")]
mod config;
#[cfg(feature = "config")]
mod dialects;
#[cfg(all(feature = "hub", unix))]
mod files;
#[cfg(feature = "hub")]
mod gateway;
#[cfg(feature = "hub")]
mod hub;
#[cfg(all(feature = "hub", unix))]
mod lazy;
#[cfg(feature = "hub")]
mod lists;
mod oneshot;
#[cfg(feature = "hub")]
mod policy;
#[cfg(all(feature = "hub", unix))]
mod processes;
#[cfg(feature = "config")]
mod stacks;
#[cfg(feature = "opentelemetry")]
mod telemetry;

use mcp_dial::json;
use mcp_dial::server::{JsonSchema, Server, json_result};

/// A server whose tools answer with who they are and what they were given.
fn mirror(name: &str, tools: &[&str]) -> Server {
    let (server, registry) = (name.to_owned(), mcp_dial::server::Registry::new());
    for tool in tools {
        let (server, tool) =
            (server.clone(), mcp_dial::protocol::Tool::new(*tool, JsonSchema::new()));
        let answer = move |call: mcp_dial::server::ToolCall| {
            let (tool, arguments, meta) = (call.name(), call.arguments(), call.meta());
            let seen =
                json!({"server": server, "tool": tool, "arguments": arguments, "meta": meta});
            std::future::ready(Ok(json_result(seen)))
        };
        registry.add_proxy_tool(tool, answer).unwrap();
    }
    Server::from_registry(name, "1", &registry)
}
