//! A whole agent: the servers of a config file, and a model behind any OpenAI-compatible endpoint.
//!
//! ```sh
//! export OPENAI_BASE_URL=http://127.0.0.1:11434/v1 OPENAI_MODEL=qwen3   # and OPENAI_API_KEY
//! cargo run --example agent -- mcp.json "What is in my notes about rent?"
//! ```
//!
//! It streams the answers, and asks before a call that may destroy something. Each line that you
//! type goes on with the conversation. Ctrl-C stops the work under way, or quits at the prompt.

use std::env;
use std::io::{self, Write};

use mcp_dial::model::{Provider, ResponseStream, Toolbox};
use mcp_dial::protocol::RawJson;
use mcp_dial::serde_json::{self, Value};
use mcp_dial::{BoxError, Config, Hub, json, reqwest};
use tokio::signal::ctrl_c;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

const PROVIDER: Provider = Provider::OpenAiChat;
const MAX_TURNS: usize = 20;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let file = env::args().nth(1).ok_or("usage: agent FILE [TASK]")?;
    let hub = Hub::connect(Config::load(file)?).await;
    hub.states().iter().for_each(|(server, state)| eprintln!("{server}: {state}"));

    // A read of standard input cannot be cancelled, so it has a thread of its own.
    let (typed, lines) = mpsc::channel(1);
    let input = || env::args().nth(2).into_iter().chain(io::stdin().lines().map_while(Result::ok));
    std::thread::spawn(move || input().try_for_each(|line| typed.blocking_send(line)));
    let toolbox = Toolbox::new(hub.clone(), PROVIDER);
    let mut agent = Agent { toolbox, http: reqwest::Client::new(), lines, history: Vec::new() };

    let mut last = Ok(());
    loop {
        let stop = CancellationToken::new();
        let on_ctrl_c = stop.clone().drop_guard();
        let listener = tokio::spawn(async move { (ctrl_c().await, drop(on_ctrl_c)) });
        let Some(task) = agent.prompt(">", &stop).await else { break };
        last = agent.solve(task, &stop).await.inspect_err(|error| eprintln!("{error}"));
        listener.abort();
    }
    hub.close().await;
    last
}

struct Agent {
    toolbox: Toolbox,
    http: reqwest::Client,
    lines: mpsc::Receiver<String>,
    /// It only grows by whole turns, so the endpoint accepts it wherever the work was stopped.
    history: Vec<Value>,
}

impl Agent {
    async fn solve(&mut self, task: String, stop: &CancellationToken) -> Result<(), BoxError> {
        self.history.push(json!({"role": "user", "content": task}));
        for _ in 0..MAX_TURNS {
            let Some(response) = stop.run_until_cancelled(self.ask_model()).await else {
                eprintln!("[interrupted]");
                return Ok(());
            };
            let mut reply = self.toolbox.read(&response?).await?;
            for call in reply.calls.iter_mut().filter(|call| call.is_destructive()) {
                let arguments = serde_json::to_string(&call.arguments)?;
                let question = format!("Run {} with {arguments}? [y/N]", call.tool_name());
                if self.prompt(&question, stop).await.as_deref() != Some("y") {
                    call.deny("the user did not allow it");
                }
            }
            let outcomes = self.toolbox.execute_all(&reply.calls, stop.cancelled()).await;
            let turn = self.toolbox.answer(reply, outcomes);
            turn.outcomes.iter().for_each(|it| eprintln!("[{}: {:?}]", it.tool_name, it.status()));
            self.history.extend(turn.history());
            if turn.is_final() {
                println!();
                return Ok(());
            }
        }
        Err(format!("the model has not finished after {MAX_TURNS} turns").into())
    }

    /// Prints the answer as it comes, and gives the whole response.
    async fn ask_model(&self) -> Result<RawJson, BoxError> {
        let setting = |name| env::var(name).map_err(|_| format!("set {name}"));
        let mut body = json!({"model": setting("OPENAI_MODEL")?, "stream": true});
        body["messages"] = json!(self.history);
        let tools = self.toolbox.definitions().await?;
        if !tools.is_empty() {
            body["tools"] = json!(tools);
        }
        let url = format!("{}/chat/completions", setting("OPENAI_BASE_URL")?.trim_end_matches('/'));
        let request = self.http.post(url).header("content-type", "application/json");
        let request = request.bearer_auth(setting("OPENAI_API_KEY").unwrap_or("none".into()));
        let mut response = request.body(body.to_string()).send().await?;
        if !response.status().is_success() {
            return Err(format!("{}: {:?}", response.status(), response.text().await?).into());
        }
        let mut stream = ResponseStream::new(PROVIDER);
        while let Some(bytes) = response.chunk().await? {
            print!("{}", printable(&stream.push_bytes(&bytes)?));
            io::stdout().flush()?;
        }
        Ok(stream.finish()?)
    }

    /// The user's next line, or `None` after Ctrl-C or the end of input.
    async fn prompt(&mut self, question: &str, stop: &CancellationToken) -> Option<String> {
        eprint!("{} ", printable(question));
        stop.run_until_cancelled(self.lines.recv()).await?
    }
}

/// A tool's result can put escape codes in the model's mouth.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
