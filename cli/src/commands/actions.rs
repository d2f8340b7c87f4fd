//! Runs a command on a connection, for the command line and the shell alike.

use super::session::Session;
use super::{call, protocol, tools};
use crate::cli::Action;
use crate::failure::{Kind, Result};

/// The action's words no longer hold the server.
pub async fn run(action: Action, session: &Session<'_>) -> Result<()> {
    let mut is_watching = false;
    let work = async {
        match &action {
            Action::Tools(it) => tools::of_one_server(it, session).await,
            Action::Call(it) => call::run(it, session).await,
            Action::Resources(it) => protocol::resources(&it.plain, session).await,
            Action::Read(it) => protocol::read(it, session).await,
            Action::Prompts(it) => protocol::prompts(&it.plain, session).await,
            Action::Prompt(it) => protocol::prompt(it, session).await,
            Action::Info(it) => protocol::info(&it.plain, session).await,
            Action::Request(it) => protocol::request(&it.plain, session).await,
            Action::Watch(it) => {
                let changes = protocol::subscribe(&it.plain, session).await?;
                is_watching = true;
                protocol::watch(changes, session).await
            }
        }
    };
    match session.dialer.limited(work).await {
        Err(end) if is_watching && end.kind == Kind::Timeout && end.source.is_none() => Ok(()),
        outcome => outcome.map_err(|failure| session.target.advise(failure)),
    }
}
