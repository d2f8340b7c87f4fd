//! A server on stdio that shows the bytes that it gets.

use std::time::Duration;

use mcp_dial::hub::{Gateway, GatewayOptions, Hub};
use mcp_dial::protocol::{ElicitResult, RawJson, RpcError};
use mcp_dial::serde_json::{self, Value};
use mcp_dial::server::ServerOptions;
use mcp_dial::{Client, json};
use tempfile::TempDir;

use super::{ERAS, Era, Record, eventually, names, serve};
use crate::config;

const SECRET: &str = "sk-a-secret-of-the-hubs";

const SERVER: &str = r#"
reply() {
    id=${line#*\"id\":}
    printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%,*}" "$1"
}
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
while read -r line; do
    case $line in
    *'"initialize"'*) reply '"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"events":{},"extensions":{"acme/echo":{},"io.modelcontextprotocol/events":{},"io.modelcontextprotocol/ui":{}}}}' ;;
    *tools/list*) reply "\"result\":{\"tools\":[$(tool echo),$(tool leak),$(tool crash),$(tool fail),$(tool pay)$more]}" ;;
    *acme/grow*) more=",$(tool late)"; reply '"result":{}' ;;
    *'"echo"'* | *acme/echo*) reply "\"result\":{\"content\":[],\"structuredContent\":$line}" ;;
    *'"leak"'*) reply "\"error\":{\"code\":-32050,\"message\":\"bad $API_KEY\",\"data\":[\"$API_KEY\"]}" ;;
    *'"fail"'*) reply "\"result\":{\"isError\":true,\"content\":[{\"type\":\"text\",\"text\":\"bad $API_KEY\"}]}" ;;
    *'"pay"'*)
        page='{"mode":"url","elicitationId":"1","message":"Pay.","url":"https://pay.example/"}'
        [ -e paid ] && reply '"result":{"content":[]}' ||
            reply "\"error\":{\"code\":-32042,\"message\":\"visit\",\"data\":{\"elicitations\":[$page]}}" ;;
    *'"crash"'*) echo private words >&2; exit 3 ;;
    esac
done
echo >>ended
"#;

struct Child {
    gateway: Gateway,
    url: String,
    folder: TempDir,
}

impl Child {
    async fn new(options: GatewayOptions) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("server.sh"), SERVER).unwrap();
        let hub = Hub::builder().configure_client(|_, client| client.legacy_protocol_only());
        let gateway = hub.gateway(Self::config(&folder, SECRET), options.keep_names("up"));
        Self { url: serve(&gateway, ServerOptions::new()).await, gateway, folder }
    }

    fn config(folder: &TempDir, key: &str) -> mcp_dial::Config {
        let (cwd, env) = (folder.path(), json!({"API_KEY": key}));
        config(json!({"up": {"command": "sh", "args": ["server.sh"], "cwd": cwd, "env": env}}))
    }

    async fn caller(&self, era: Era) -> Client {
        era.pin(Client::builder()).connect(self.url.as_str()).await.unwrap()
    }
}

async fn caller(era: Era) -> (Child, Client) {
    let child = Child::new(GatewayOptions::new()).await;
    let client = child.caller(era).await;
    (child, client)
}

async fn expect_one_report_of_a_loss(client: &Client) {
    let error = client.call_tool("echo", ()).await.unwrap_err();
    assert!(error.to_string().contains("has restarted and lost its state"), "{error}");
    assert_eq!(json!(error.rpc())["data"], json!({"kind": "Restarted", "mayHaveRun": false}));
    client.call_tool("echo", ()).await.unwrap();
}

