//! What each revision's clients can and cannot be sent.

use std::future::ready;

use mcp_dial::json;
use mcp_dial::protocol::{CallToolResult, Content, GetPromptResult, PromptMessage, Resource, Role};
use mcp_dial::server::{JsonSchema, JsonSchemaProperty, PromptDefinition};
use serde_json::Value;

use crate::raw::*;
use crate::support::*;

#[tokio::test]
async fn a_boolean_schema_is_an_object_before_2026() {
    #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
    struct Open {
        any: Value,
    }
    let server = server();
    server.add_typed_tool("a", "A.", |open: Open, _| ready(Ok(open))).unwrap();
    server
        .add_tool_fn("b", "B.", json!({"type": "object", "properties": {"no": false}}), ok)
        .unwrap();
    let mut client = Lines::new(&server);
    let tools = client.call("tools/list", json!({})).await["result"]["tools"].take();
    assert_eq!(tools[0]["inputSchema"]["properties"], json!({"any": {}}));
    assert_eq!(tools[0]["outputSchema"]["properties"], json!({"any": {}}));
    assert_eq!(tools[1]["inputSchema"]["properties"], json!({"no": {"not": {}}}));
    let tools = client.call("tools/list", modern_params(json!({}))).await["result"]["tools"].take();
    assert_eq!(tools[1]["inputSchema"]["properties"], json!({"no": false}));
}

#[tokio::test]
async fn content_that_a_revision_lacks_becomes_text() {
    let server = server();
    let link = Content::ResourceLink(Resource::new("file:///a", "A").into());
    let blocks = [Content::audio("AA==", "audio/wav"), link];
    let messages = blocks.clone().map(|block| PromptMessage::new(Role::User, block));
    add(&server, "media", move |_| ready(Ok(CallToolResult::new(blocks.clone()))));
    let prompt = PromptDefinition::new("media", "Media.");
    server.add_prompt(prompt, move |_| ready(Ok(GetPromptResult::new(messages.clone())))).unwrap();
    for (version, kinds) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
    ] {
        let mut client = Lines::initialized(&server, version).await;
        let result = client.call("tools/call", json!({"name": "media"})).await["result"].take();
        let prompt = client.call("prompts/get", json!({"name": "media"})).await["result"].take();
        for (at, kind) in kinds.into_iter().enumerate() {
            assert_eq!(result["content"][at]["type"], kind);
            assert_eq!(prompt["messages"][at]["content"], result["content"][at]);
        }
        assert!(result["content"][1].to_string().contains("file:///a"));
    }
}

#[tokio::test]
async fn a_mirrored_number_may_be_spelled_differently_but_a_string_may_not() {
    let server = server();
    let property = JsonSchemaProperty::integer().keyword("x-mcp-header", "N");
    server.add_tool_fn("n", "N.", JsonSchema::new().optional("n", property), ok).unwrap();
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    for (argument, header, expected) in [
        (json!(42), "42.0", 200),
        (json!(42.0), "42", 200),
        (json!(42), "42.5", 400),
        (json!("42"), "42.0", 400),
        (json!(9007199254740993u64), "9007199254740992", 400),
    ] {
        let call = modern_call(&url, json!({"name": "n", "arguments": {"n": argument}}));
        assert_eq!(status(call.header("mcp-param-n", header)).await, expected, "{header}");
    }
}

#[tokio::test]
async fn a_modern_tool_result_names_the_server() {
    let call = modern_params(json!({"name": "echo", "arguments": {"text": "a"}}));
    let result = Lines::new(&server()).call("tools/call", call).await["result"].take();
    assert_eq!(result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "test");
}
