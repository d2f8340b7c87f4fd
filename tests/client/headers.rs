//! The headers of a request.

use mcp_dial::http::HeaderMap;
use mcp_dial::{Client, ErrorKind, json};
use serde_json::Value;
use wiremock::{MockServer, Request};

use crate::mock::{self, body, error, header, methods, received, result};
use crate::peer::*;

/// Has a tool `query` whose arguments are mirrored, and one with these `properties`.
pub async fn mirroring(era: Era, properties: Value) -> MockServer {
    let listing = json!({"tools": [
        {"name": "query", "inputSchema": {"type": "object", "properties": {
            "region": {"type": "string", "x-mcp-header": "Region"},
            "dry": {"type": "boolean", "x-mcp-header": "Dry"},
            "page": {"type": "object", "properties": {"size": {"type": "integer", "x-mcp-header": "Size"}}},
        }}},
        {"name": "other", "inputSchema": {"type": "object", "properties": properties}},
    ]});
    let script = move |method: &str, r: &Request| match method {
        "tools/list" => Some(result(r, listing.clone())),
        "tools/call" if header(r, "mcp-param-region").is_none() => {
            Some(error(r, 400, -32020, json!({})))
        }
        _ => None,
    };
    mock::serve(era, script).await
}

#[tokio::test]
async fn a_modern_request_says_who_sends_it_and_what_it_is_about() {
    let server = mock::serve(Era::Modern, |_, _| None).await;
    let client =
        Client::builder().client_info("host", "2").connect(http(server.uri())).await.unwrap();
    client.call_tool("echo", ()).meta("trace", 7).await.unwrap();
    client.read_resource("file:///a").await.unwrap_err();
    client.get_prompt("grüß", ()).await.unwrap_err();

    let names = [
        ("tools/call", "echo"),
        ("resources/read", "file:///a"),
        ("prompts/get", "=?base64?Z3LDvMOf?="),
    ];
    for (method, name) in names {
        let request = &received(&server, method).await[0];
        assert_eq!(header(request, "mcp-method"), Some(method));
        assert_eq!(header(request, "mcp-name"), Some(name));
        assert_eq!(header(request, "mcp-protocol-version"), Some(MODERN));
        assert_eq!(header(request, "accept"), Some("application/json, text/event-stream"));
    }
    let meta = &body(&received(&server, "tools/call").await[0])["params"]["_meta"];
    assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], MODERN);
    assert_eq!(meta["io.modelcontextprotocol/clientInfo"]["name"], "host");
    assert_eq!(meta["trace"], 7);
}

#[tokio::test]
async fn arguments_are_mirrored_and_stay_text() {
    let server = mirroring(Era::Modern, json!({})).await;
    let client = Client::connect(http(server.uri())).await.unwrap();
    client.list_tools().await.unwrap();
    for (region, sent) in [
        ("eu west", "eu west"),
        ("", ""),
        (" a", "=?base64?IGE=?="),
        ("a\r\nb", "=?base64?YQ0KYg==?="),
        ("=?base64?x?=", "=?base64?PT9iYXNlNjQ/eD89?="),
    ] {
        let arguments = json!({"region": region, "dry": null, "page": {"size": 20}});
        client.call_tool("query", arguments).await.unwrap();
        let request = received(&server, "tools/call").await.pop().unwrap();
        assert_eq!(header(&request, "mcp-param-region"), Some(sent));
        assert_eq!(header(&request, "mcp-param-size"), Some("20"));
        assert_eq!(header(&request, "mcp-param-dry"), None);
    }
}

#[tokio::test]
async fn a_tool_with_an_invalid_annotation_is_hidden_in_the_modern_era_only() {
    let field = |kind, name| json!({"type": kind, "x-mcp-header": name});
    for properties in [
        json!({"a": field("string", "")}),
        json!({"a": field("string", "two words")}),
        json!({"a": field("number", "A")}),
        json!({"a": field("string", "Same"), "b": field("string", "same")}),
        json!({"a": {"type": "array", "items": field("string", "A")}}),
    ] {
        for (era, listed) in [(Era::Modern, 1), (Era::Legacy, 2)] {
            let server = mirroring(era, properties.clone()).await;
            let tools =
                Client::connect(http(server.uri())).await.unwrap().list_tools().await.unwrap();
            assert_eq!((tools.len(), tools[0].name.as_str()), (listed, "query"), "{properties}");
        }
    }
}

#[tokio::test]
async fn a_mismatch_lists_and_tries_again_once() {
    let server = mirroring(Era::Modern, json!({})).await;
    let client = Client::connect(http(server.uri())).await.unwrap();
    client.call_tool("query", json!({"region": "eu"})).await.unwrap();
    let error = assert_fails(client.call_tool("other", ()).await, ErrorKind::Rpc, "-32020");
    assert!(!error.may_have_run());
    assert_eq!(methods(&server).await[1..], ["tools/call", "tools/list", "tools/call"].repeat(2));
}

#[tokio::test]
async fn a_calls_headers_win_over_the_functions_and_those_over_fixed_ones() {
    let server = mock::serve(Era::Modern, |_, _| None).await;
    let fixed = http(server.uri()).header("a", "fixed").header("b", "fixed");
    let transport = fixed.header_fn(|| async {
        let mut headers = HeaderMap::new();
        headers.insert("b", "function".parse()?);
        headers.insert("c", "function".parse()?);
        Ok(headers)
    });
    let client = Client::connect(transport).await.unwrap();
    client.call_tool("echo", ()).header("c", "call").header("mcp-name", "x").await.unwrap();
    let request = &received(&server, "tools/call").await[0];
    let sent = ["a", "b", "c", "mcp-name"].map(|name| header(request, name).unwrap());
    assert_eq!(sent, ["fixed", "function", "call", "echo"]);
}

#[tokio::test]
async fn a_tool_with_too_many_mirrored_arguments_is_left_out() {
    let tool = |name: &str, count: usize| {
        let field =
            |n| (format!("a{n}"), json!({"type": "string", "x-mcp-header": format!("A{n}")}));
        json!({"name": name, "inputSchema": {"properties": Value::from_iter((0..count).map(field))}})
    };
    let (peer, client) = Peer::pair(Wire::Streamable, Era::Modern).await;
    peer.always("tools/list", json!({"tools": [tool("most", 256), tool("more", 257)]}));
    let names: Vec<_> =
        client.list_tools().await.unwrap().into_iter().map(|tool| tool.name).collect();
    assert_eq!(names, ["most"]);
}