#[tokio::test]
async fn arguments_and_results_pass_as_bytes_and_so_do_unknown_methods() {
    let written = r#"{"z":123456789012345678901, "a":[1.10,1e400,"\u00e9"]}"#;
    let arguments: RawJson = serde_json::from_str(written).unwrap();
    for era in ERAS {
        let (_child, client) = caller(era).await;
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
        let (_child, client) = caller(era).await;
        let error = client.call_tool("leak", ()).await.unwrap_err();
        let expected = json!({"code": -32050, "message": "bad [redacted]", "data": ["[redacted]"]});
        assert_eq!(json!(error.rpc()), expected);
        assert_eq!(client.call_tool("fail", ()).await.unwrap().text(), "bad [redacted]");
        let error = json!(client.call_tool("crash", ()).await.unwrap_err().rpc());
        assert_eq!(error["data"], json!({"kind": "ConnectionLost", "mayHaveRun": true}));
        assert!(!error.to_string().contains("private words"), "{error}");
    }
}

#[tokio::test]
async fn a_list_that_changes_unannounced_is_fetched_for_a_caller() {
    let (_child, client) = caller(Era::Modern).await;
    client.request::<Value>("acme/grow", ()).await.unwrap();
    eventually(async || names(&client).await.contains(&"late".into())).await;
}

#[tokio::test]
async fn the_server_gets_no_second_name_to_read() {
    let (_child, client) = caller(Era::Legacy).await;
    let params = r#"{"name":"x","name":"echo","NAME":"x","argument\u017f":{},"acme":1}"#;
    let params: RawJson = serde_json::from_str(params).unwrap();
    let result: RawJson = client.request("tools/call", params).await.unwrap();
    assert!(result.as_str().contains(r#""params":{"acme":1,"name":"echo","_meta""#), "{result}");
}

#[tokio::test]
async fn a_caller_is_told_once_when_its_state_is_gone() {
    for era in ERAS {
        let (child, client) = caller(era).await;
        client.call_tool("echo", ()).await.unwrap();
        child.gateway.hub().apply(Child::config(&child.folder, "another-key"));
        expect_one_report_of_a_loss(&client).await;
    }
    let idle = GatewayOptions::new().caller_idle_timeout(Duration::from_millis(500));
    let child = Child::new(idle).await;
    let client = child.caller(Era::Modern).await;
    client.call_tool("echo", ()).await.unwrap();
    eventually(async || child.folder.path().join("ended").exists()).await;
    expect_one_report_of_a_loss(&client).await;
}

#[tokio::test]
async fn only_the_extensions_that_pass_whole_are_declared() {
    let (_child, client) = caller(Era::Legacy).await;
    let declared = json!(client.server_capabilities());
    assert_eq!(declared["extensions"], json!({"acme/echo": {}, "io.modelcontextprotocol/ui": {}}));
    assert!(declared.get("events").is_none(), "{declared}");
    let error = client.request::<Value>("events/stream", ()).await.unwrap_err();
    assert_eq!(error.rpc().unwrap().code, RpcError::METHOD_NOT_FOUND);
}

#[tokio::test]
async fn a_page_to_visit_is_an_error_for_a_legacy_caller_and_an_input_round_for_a_modern_one() {
    let child = Child::new(GatewayOptions::new()).await;
    let code =
        async |client: Client| client.call_tool("pay", ()).await.unwrap_err().rpc().unwrap().code;
    assert_eq!(code(child.caller(Era::Legacy).await).await, RpcError::URL_ELICITATION_REQUIRED);
    assert_eq!(code(child.caller(Era::Modern).await).await, RpcError::MISSING_CLIENT_CAPABILITY);
    let refusing = Client::builder().on_elicitation(|_, _| async { Ok(ElicitResult::decline()) });
    assert_eq!(
        code(refusing.connect(child.url.as_str()).await.unwrap()).await,
        RpcError::INTERNAL_ERROR
    );

    let (visited, paid) = (Record::new(), child.folder.path().join("paid"));
    let record = visited.clone();
    let paying = Client::builder().on_elicitation(move |question, _| {
        record.push(question.url.unwrap());
        std::fs::write(&paid, "").unwrap();
        async { Ok(ElicitResult::accept(json!({}))) }
    });
    paying.connect(child.url.as_str()).await.unwrap().call_tool("pay", ()).await.unwrap();
    assert_eq!(visited.all(), ["https://pay.example/"]);
}
