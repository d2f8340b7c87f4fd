//! A server on stdio that shows the bytes that it gets.

use mcp_dial::hub::{GatewayOptions, Hub};
use mcp_dial::protocol::RawJson;
use mcp_dial::serde_json::{self, Value};
use mcp_dial::server::ServerOptions;
use mcp_dial::{Client, json};

use super::{ERAS, Era, eventually, names, serve};
use crate::hub::config;

const SECRET: &str = "sk-a-secret-of-the-hubs";

const SERVER: &str = r#"
reply() {
    id=${line#*\"id\":}
    printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%,*}" "$1"
}
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
while read -r line; do
    case $line in
    *'"initialize"'*) reply '"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}' ;;
    *tools/list*) reply "\"result\":{\"tools\":[$(tool echo),$(tool leak),$(tool crash)$more]}" ;;
    *acme/grow*) more=",$(tool late)"; reply '"result":{}' ;;
    *'"echo"'* | *acme/echo*) reply "\"result\":{\"content\":[],\"structuredContent\":$line}" ;;
    *'"leak"'*) reply "\"error\":{\"code\":-32050,\"message\":\"bad $API_KEY\",\"data\":[\"$API_KEY\"]}" ;;
    *'"crash"'*) echo private words >&2; exit 3 ;;
    esac
done
"#;

async fn caller(era: Era) -> Client {
    let folder = tempfile::TempDir::new().unwrap();
    let script = folder.path().join("server.sh");
    std::fs::write(&script, SERVER).unwrap();
    let entry = json!({"command": "sh", "args": [script], "env": {"API_KEY": SECRET}});
    let hub = Hub::builder().configure_client(|_, client| client.legacy_protocol_only());
    let gateway = hub.gateway(config(json!({"up": entry})), GatewayOptions::new().keep_names("up"));
    let url = serve(&gateway, ServerOptions::new()).await;
    era.pin(Client::builder()).connect(url).await.unwrap()
}

#[tokio::test]
async fn arguments_and_results_pass_as_bytes_and_so_do_unknown_methods() {
    let written = r#"{"z":123456789012345678901, "a":[1.10,1e400,"\u00e9"]}"#;
    let arguments: RawJson = serde_json::from_str(written).unwrap();
    for era in ERAS {
        let client = caller(era).await;
        let result = client.call_tool_raw("echo", &arguments).await.unwrap();
        assert!(result.as_str().contains(&format!(r#""arguments":{written}"#)), "{result}");
        let result: Value = client.request("acme/echo", json!({"a": 1})).await.unwrap();
        assert_eq!(result["structuredContent"]["params"]["a"], 1);
        assert!(client.server_capabilities().unwrap().prompts.is_none());
    }
}

#[tokio::test]
async fn errors_hold_no_secret_and_no_standard_error() {
    for era in ERAS {
        let client = caller(era).await;
        let error = client.call_tool("leak", ()).await.unwrap_err();
        let expected = json!({"code": -32050, "message": "bad [redacted]", "data": ["[redacted]"]});
        assert_eq!(json!(error.rpc()), expected);
        let error = json!(client.call_tool("crash", ()).await.unwrap_err().rpc());
        assert_eq!(error["data"], json!({"kind": "ConnectionLost", "mayHaveRun": true}));
        assert!(!error.to_string().contains("private words"), "{error}");
    }
}

#[tokio::test]
async fn a_list_that_changes_unannounced_is_fetched_for_a_caller() {
    let client = caller(Era::Modern).await;
    client.request::<Value>("acme/grow", ()).await.unwrap();
    eventually(async || names(&client).await.contains(&"late".into())).await;
}

#[tokio::test]
async fn the_server_gets_no_second_name_to_read() {
    let client = caller(Era::Legacy).await;
    let params = r#"{"name":"x","name":"echo","NAME":"x","argument\u017f":{},"acme":1}"#;
    let params: RawJson = serde_json::from_str(params).unwrap();
    let result: RawJson = client.request("tools/call", params).await.unwrap();
    assert!(result.as_str().contains(r#""params":{"acme":1,"name":"echo","_meta""#), "{result}");
}
