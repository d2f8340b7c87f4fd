//! `connect` finds each server's transport and era by itself, and a pinned revision is honoured.

use mcp_dial::Client;
use mcp_dial::protocol::{ProtocolVersion, RpcError};
use serde_json::{Value, json};

use crate::support::{INTERVIEW, Server, bounded, host, programs, text};

test_on!(settles_on_the_legacy_era: everything_stdio, everything_http, everything_sse, time_stdio);
async fn settles_on_the_legacy_era(server: Server) {
    settles_on(ProtocolVersion::V2025_11_25, server).await;
}

test_on!(settles_on_the_modern_era:
    typescript_stdio, typescript_http, python_stdio, python_http, python_sse);
async fn settles_on_the_modern_era(server: Server) {
    settles_on(ProtocolVersion::V2026_07_28, server).await;
}

async fn settles_on(version: ProtocolVersion, server: Server) {
    let client = server.connect_with(Client::builder()).await;
    assert_eq!(client.protocol_version(), Some(version));
    assert!(!client.server_info().unwrap().name.is_empty());
    assert!(client.server_capabilities().unwrap().tools.is_some());
    assert!(!client.list_tools().await.unwrap().is_empty());
    client.ping().await.unwrap();
    client.close().await.unwrap();
}

test_on!(speaks_each_pinned_revision: typescript_stdio, typescript_http, python_http, python_sse);
async fn speaks_each_pinned_revision(server: Server) {
    for version in ProtocolVersion::SUPPORTED {
        let client = server.connect_with(host().protocol_version(version.clone())).await;
        assert_eq!(client.protocol_version().as_ref(), Some(version));
        assert_eq!(text(client.call_tool("locate", json!({"region": "north"}))).await, "north");
        client.close().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs the servers that e2e/interop/run installs"]
async fn a_server_that_calls_the_probe_invalid_is_usable() {
    bounded(async {
        let program = programs::time_stdio();
        let client = Client::new(mcp_dial::Stdio::command(program.command).args(program.args));
        let refusal = client.discover().await.unwrap_err();
        assert_eq!(refusal.rpc().map(|rpc| rpc.code), Some(RpcError::INVALID_PARAMS), "{refusal}");

        let noon =
            json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
        let converted: Value =
            client.call_tool("convert_time", noon).await.unwrap().parse().unwrap();
        assert_eq!(converted["time_difference"], "+9.0h");
    })
    .await;
}

test_on!(a_slow_starter_is_usable: typescript_stdio, python_stdio);
async fn a_slow_starter_is_usable(server: Server) {
    let program = server.program();
    let after_the_probe_timed_out = mcp_dial::Stdio::command("sh")
        .args(["-c", r#"sleep 6 && exec "$0" "$@""#, &program.command])
        .args(&program.args);
    let client = host().connect(after_the_probe_timed_out).await.unwrap();
    assert_eq!(text(client.call_tool("interview", ())).await, INTERVIEW);
}
