//! Tools, servers and models' messages for the tests.

use mcp_dial::model::{Definition, Definitions, Provider, Toolbox};
use mcp_dial::protocol::{CallToolResult, Tool, ToolAnnotations};
use mcp_dial::server::{Registry, Server};
use mcp_dial::{Client, Hub, InProcess, Stdio, json};
use serde_json::Value;

pub fn tool(name: &str, description: &str, schema: Value) -> Tool {
    let mut tool = Tool::new(name, schema);
    tool.description = Some(description.into());
    tool
}

pub fn for_apps_only(mut tool: Tool) -> Tool {
    tool.meta = json!({"ui": {"visibility": ["app"]}}).as_object().cloned().map(Into::into);
    tool
}

pub fn read_only(mut tool: Tool) -> Tool {
    tool.annotations.insert(ToolAnnotations::new()).read_only_hint = Some(true);
    tool
}

/// Tools with schemas of the kinds that providers refuse.
pub fn awkward_tools() -> Vec<Tool> {
    let list: mcp_dial::protocol::ListToolsResult =
        serde_json::from_str(include_str!("tools.json")).unwrap();
    list.tools
}

pub fn define(provider: Provider, schema: Value) -> Definition {
    Definitions::new(provider, &[tool("t", "A tool.", schema)]).get("t").unwrap().clone()
}

pub fn schema_of(definition: &Definition) -> &Value {
    let places = [
        "/function/parameters",
        "/parameters",
        "/input_schema",
        "/parametersJsonSchema",
        "/toolSpec/inputSchema/json",
    ];
    places.iter().find_map(|place| definition.json().pointer(place)).unwrap()
}

/// Tools that each answer with their name and arguments.
pub fn echoing(tools: impl IntoIterator<Item = Tool>) -> Registry {
    let registry = Registry::new();
    for tool in tools {
        let echo = |call: mcp_dial::server::ToolCall| async move {
            let text = format!("{} {}", call.name(), serde_json::to_string(call.arguments())?);
            Ok(mcp_dial::server::text_result(text))
        };
        registry.add_proxy_tool(tool, echo).unwrap();
    }
    registry
}

pub fn client_of(registry: &Registry) -> Client {
    Client::new(InProcess::new(Server::from_registry("test", "1", registry)))
}

/// A toolbox whose tool `give` returns its arguments as the result.
pub fn giving(provider: Provider) -> Toolbox {
    let registry = Registry::new();
    let tool = tool("give", "Gives.", json!({"type": "object", "additionalProperties": true}));
    let give = |call: mcp_dial::server::ToolCall| async move {
        Ok(call.parse_arguments::<CallToolResult>()?)
    };
    registry.add_proxy_tool(tool, give).unwrap();
    Toolbox::new(client_of(&registry), provider)
}

/// A model's message with these calls, whose ids are `c0`, `c1` and so on.
pub fn message(provider: Provider, calls: &[(&str, Value)]) -> Value {
    let each = |write: fn(String, &str, &Value) -> Value| -> Vec<Value> {
        let calls = calls.iter().enumerate();
        calls.map(|(n, (name, arguments))| write(format!("c{n}"), name, arguments)).collect()
    };
    match provider {
        Provider::OpenAiChat | Provider::OpenAiChatStrict => {
            let calls = each(
                |id, name, it| json!({"id": id, "type": "function", "function": {"name": name, "arguments": it.to_string()}}),
            );
            json!({"role": "assistant", "content": null, "tool_calls": calls})
        }
        Provider::OpenAiResponses | Provider::OpenAiResponsesStrict => {
            json!(each(|id, name, it| {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": it.to_string()})
            }))
        }
        Provider::Anthropic => {
            let calls = each(
                |id, name, it| json!({"type": "tool_use", "id": id, "name": name, "input": it}),
            );
            json!({"role": "assistant", "content": calls})
        }
        Provider::Gemini => {
            let calls =
                each(|id, name, it| json!({"functionCall": {"id": id, "name": name, "args": it}}));
            json!({"role": "model", "parts": calls})
        }
        Provider::Bedrock => {
            let calls = each(
                |id, name, it| json!({"toolUse": {"toolUseId": id, "name": name, "input": it}}),
            );
            json!({"role": "assistant", "content": calls})
        }
        other => panic!("no message for {other}"),
    }
}

/// The whole response around a message, with the provider's own word for why it stopped.
pub fn response(provider: Provider, mut message: Value, reason: &str) -> Value {
    match provider {
        Provider::OpenAiChat | Provider::OpenAiChatStrict => {
            json!({"choices": [{"message": message, "finish_reason": reason}]})
        }
        Provider::OpenAiResponses | Provider::OpenAiResponsesStrict => match reason {
            "max_output_tokens" | "content_filter" => {
                json!({"output": message, "status": "incomplete", "incomplete_details": {"reason": reason}})
            }
            _ => json!({"output": message, "status": reason, "error": null}),
        },
        Provider::Anthropic => {
            message["stop_reason"] = reason.into();
            message
        }
        Provider::Gemini => json!({"candidates": [{"content": message, "finishReason": reason}]}),
        _ => json!({"output": {"message": message}, "stopReason": reason}),
    }
}

/// What a Chat Completions model is told of one call.
pub async fn told(toolbox: &Toolbox, name: &str, arguments: Value) -> String {
    let turn = toolbox.run(&message(Provider::OpenAiChat, &[(name, arguments)])).await.unwrap();
    turn.messages[0]["content"].as_str().unwrap().to_owned()
}

/// An environment variable that a script sets.
pub fn setting(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run e2e/model/run or .ci/live"))
}

/// The script of the reference server, for `node`.
pub fn everything() -> String {
    let package = "node_modules/@modelcontextprotocol/server-everything";
    format!("{}/e2e/interop/{package}/dist/index.js", env!("CARGO_MANIFEST_DIR"))
}

/// Four servers that others wrote, or that use their SDKs.
pub async fn real_servers() -> Hub {
    let own = |name| format!("{}/e2e/interop/servers/{name}", env!("CARGO_MANIFEST_DIR"));
    let time = ["-m", "mcp_server_time", "--local-timezone", "UTC"];
    let hub = Hub::default();
    for (name, program) in [
        ("all", Stdio::command("node").args([&everything(), "stdio"])),
        ("ts", Stdio::command("node").args([&own("typescript.mjs"), "stdio"])),
        ("py", Stdio::command(setting("MCP_DIAL_PYTHON")).args([&own("python.py"), "stdio"])),
        ("24h", Stdio::command(setting("MCP_DIAL_LEGACY_PYTHON")).args(time)),
    ] {
        hub.add_client(name, Client::connect(program).await.unwrap());
    }
    hub.settled().await;
    assert!(hub.states().values().all(|state| state.is_ready()), "{hub:?}");
    hub
}
