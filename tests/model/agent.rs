//! The `agent` example as a process, with a real server and a scripted endpoint.

use mcp_dial::json;
use mcp_dial::model::Provider;
use serde_json::Value;
use tokio::process::Command;
use wiremock::matchers::{header, path};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::support::{everything, message, setting};

#[tokio::test]
#[ignore = "needs Node and the built example"]
async fn the_agent_calls_tools_until_the_model_answers() {
    let script = |request: &Request| {
        let body: Value = request.body_json().unwrap();
        let messages = body["messages"].as_array().unwrap();
        let calls = |calls| message(Provider::OpenAiChat, calls);
        let message = match messages.iter().filter(|it| it["role"] == "assistant").count() {
            0 => calls(&[("demo__sum", json!({})), ("demo__get-tiny-image", json!({}))]),
            1 => calls(&[("demo__get-sum", json!({"a": 2, "b": 40}))]),
            _ => json!({"role": "assistant", "content": messages.last().unwrap()["content"]}),
        };
        ResponseTemplate::new(200).set_body_json(json!({"choices": [{"message": message}]}))
    };
    let endpoint = MockServer::builder().start().await;
    let mock = Mock::given(path("/v1/chat/completions")).and(header("authorization", "Bearer key"));
    mock.respond_with(script).mount(&endpoint).await;
    let config = tempfile::NamedTempFile::new().unwrap();
    let servers =
        json!({"mcpServers": {"demo": {"command": "node", "args": [everything(), "stdio"]}}});
    std::fs::write(&config, servers.to_string()).unwrap();

    let output = Command::new(setting("MCP_DIAL_AGENT"))
        .arg(config.path())
        .arg("Add 2 and 40.")
        .env("OPENAI_BASE_URL", format!("{}/v1/", endpoint.uri()))
        .envs([("OPENAI_MODEL", "scripted"), ("OPENAI_API_KEY", "key"), ("NO_PROXY", "127.0.0.1")])
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "The sum of 2 and 40 is 42.\n");

    let requests = endpoint.received_requests().await.unwrap();
    let last: Value = requests[2].body_json().unwrap();
    assert_eq!(last["model"], "scripted");
    assert!(
        last["tools"].as_array().unwrap().iter().any(|it| it["function"]["name"] == "demo__echo")
    );
    let messages = last["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|it| &it["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "tool", "user", "assistant", "tool"]);
    assert!(messages[2]["content"].as_str().unwrap().contains("the closest are demo__get-sum"));
    assert_eq!(messages[4]["content"][1]["type"], "image_url");
}
