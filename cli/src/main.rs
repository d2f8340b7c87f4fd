//! `mcp-dial`: lists, calls, checks and bridges MCP servers. docs/cli.md is its manual.

mod args;
mod commands;
mod connect;
mod console;
mod failure;
mod home;
mod schema;
mod serve;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
use tokio::runtime;

use args::{Cli, Command};
use connect::Dialer;
use console::Console;
use console::input::Signals;
use failure::{Failure, Kind, Result};

/// A read of stdin cannot be cancelled, so the wait for the runtime's threads is limited.
const THREAD_GRACE: Duration = Duration::from_millis(100);

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help)
            if !help.use_stderr() || help.kind() == DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            help.exit()
        }
        Err(mistake) => return Console::plain(asks_for_json()).report(&mistake.into()),
    };
    let console = Console::new(&cli.options, matches!(cli.command, Command::Serve(_)));
    let mut builder = match cli.command {
        Command::Serve(_) => runtime::Builder::new_multi_thread(),
        _ => runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build().map_err(|cause| Failure::io("cannot start", cause));
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(run(cli, console.clone()));
        // This kills any child that is still there.
        runtime.shutdown_timeout(THREAD_GRACE);
        outcome
    });
    outcome.map_or_else(|failure| console.report(&failure), |()| ExitCode::SUCCESS)
}

/// Runs the command until it ends or a signal comes, and then closes what it has opened.
async fn run(Cli { command, options }: Cli, console: Console) -> Result<()> {
    // The shell takes Ctrl-C to mean only the line that it is running.
    let mut signals = Signals::listen(!matches!(command, Command::Shell(_)))?;
    let dialer = Dialer::new(options, console)?;
    let outcome = tokio::select! {
        outcome = commands::run(command, &dialer) => outcome,
        signal = signals.next() => Err(Failure::new(Kind::Signal(signal), "interrupted")),
    };
    tokio::select! {
        closed = dialer.close() => outcome.and(closed),
        _ = signals.next() => outcome,
    }
}

/// Whether a command line that clap could not parse has `--json`.
fn asks_for_json() -> bool {
    std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}
