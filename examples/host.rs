//! A small agent host: it loads a config, lists the tools, calls them with a progress bar,
//! answers a server's input requests at the terminal, and reconnects after a crash.
//!
//! ```sh
//! cargo run --example host    # a tour, with a server of its own
//! cargo run --example host -- mcp.json notes__search '{"query": "rent"}'
//! cargo test --example host
//! ```

use std::time::Duration;
use std::{env, io, process};

use mcp_dial::model::{Provider, Toolbox};
use mcp_dial::protocol::{ElicitMode, ElicitRequest, ElicitResult, JsonObject, Progress};
use mcp_dial::serde_json::Value;
use mcp_dial::server::{JsonSchema, JsonSchemaProperty, Server, ToolCall, ToolResult, text_result};
use mcp_dial::{BoxError, Config, Hub, Result, json};

const BAR_WIDTH: usize = 20;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let args: Vec<String> = env::args().skip(1).collect();
    let (config, calls) = match args.as_slice() {
        [] => {
            let tools = ["demo__report", "demo__crash", "demo__report"];
            (demo_config()?, tools.map(|tool| (tool, json!({}))).to_vec())
        }
        [flag] if flag == "--serve" => return Ok(demo_server()?.serve_stdio().await?),
        [file, tool, arguments] => (Config::load(file)?, vec![(tool.as_str(), arguments.parse()?)]),
        _ => return Err("usage: host [FILE TOOL ARGUMENTS]".into()),
    };

    let hub = Hub::builder()
        .on_elicitation(|server, request, _| async {
            tokio::task::spawn_blocking(move || ask_user(&server, &request)).await?
        })
        .connect(config)
        .await;
    for (server, state) in hub.states() {
        println!("{server}: {state}");
    }
    for tool in hub.tools().iter() {
        println!("  {}: {}", tool.name, tool.description.as_deref().unwrap_or_default());
    }

    // In a real host, a model picks these calls and reads what they give: see the `agent` example.
    let toolbox = toolbox(&hub);
    for (tool, arguments) in calls {
        println!("\n> {tool}");
        println!("{}", run_tool(&toolbox, tool, arguments).await?);
    }
    hub.close().await;
    Ok(())
}

/// A terminal shows no media, so they become placeholders. It also has no limit on tools.
fn toolbox(hub: &Hub) -> Toolbox {
    let hub = hub.clone();
    Toolbox::new(hub.clone(), Provider::OpenAiChat)
        .allow_media(|_| false)
        .search_above(usize::MAX)
        .call_with(move |tool, arguments| hub.call_tool(&tool, arguments).on_progress(draw_bar))
}

/// Calls a tool as a model would, and gives what the model would read. A server that died is
/// started again by the hub, and the text says whether the call may have had its effect.
async fn run_tool(toolbox: &Toolbox, tool: &str, arguments: Value) -> Result<String> {
    let call = json!({"id": "1", "function": {"name": tool, "arguments": arguments.to_string()}});
    let turn = toolbox.run(&json!({"role": "assistant", "tool_calls": [call]})).await?;
    eprint!(" {:BAR_WIDTH$} \r", ""); // Wipes the bar.
    // The whole error is for you. It can hold a server's stderr, which the model is not shown.
    for error in turn.outcomes.iter().filter_map(|outcome| outcome.result.as_ref().err()) {
        eprintln!("{error}");
    }
    Ok(turn.messages.iter().filter_map(|message| message["content"].as_str()).collect())
}

/// Leaves the cursor at the start of the line, so that the next output replaces the bar.
fn draw_bar(report: &Progress) {
    let share = report.total.map_or(0.0, |total| report.progress / total).clamp(0.0, 1.0);
    let bar = "#".repeat((share * BAR_WIDTH as f64) as usize);
    eprint!("[{bar:BAR_WIDTH$}]\r");
}

/// Fills in a form from the terminal. The end of input dismisses it.
fn ask_user(server: &str, request: &ElicitRequest) -> Result<ElicitResult, BoxError> {
    if request.mode == Some(ElicitMode::Url) {
        return Ok(ElicitResult::decline());
    }
    let prompt = |label: &str| {
        eprintln!("{label}:");
        io::stdin().lines().next().transpose()
    };
    eprintln!("{server} asks: {}", request.message);
    let mut values = JsonObject::new();
    for field in request.fields() {
        let Some(line) = prompt(&field.name)? else { return Ok(ElicitResult::cancel()) };
        if !line.is_empty() {
            values.insert(field.name.clone(), field.parse(&line)?);
        }
    }
    Ok(match prompt("Send this? [y/N]")?.as_deref() {
        Some("y") => ElicitResult::accept(values),
        Some(_) => ElicitResult::decline(),
        None => ElicitResult::cancel(),
    })
}

/// A config whose one server is this program.
fn demo_config() -> Result<Config, BoxError> {
    let program = env::current_exe()?.display().to_string();
    let text = r#"{"mcpServers": {"demo": {"command": "${program}", "args": ["--serve"]}}}"#;
    Ok(Config::parse_with(text, |name| (name == "program").then(|| program.clone()))?)
}

fn demo_server() -> Result<Server> {
    let server = Server::new("demo", "1.0");
    server.add_tool_fn("report", "Writes a report.", JsonSchema::new(), report)?;
    server.add_tool_fn("crash", "Dies.", JsonSchema::new(), |_| async { process::exit(1) })?;
    Ok(server)
}

async fn report(call: ToolCall) -> ToolResult {
    let form = JsonSchema::new().required("title", JsonSchemaProperty::string());
    let answer = call.elicit(ElicitRequest::form("What is the report called?", form)).await?;
    let title = answer.content.as_ref().and_then(|values| values["title"].as_str());
    for page in 1..=10 {
        tokio::time::sleep(Duration::from_millis(50)).await;
        call.progress(page.into(), Some(10.0)).await;
    }
    Ok(text_result(format!("Process {} wrote {:?}.", process::id(), title.unwrap_or("Untitled"))))
}

#[cfg(test)]
mod tests {
    use mcp_dial::{Client, InProcess};

    use super::*;

    #[tokio::test]
    async fn the_model_learns_how_each_call_went() -> Result<()> {
        let fake = Server::new("weather", "1.0");
        fake.add_tool_fn("forecast", "A fake.", JsonSchema::new(), |call| async move {
            match call.arg_str_required("city")? {
                "Oslo" => Ok(text_result("Sunny")),
                "Bergen" => Ok(serde_json::from_value(json!({"structuredContent": {"rain": 12}}))?),
                _ => Err("no such city".into()),
            }
        })?;
        let hub = Hub::default();
        hub.add_client("weather", Client::new(InProcess::new(fake)));
        hub.settled().await;

        let toolbox = toolbox(&hub);
        let forecast = |city| run_tool(&toolbox, "weather__forecast", json!({"city": city}));
        assert_eq!(forecast("Oslo").await?, "Sunny");
        assert_eq!(forecast("Bergen").await?, r#"{"rain":12}"#);
        assert!(forecast("Atlantis").await?.ends_with("reported an error:\nno such city"));
        let unknown = run_tool(&toolbox, "weather__tides", json!({})).await?;
        assert!(unknown.starts_with("The tool did not run: "), "{unknown}");
        Ok(())
    }
}
