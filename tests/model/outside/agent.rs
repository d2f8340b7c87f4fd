//! The `agent` example as a process, with real servers and a scripted endpoint.

use std::process::Stdio;
use std::time::Duration;

use mcp_dial::json;
use mcp_dial::model::Provider;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use wiremock::matchers::{header, path};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::support::{everything, message, setting};

/// A model that does what the user's last line says, and then repeats the last message.
fn script(request: &Request) -> ResponseTemplate {
    let body: Value = request.body_json().unwrap();
    let last = &body["messages"].as_array().unwrap().last().unwrap()["content"];
    let calls = |calls| message(Provider::OpenAiChat, calls);
    let sum = ("demo__get-sum", json!({"a": 2, "b": 40}));
    let slow = ("demo__trigger-long-running-operation", json!({"duration": 600, "steps": 1}));
    let mut delta = match last.as_str() {
        Some("add") => calls(&[sum]),
        Some("guess") => calls(&[("demo__sum", json!({})), ("demo__get-tiny-image", json!({}))]),
        Some("risk") => calls(&[("py__add", json!({"a": 1, "b": 2}))]),
        Some("wait") => calls(&[slow]),
        Some("think") => return ResponseTemplate::new(200).set_delay(Duration::from_secs(600)),
        text => json!({"content": text.unwrap_or("An image.")}),
    };
    let pieces = delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    pieces.enumerate().for_each(|(index, piece)| piece["index"] = index.into());
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": "stop"}]});
    ResponseTemplate::new(200).set_body_string(format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}

struct Agent {
    child: Child,
    endpoint: MockServer,
    _config: tempfile::NamedTempFile,
}

impl Agent {
    async fn start(task: &str) -> Self {
        let endpoint = MockServer::builder().start().await;
        let mock =
            Mock::given(path("/v1/chat/completions")).and(header("authorization", "Bearer key"));
        mock.respond_with(script).mount(&endpoint).await;
        let python = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/interop/servers/python.py");
        let servers = json!({
            "demo": {"command": "node", "args": [everything(), "stdio"]},
            "py": {"command": setting("MCP_DIAL_PYTHON"), "args": [python, "stdio"]},
        });
        let config = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&config, json!({"mcpServers": servers}).to_string()).unwrap();
        let child = Command::new(setting("MCP_DIAL_AGENT"))
            .arg(config.path())
            .arg(task)
            .env("OPENAI_BASE_URL", format!("{}/v1/", endpoint.uri()))
            .envs([
                ("OPENAI_MODEL", "scripted"),
                ("OPENAI_API_KEY", "key"),
                ("NO_PROXY", "127.0.0.1"),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        Self { child: child.unwrap(), endpoint, _config: config }
    }

    async fn types(&mut self, lines: &str) {
        self.child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).await.unwrap();
    }

    /// Reads standard error up to this text.
    async fn shows(&mut self, text: &str) {
        let (stderr, mut seen) = (self.child.stderr.as_mut().unwrap(), Vec::new());
        while !seen.ends_with(text.as_bytes()) {
            let byte = tokio::time::timeout(Duration::from_secs(120), stderr.read_u8()).await;
            let byte = byte.ok().and_then(Result::ok);
            seen.push(
                byte.unwrap_or_else(|| panic!("no {text}: {}", String::from_utf8_lossy(&seen))),
            );
        }
    }

    #[cfg(unix)]
    async fn gets_ctrl_c_after_request(&mut self, count: usize) {
        while self.endpoint.received_requests().await.unwrap().len() < count {
            assert!(self.child.try_wait().unwrap().is_none());
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        // Time to read the response, and to start its call.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let pid = self.child.id().unwrap().to_string();
        assert!(
            Command::new("sh").args(["-c", "kill -INT $0", &pid]).status().await.unwrap().success()
        );
    }

    /// What it printed, and the messages of its last request.
    async fn end(self) -> (String, Vec<Value>) {
        let output = self.child.wait_with_output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        let requests = self.endpoint.received_requests().await.unwrap();
        let mut last: Value = requests.last().unwrap().body_json().unwrap();
        assert_eq!((&last["model"], &last["stream"]), (&json!("scripted"), &json!(true)));
        let messages = serde_json::from_value(last["messages"].take()).unwrap();
        (String::from_utf8(output.stdout).unwrap(), messages)
    }
}

fn roles(messages: &[Value]) -> String {
    Vec::from_iter(messages.iter().map(|it| it["role"].as_str().unwrap())).join(" ")
}

#[tokio::test]
#[ignore = "needs Node, Python and the built example"]
async fn the_agent_calls_tools_and_asks_before_a_destructive_one() {
    let mut agent = Agent::start("guess").await;
    agent.types("add\nrisk\n").await;
    agent.shows(r#"Run py__add with {"a":1,"b":2}? [y/N]"#).await;
    agent.types("n\nrisk\ny\n").await;
    let (printed, messages) = agent.end().await;
    let refusal = "The tool did not run: the user did not allow it";
    assert_eq!(
        printed,
        format!("An image.\nThe sum of 2 and 40 is 42.\n{refusal}\n{{\"sum\":3}}\n")
    );
    assert_eq!(roles(&messages[..6]), "user assistant tool tool user assistant");
    assert!(messages[2]["content"].as_str().unwrap().contains("the closest are demo__get-sum"));
    assert_eq!(messages[4]["content"][1]["type"], "image_url");
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs Node, Python and the built example"]
async fn the_agent_survives_ctrl_c_with_a_valid_history() {
    let mut agent = Agent::start("wait").await;
    agent.gets_ctrl_c_after_request(1).await;
    for (count, task) in [(2, "risk\n"), (3, "think\n")] {
        agent.shows("[interrupted]\n> ").await;
        agent.types(task).await;
        agent.gets_ctrl_c_after_request(count).await;
    }
    agent.shows("[interrupted]\n> ").await;
    agent.types("add\n").await;
    let (printed, messages) = agent.end().await;
    assert_eq!(printed, "The sum of 2 and 40 is 42.\n");
    assert_eq!(
        roles(&messages),
        "user assistant tool user assistant tool user user assistant tool"
    );
    assert!(messages[2]["content"].as_str().unwrap().ends_with("the turn was interrupted"));
    assert!(messages[5]["content"].as_str().unwrap().starts_with("The tool did not run"));
}
