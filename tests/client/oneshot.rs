use std::time::{Duration, Instant};

use mcp_dial::oneshot::{OneShot, ToolError, VersionMismatch};
use mcp_dial::protocol::ProtocolVersion;
use mcp_dial::server::{JsonSchema, Server, ToolCall};
use mcp_dial::{ErrorKind, json};
use serde_json::Value;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::common::reflecting;

const PATIENCE: Duration = Duration::from_secs(30);

/// A legacy server with sessions, which stalls at one step.
async fn stalling_at(stall: &'static str) -> MockServer {
    let server = MockServer::builder().start().await;
    let answer = move |request: &Request| {
        let message: Value = request.body_json().unwrap_or_default();
        let reply = |result: Value| {
            let body = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
            ResponseTemplate::new(200).insert_header("mcp-session-id", "s").set_body_json(body)
        };
        match &*step(request) {
            step if step == stall => ResponseTemplate::new(500).set_delay(2 * PATIENCE),
            "server/discover" => ResponseTemplate::new(400),
            "initialize" => reply(json!({"protocolVersion": "2025-11-25", "capabilities": {}})),
            "tools/call" => reply(json!({"content": [{"type": "text", "text": "7"}]})),
            _ => ResponseTemplate::new(202),
        }
    };
    Mock::given(wiremock::matchers::any()).respond_with(answer).mount(&server).await;
    server
}

fn step(request: &Request) -> String {
    let message: Value = request.body_json().unwrap_or_default();
    message["method"].as_str().unwrap_or(request.method.as_str()).to_owned()
}

async fn steps(server: &MockServer) -> Vec<String> {
    server.received_requests().await.unwrap().iter().map(step).collect()
}

#[tokio::test]
async fn keeps_its_deadline_wherever_the_server_stalls() {
    let timeout = Duration::from_secs(3);
    let cases = [
        ("server/discover", Ok(7)),
        ("initialize", Err((ErrorKind::Timeout, false))),
        ("notifications/initialized", Ok(7)),
        ("tools/call", Err((ErrorKind::Timeout, true))),
        ("DELETE", Ok(7)),
    ];
    let checks = cases.map(|(stall, expected)| async move {
        let server = stalling_at(stall).await;
        let one_shot = OneShot::new(server.uri()).unwrap().timeout(timeout);
        let start = Instant::now();
        let outcome = one_shot.call_tool::<u8>("t", ()).await;
        assert!(start.elapsed() < timeout + Duration::from_secs(1), "{stall}");
        assert_eq!(outcome.map_err(|e| (e.kind(), e.may_have_run())), expected, "{stall}");
        assert!(steps(&server).await.iter().any(|step| step == stall), "{stall}");
    });
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn a_pinned_version_skips_the_probe() {
    let legacy = ["initialize", "notifications/initialized", "tools/call"];
    for (version, expected) in
        [(ProtocolVersion::V2025_11_25, &legacy[..]), (ProtocolVersion::V2026_07_28, &legacy[2..])]
    {
        let server = stalling_at("").await;
        let own =
            mcp_dial::reqwest::Client::builder().user_agent("own").no_proxy().build().unwrap();
        let one_shot = OneShot::new(server.uri()).unwrap().timeout(PATIENCE);
        let one_shot = one_shot.protocol_version(version).reqwest_client(own);
        assert_eq!(one_shot.call_tool::<u8>("t", ()).await.unwrap(), 7);
        let mut steps = steps(&server).await;
        steps.retain(|step| step != "DELETE");
        assert_eq!(steps, expected);
        assert_eq!(server.received_requests().await.unwrap()[0].headers["user-agent"], "own");
    }
}

#[tokio::test]
async fn tells_payloads_from_failures() {
    let server = Server::new("parrot", "1");
    let repeat = |call: ToolCall| async move { Ok(call.parse_arguments()?) };
    server.add_tool_fn("repeat", "Repeats.", JsonSchema::new(), repeat).unwrap();
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let one_shot = OneShot::new(url).unwrap().timeout(PATIENCE).version_lock("2");
    let text = |text: &str, is_error: bool| {
        let result = json!({"content": [{"type": "text", "text": text}], "isError": is_error});
        one_shot.call_tool::<Value>("repeat", result)
    };

    for payload in [json!({"served_for": "2", "error": ""}), json!({"error": 0.5}), json!([1])] {
        assert_eq!(text(&payload.to_string(), false).await.unwrap(), payload);
    }
    let blocks = ["Here it is:", "[1]"].map(|text| json!({"type": "text", "text": text}));
    let beside_words = one_shot.call_tool::<Value>("repeat", json!({"content": blocks}));
    assert_eq!(beside_words.await.unwrap(), json!([1]));
    assert_eq!(text("prose", false).await.unwrap_err().kind(), ErrorKind::InvalidResponse);

    let body = json!({"error": "not_found", "detail": "no such topic", "served_for": "1"});
    for is_error in [false, true] {
        let error = text(&body.to_string(), is_error).await.unwrap_err();
        let failure = error.detail::<ToolError>().unwrap();
        assert_eq!((error.kind(), &failure.body), (ErrorKind::Tool, &body));
        assert_eq!(failure.code.as_deref(), Some("not_found"));
        assert_eq!(failure.detail.as_deref(), Some("no such topic"));
    }
    let error = text("it broke", true).await.unwrap_err();
    assert_eq!(error.to_string(), r#"tool "repeat" failed: it broke"#);

    let error = text(r#"{"served_for": "1"}"#, false).await.unwrap_err();
    let mismatch = error.detail::<VersionMismatch>().unwrap();
    assert_eq!(error.kind(), ErrorKind::VersionMismatch);
    assert_eq!([&mismatch.wanted, &mismatch.served], ["2", "1"]);
}

#[tokio::test]
async fn sends_the_locked_version_under_either_name() {
    let server = reflecting("3", &["t"]);
    let url = server.start_http("127.0.0.1:0").await.unwrap();
    let one_shot = OneShot::new(url).unwrap().timeout(PATIENCE).version_lock("3");
    let seen: Value = one_shot.call_tool("t", json!({"a": 1})).await.unwrap();
    assert_eq!(seen["arguments"], json!({"a": 1, "forVersion": "3"}));

    let renamed = one_shot.version_fields("v", "server");
    assert_eq!(renamed.call_tool::<Value>("t", ()).await.unwrap()["arguments"], json!({"v": "3"}));
    let error = renamed.version_lock("4").call_tool::<Value>("t", ()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::VersionMismatch);
}

/// Setting a variable is unsafe, so this runs itself again with some set.
#[test]
fn takes_its_timeout_from_the_environment() {
    let cases = [
        ("MILLISECONDS", "800ms", "timeout: 800ms"),
        ("SECONDS", " 2.5s ", "timeout: 2.5s"),
        ("BLANK", "", "timeout: 1.5s"),
        ("NO_UNIT", "2", "NO_UNIT: expected a time"),
        ("NEGATIVE", "-1s", "NEGATIVE: expected a time"),
    ];
    if std::env::var_os("NO_UNIT").is_none() {
        let child = std::process::Command::new(std::env::current_exe().unwrap())
            .arg("takes_its_timeout_from_the_environment")
            .envs(cases.map(|(name, value, _)| (name, value)))
            .output();
        let report = String::from_utf8(child.unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    for (name, _, expected) in cases {
        let shown =
            format!("{:?}", OneShot::new("http://127.0.0.1").unwrap().timeout_from_env(name));
        assert!(shown.contains(expected), "{shown}");
    }
}
