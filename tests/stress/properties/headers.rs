//! Whatever text is mirrored into a header reaches the server as that text, and as nothing more.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use mcp_dial::{Client, json};
use proptest::prelude::*;

use super::text;
use crate::support::Wire;
use crate::support::scripted::{JSON, reply, resumed, scripted};

fn decode(value: &HeaderValue) -> String {
    let text = value.to_str().unwrap();
    match text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(base64) => String::from_utf8(BASE64_STANDARD.decode(base64).unwrap()).unwrap(),
        None => text.to_owned(),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn check(name: String, argument: String, number: i64) {
    let listed = name.clone();
    let transport = scripted(Wire::Streamable, JSON, move |request, headers| {
        let properties = json!({
            "text": {"type": "string", "x-mcp-header": "Text"},
            "inner": {"properties": {"number": {"type": "integer", "x-mcp-header": "Number"}}},
        });
        let mirrored = headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-"));
        let seen = mirrored.map(|(name, value)| (name.as_str(), decode(value)));
        let result = json!({
            "tools": [{"name": listed, "inputSchema": {"properties": properties}}],
            "structuredContent": serde_json::Value::from_iter(seen),
        });
        vec![reply(request, result)]
    });
    let client = resumed(Client::builder(), transport.await).await;
    client.list_tools().await.unwrap();
    let arguments = json!({"text": argument, "inner": {"number": number}});
    let result = client.call_tool(&name, arguments).await.unwrap();
    let expected = json!({
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": name,
        "mcp-param-text": argument,
        "mcp-param-number": number.to_string(),
    });
    assert_eq!(result.structured_content, Some(expected.into()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..super::config(0) })]

    #[test]
    fn text_stays_text(name in text(), argument in text(), disguised: bool, number: i64) {
        check(name, if disguised { format!("=?base64?{argument}?=") } else { argument }, number);
    }
}
