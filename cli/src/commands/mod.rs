//! Runs the command that the command line names.

mod arguments;
mod content;
mod doctor;
mod lint;
mod manage;
mod protocol;
mod session;
mod shell;
mod tools;

use clap::CommandFactory;

use crate::args::{Action, Cli, Command};
use crate::connect::logins::Prompt;
use crate::connect::target::{self, Named, Target};
use crate::connect::{Dialer, config};
use crate::console::text::{PLAIN, Text};
use crate::failure::Result;
use crate::serve;
use session::Session;

pub async fn run(command: Command, dialer: &Dialer) -> Result<()> {
    if !matches!(command, Command::Doctor(_)) {
        let console = dialer.console.clone();
        dialer.console.take_events(console.verbose, move |warning| console.warn(warning));
    }
    let only_target =
        async |mut words| Target::only(&mut words, &dialer.options, &dialer.console).await;
    match command {
        Command::Action(action) => act(action, dialer).await,
        Command::Shell(words) => shell::run(&only_target(words).await?, dialer).await,
        Command::Serve(serve) => serve::run(*serve, dialer).await,
        Command::Doctor(words) => doctor::run(&only_target(words).await?, dialer).await,
        Command::Servers => manage::servers(dialer).await,
        Command::Trust { files, revoke } => manage::trust(files, revoke, &dialer.console).await,
        Command::Login { words, no_browser } => {
            let prompt = if no_browser { Prompt::Headless } else { Prompt::Browser };
            dialer.limited(manage::log_in(&only_target(words).await?, prompt, dialer)).await
        }
        Command::Logout(words) => {
            dialer.limited(manage::log_out(&only_target(words).await?, dialer)).await
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mcp-dial", &mut script);
            dialer.console.print(&Text::of(PLAIN, String::from_utf8_lossy(&script))).await
        }
    }
}

async fn act(mut action: Action, dialer: &Dialer) -> Result<()> {
    let takes_uris = matches!(action, Action::Read(_) | Action::Watch(_));
    let mut servers =
        match Target::find(action.words(), takes_uris, &dialer.options, &dialer.console).await? {
            Named::One(target) => return Session::new(&target, dialer)?.run(action).await,
            Named::None(servers) => servers,
        };
    let first = action.words().plain.first().cloned();
    match (&action, &first) {
        (Action::Tools(tools), None) if !servers.is_empty() => {
            config::ask_for_inputs(&mut servers, &dialer.options, &dialer.console).await?;
            tools::of_all_servers(tools, &servers, dialer).await
        }
        (Action::Tools(_) | Action::Call(_), Some(name)) if name.contains("__") => {
            let (session, tool) = tools::route(name, servers, dialer).await?;
            action.words().plain[0] = tool;
            session.run(action).await
        }
        _ => Err(target::not_found(first.as_ref(), &servers)),
    }
}
