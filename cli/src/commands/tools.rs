//! `tools`.

use mcp_dial::hub::State;
use mcp_dial::model::{Definitions, Search};
use mcp_dial::protocol::Tool;
use serde::Serialize;

use super::session::{Session, expect_end};
use crate::cli::Tools;
use crate::configured::Server;
use crate::console::Console;
use crate::dialer::Dialer;
use crate::failure::{Failure, Result};
use crate::text::Text;
use crate::{signature, target};

#[derive(Serialize)]
struct Listing<'a> {
    tools: &'a [Tool],
}

pub async fn of_one_server(wanted: &Tools, session: &Session<'_>) -> Result<()> {
    let Some((name, rest)) = wanted.words.plain.split_first() else {
        return list(wanted, session.tools().await?, session.console).await;
    };
    expect_end(rest)?;
    let tools = session.tools().await?;
    let tool = find(name, &tools, session)?;
    if wanted.format.is_some() || session.console.json {
        return list(wanted, vec![tool.clone()], session.console).await;
    }
    session.console.print(&signature::in_full(tool)).await
}

/// Fails only if no server could be listed.
pub async fn of_all_servers(wanted: &Tools, servers: &[Server], dialer: &Dialer) -> Result<()> {
    dialer.expect_many_servers()?;
    let config = target::trusted_config(servers, &dialer.console);
    if config.servers.is_empty() {
        return Err(Failure::usage("no server is trusted").hint("see `mcp-dial trust --help`"));
    }
    let hub = dialer.hub(config).await?;
    let (states, mut last_error) = (hub.states(), None);
    for (name, state) in &states {
        if let State::Failed(error) | State::NeedsLogin(error) = state {
            dialer.console.warn(format!("left out `{name}`: {error}"));
            last_error = Some(error.clone());
        }
    }
    match last_error.filter(|_| !states.values().any(State::is_ready)) {
        Some(error) => Err(Failure::from(error).hint("`mcp-dial servers` shows each one's state")),
        None => list(wanted, hub.tools().to_vec(), &dialer.console).await,
    }
}

pub fn find<'a>(name: &str, tools: &'a [Tool], session: &Session<'_>) -> Result<&'a Tool> {
    if !session.allows(name) {
        return Err(Failure::usage(format!("the config file does not allow the tool `{name}`")));
    }
    tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
        Failure::unknown("tool", name, tools.iter().map(|it| &*it.name), session.listed_by("tools"))
    })
}

async fn list(wanted: &Tools, mut tools: Vec<Tool>, console: &Console) -> Result<()> {
    if let Some(query) = &wanted.search {
        let count = tools.len();
        tools = Search::new(tools).find(query, count).into_iter().cloned().collect();
    }
    if tools.is_empty() {
        console.note(if wanted.search.is_some() { "No tool matches." } else { "No tools." });
    }
    tools.truncate(wanted.limit.unwrap_or(usize::MAX));
    if let Some(provider) = wanted.format {
        let definitions = Definitions::new(provider, &tools);
        return console.print_json(&Vec::from_iter(definitions.iter().map(|it| it.json()))).await;
    }
    let as_text = || {
        let mut text = Text::default();
        for tool in &tools {
            let parameters = signature::parameter_list(&signature::schema_of(tool));
            signature::add_item(&mut text, &tool.name, &parameters, tool.description.as_deref());
        }
        text
    };
    console.show(&Listing { tools: &tools }, as_text).await
}
