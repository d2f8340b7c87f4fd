//! A whole agent: the servers of a config file, and a model behind any OpenAI-compatible endpoint.
//!
//! ```sh
//! export OPENAI_BASE_URL=http://127.0.0.1:11434/v1 OPENAI_MODEL=qwen3   # and OPENAI_API_KEY
//! cargo run --features hub,model --example agent -- mcp.json "What is in my notes about rent?"
//! ```
//!
//! It runs every call that the model makes. To ask first, use `Toolbox::call_with`.

use std::env;

use mcp_dial::model::{Provider, Toolbox};
use mcp_dial::serde_json::{self, Value};
use mcp_dial::{BoxError, Config, Hub, json, reqwest};

const MAX_TURNS: usize = 20;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [file, task] = args.as_slice() else { return Err("usage: agent FILE TASK".into()) };
    let model = Model::from_env()?;
    let hub = Hub::connect(Config::load(file)?).await;
    for (server, state) in hub.states() {
        eprintln!("{server}: {state}");
    }
    let answer = solve(&model, &hub, task).await;
    hub.close().await;
    println!("{}", answer?);
    Ok(())
}

async fn solve(model: &Model, hub: &Hub, task: &str) -> Result<String, BoxError> {
    let toolbox = Toolbox::new(hub.clone(), Provider::OpenAiChat);
    let mut messages = vec![json!({"role": "user", "content": task})];
    for _ in 0..MAX_TURNS {
        let tools = Some(toolbox.definitions().await?).filter(|tools| !tools.is_empty());
        let message = model.ask(json!({"messages": messages, "tools": tools})).await?;
        let turn = toolbox.run(&message).await?;
        if turn.messages.is_empty() {
            return Ok(message["content"].as_str().unwrap_or_default().to_owned());
        }
        messages.push(message);
        messages.extend(turn.messages);
    }
    Err(format!("the model has not finished after {MAX_TURNS} turns").into())
}

/// A Chat Completions endpoint.
struct Model {
    http: reqwest::Client,
    base_url: String,
    name: String,
    key: Option<String>,
}

impl Model {
    fn from_env() -> Result<Self, BoxError> {
        let setting = |name| env::var(name).map_err(|_| format!("set {name}"));
        Ok(Self {
            http: reqwest::Client::new(),
            base_url: setting("OPENAI_BASE_URL")?,
            name: setting("OPENAI_MODEL")?,
            key: setting("OPENAI_API_KEY").ok(),
        })
    }

    /// Gives the model's next message.
    async fn ask(&self, mut body: Value) -> Result<Value, BoxError> {
        body["model"] = self.name.as_str().into();
        body.as_object_mut().ok_or("not a request")?.retain(|_, value| !value.is_null());
        let url = format!("{}/chat/completions", self.base_url.trim_end_matches('/'));
        let mut request = self.http.post(url).header("content-type", "application/json");
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let response = request.body(body.to_string()).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        if !status.is_success() {
            return Err(format!("the endpoint answered {status}: {text:?}").into());
        }
        let response: Value = serde_json::from_str(&text)?;
        Ok(response.pointer("/choices/0/message").ok_or("the answer has no message")?.clone())
    }
}
