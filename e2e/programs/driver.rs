//! The client that the fault lab judges. `e2e/faultlab/README.md` describes its contract.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use mcp_dial::protocol::{ElicitResult, Notification};
use mcp_dial::{BoxError, Client, Http, Stdio, json};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

#[derive(Deserialize)]
struct Setup {
    url: Option<String>,
    #[serde(default)]
    command: Vec<String>,
    timeout_ms: Option<u64>,
    probe_timeout_ms: Option<u64>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Op {
    ListTools,
    ListResources,
    ListPrompts,
    CallTool { name: String, arguments: Option<Value> },
    ReadResource { uri: String },
    GetPrompt { name: String, arguments: Option<Value> },
    Ping,
    Sleep { ms: u64 },
    Notifications,
    Parallel { ops: Vec<Op> },
}

type Seen = Arc<Mutex<Vec<Notification>>>;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let setup = std::env::args().nth(1).ok_or("usage: driver JSON")?;
    let seen = Seen::default();
    let client = match connect(serde_json::from_str(&setup)?, seen.clone()).await {
        Ok(client) => client,
        Err(error) => {
            println!("{}", reply(Err(error)));
            return Ok(());
        }
    };
    println!("{}", reply(Ok(json!({"protocolVersion": client.protocol_version()}))));

    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let outcome = async { run(&client, &seen, serde_json::from_str(&line)?).await };
        println!("{}", reply(outcome.await));
    }
    Ok(client.close().await?)
}

async fn connect(setup: Setup, seen: Seen) -> Result<Client, BoxError> {
    let mut builder = Client::builder()
        .on_elicitation(|_, _| async { Ok(ElicitResult::accept(json!({}))) })
        .on_notification(move |notification| seen.lock().unwrap().push(notification.clone()));
    if let Some(ms) = setup.timeout_ms {
        builder = builder.request_timeout(Duration::from_millis(ms));
    }
    if let Some(ms) = setup.probe_timeout_ms {
        builder = builder.discover_timeout(Duration::from_millis(ms));
    }
    Ok(match (setup.url, setup.command.split_first()) {
        (Some(url), _) => {
            let with_header = |http: Http, (name, value)| http.header(name, value);
            builder.connect(setup.headers.iter().fold(Http::new(url)?, with_header)).await?
        }
        (None, Some((program, args))) => {
            builder.connect(Stdio::command(program).args(args)).await?
        }
        (None, None) => return Err("give either `url` or `command`".into()),
    })
}

async fn run(client: &Client, seen: &Seen, op: Op) -> Result<Value, BoxError> {
    Ok(match op {
        Op::ListTools => json!({"tools": client.list_tools().await?}),
        Op::ListResources => json!({"resources": client.list_resources().await?}),
        Op::ListPrompts => json!({"prompts": client.list_prompts().await?}),
        Op::CallTool { name, arguments } => {
            json!(client.call_tool(name, arguments).on_progress(|_| {}).await?)
        }
        Op::ReadResource { uri } => json!(client.read_resource(uri).await?),
        Op::GetPrompt { name, arguments } => json!(client.get_prompt(name, arguments).await?),
        Op::Ping => client.ping().await.map(|()| json!({}))?,
        Op::Sleep { ms } => {
            tokio::time::sleep(Duration::from_millis(ms)).await;
            json!({})
        }
        Op::Notifications => json!(*seen.lock().unwrap()),
        Op::Parallel { ops } => {
            let outcomes = join_all(ops.into_iter().map(|op| run(client, seen, op))).await;
            outcomes.into_iter().map(reply).collect()
        }
    })
}

fn reply(outcome: Result<Value, BoxError>) -> Value {
    outcome.map_or_else(|error| json!({"error": error.to_string()}), |value| json!({"ok": value}))
}
