//! One interceptor that asks before a destructive tool runs, keeps an audit log and stamps `_meta`.
//!
//! `cargo run --example approval -- URL TOOL [JSON]`. The log goes to standard output.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use mcp_dial::intercept::{Next, Request};
use mcp_dial::protocol::{ListToolsResult, RawJson, Tool};
use mcp_dial::{BoxError, Client, json};
use serde_json::Value;

/// The tools that say that they destroy nothing. Any other needs approval.
type Harmless = Arc<Mutex<HashSet<String>>>;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut words = std::env::args().skip(1);
    let (url, tool) = words.next().zip(words.next()).ok_or("usage: approval URL TOOL [JSON]")?;
    let arguments: Value = words.next().as_deref().unwrap_or("{}").parse()?;

    let harmless = Harmless::default();
    let builder = Client::builder().intercept(move |r, next| audit(r, next, harmless.clone()));
    let client = builder.connect(url).await?;
    client.list_tools().await?;
    eprintln!("{}", client.call_tool(tool, arguments).await?.text());
    Ok(client.close().await?)
}

async fn audit(request: Request, next: Next, harmless: Harmless) -> Result<RawJson, BoxError> {
    let (method, name) = (request.method().to_owned(), request.name());
    let outcome = guard(request, next, harmless).await;
    let error = outcome.as_ref().err().map(ToString::to_string);
    println!("{}", json!({"method": method, "name": name, "error": error}));
    outcome
}

async fn guard(mut request: Request, next: Next, harmless: Harmless) -> Result<RawJson, BoxError> {
    request.meta_mut().insert("example.com/process".into(), std::process::id().into());
    match (request.method(), request.name()) {
        ("tools/list", _) => {
            let result = next.run(request).await?;
            let tools = result.parse::<ListToolsResult>()?.tools;
            harmless.lock().unwrap().extend(tools.into_iter().filter(is_harmless).map(|t| t.name));
            Ok(result)
        }
        ("tools/call", Some(tool)) if !harmless.lock().unwrap().contains(&tool) => {
            approve(&tool, request.param("arguments")).await?;
            Ok(next.run(request).await?)
        }
        _ => Ok(next.run(request).await?),
    }
}

fn is_harmless(tool: &Tool) -> bool {
    let Some(hints) = &tool.annotations else { return false };
    hints.read_only_hint == Some(true) || hints.destructive_hint == Some(false)
}

async fn approve(tool: &str, arguments: Option<&RawJson>) -> Result<(), BoxError> {
    eprint!("Run {tool:?} with {}? [y/N] ", json!(arguments));
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await?;
    match line.transpose()?.as_deref().map(str::trim) {
        Some("y" | "Y") => Ok(()),
        _ => Err("the user said no".into()),
    }
}
