//! rmcp with its default settings, as a driver for `e2e/latency/run.mjs`.

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use serde_json::{Value, json};

#[tokio::main]
async fn main() {
    let target: Value = serde_json::from_str(&std::env::args().nth(1).unwrap()).unwrap();
    let transport = StreamableHttpClientTransport::from_uri(target["url"].as_str().unwrap());
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: None,
    };
    let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
    println!("{}", json!({"ok": {}}));
    for line in std::io::stdin().lines() {
        let call: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let params = CallToolRequestParams::new(call["name"].as_str().unwrap().to_owned());
        println!("{}", json!({"ok": client.call_tool(params).await.unwrap()}));
    }
    client.cancel().await.unwrap();
}
