//! What the tests of several features share.

use mcp_dial::json;
use mcp_dial::server::{JsonSchema, Server, json_result};

/// A server whose tools answer with who they are and what they were given.
pub fn reflecting(name: &str, tools: &[&str]) -> Server {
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
