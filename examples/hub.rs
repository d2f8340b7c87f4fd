//! Connects to every server in a host's config file. Prints the merged tool names to stdout and
//! each server's state to stderr, and succeeds if any server is ready. With no file, it lists the
//! files of this user and folder, and starts nothing.
//!
//! ```sh
//! cargo run --example hub -- mcp.json
//! ```

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use mcp_dial::BoxError;
use mcp_dial::config::Config;
use mcp_dial::hub::{Hub, State};

#[tokio::main]
async fn main() -> Result<ExitCode, BoxError> {
    let Some(file) = std::env::args_os().nth(1) else {
        for file in Config::discover() {
            writeln!(io::stdout(), "{} ({:?}): {}", file.host, file.scope, file.path.display())?;
        }
        return Ok(ExitCode::SUCCESS);
    };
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
