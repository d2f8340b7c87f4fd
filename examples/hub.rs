//! Connects to every server in an `mcpServers` file. Prints the merged tool names to stdout and
//! each server's state to stderr, and succeeds if any server is ready.
//!
//! ```sh
//! cargo run --features hub --example hub -- mcp.json
//! ```

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use mcp_dial::BoxError;
use mcp_dial::config::Config;
use mcp_dial::hub::{Hub, State};

#[tokio::main]
async fn main() -> Result<ExitCode, BoxError> {
    let file = std::env::args_os().nth(1).ok_or("usage: hub FILE")?;
    let config = Config::load(file)?;
    if config.servers.is_empty() {
        return Err("the file lists no server".into());
    }
    let hub = Hub::builder().startup_timeout(Duration::from_secs(15)).connect(config).await;
    let (states, tools) = (hub.states(), hub.tools());
    hub.close().await;

    for (server, state) in &states {
        eprintln!("{server}: {state}");
    }
    for tool in tools.iter() {
        writeln!(io::stdout(), "{}", tool.name)?;
    }
    Ok(if states.values().any(State::is_ready) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
