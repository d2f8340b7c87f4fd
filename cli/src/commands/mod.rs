//! The commands.

mod actions;
mod call;
mod completion;
mod doctor;
mod login;
mod protocol;
mod serve;
mod servers;
mod session;
mod shell;
mod tools;

use clap::CommandFactory;
use mcp_dial::hub::State;

use crate::cli::{Action, Cli, Command, Words};
use crate::configured::Server;
use crate::dialer::Dialer;
use crate::failure::{Failure, Result};
use crate::inputs;
use crate::logins::Prompt;
use crate::target::{self, Named, Target};
use crate::text::{PLAIN, Text};
use crate::warnings;
use session::{Session, expect_end};

pub async fn run(command: Command, dialer: &Dialer) -> Result<()> {
    if !matches!(command, Command::Doctor(_)) {
        let console = dialer.console.clone();
        warnings::listen(console.verbose, move |warning| console.warn(warning));
    }
    match command {
        Command::Action(action) => act(action, dialer).await,
        Command::Shell(words) => shell::run(&only_target(words, dialer).await?, dialer).await,
        Command::Serve(serve) => serve::run(serve, dialer).await,
        Command::Doctor(words) => doctor::run(&only_target(words, dialer).await?, dialer).await,
        Command::Servers => servers::list(dialer).await,
        Command::Trust { files, revoke } => servers::trust(files, revoke, &dialer.console).await,
        Command::Login { words, no_browser } => {
            let prompt = if no_browser { Prompt::Headless } else { Prompt::Browser };
            dialer.limited(login::log_in(&only_target(words, dialer).await?, prompt, dialer)).await
        }
        Command::Logout(words) => {
            dialer.limited(login::log_out(&only_target(words, dialer).await?, dialer)).await
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mcp-dial", &mut script);
            dialer.console.print(&Text::of(PLAIN, String::from_utf8_lossy(&script))).await
        }
    }
}

async fn only_target(mut words: Words, dialer: &Dialer) -> Result<Target> {
    let target = Target::take(&mut words, &dialer.options, &dialer.console).await?;
    expect_end(&words.plain)?;
    Ok(target)
}

async fn act(mut action: Action, dialer: &Dialer) -> Result<()> {
    let takes_uris = matches!(action, Action::Read(_) | Action::Watch(_));
    let mut servers =
        match Target::find(action.words(), takes_uris, &dialer.options, &dialer.console).await? {
            Named::One(target) => {
                return actions::run(action, &Session::new(&target, dialer)?).await;
            }
            Named::None(servers) => servers,
        };
    let first = action.words().plain.first().cloned();
    match (&action, &first) {
        (Action::Tools(tools), None) if !servers.is_empty() => {
            inputs::ask(&mut servers, &dialer.options, &dialer.console).await?;
            tools::of_all_servers(tools, &servers, dialer).await
        }
        (Action::Tools(_) | Action::Call(_), Some(name)) if name.contains("__") => {
            let (session, tool) = route(name, servers, dialer).await?;
            action.words().plain[0] = tool;
            actions::run(action, &session).await
        }
        _ => Err(target::not_found(first.as_ref(), &servers)),
    }
}

/// The server behind a name such as `server__tool`, and its own name for the tool.
async fn route<'a>(
    name: &str,
    mut servers: Vec<Server>,
    dialer: &'a Dialer,
) -> Result<(Session<'a>, String)> {
    let prefix = name.split("__").next().unwrap_or_default();
    // The hub may have rewritten the server's name, and then only it can tell.
    if let Some(index) = servers.iter().position(|server| server.name == prefix) {
        servers =
            vec![target::choose(&mut servers, index, &dialer.options, &dialer.console).await?];
    }
    dialer.expect_many_servers()?;
    let config = target::trusted_config(&servers, &dialer.console);
    let hub = dialer.hub(config).await?;
    let target = |name: &str| {
        let server = servers.iter().find(|server| server.name == name);
        let server = server.ok_or_else(|| target::not_found(Some(&name.into()), &servers))?;
        Ok::<_, Failure>(Target::configured(server, &dialer.options))
    };
    if let Some(route) = hub.route(name) {
        let (target, client) = (target(route.server())?, hub.client(route.server())?);
        return Ok((Session::of(target, client, dialer), route.name().to_owned()));
    }
    if let Some(State::Failed(error) | State::NeedsLogin(error)) = hub.states().remove(prefix) {
        return Err(target(prefix)?.advise(error.into()));
    }
    let tools = hub.tools();
    Err(Failure::unknown(
        "tool",
        name,
        tools.iter().map(|it| &*it.name),
        "`mcp-dial tools` lists them",
    ))
}
