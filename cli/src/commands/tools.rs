//! `tools` and `call`.

use std::collections::BTreeMap;

use mcp_dial::hub::State;
use mcp_dial::model::{Definitions, Search};
use mcp_dial::protocol::{CallToolResult, JsonObject, Tool};
use serde_json::Value;

use super::arguments::Arguments;
use super::content::Blocks;
use super::session::Session;
use crate::args::{Saving, Tools, expect_end};
use crate::connect::Dialer;
use crate::connect::config::{self, Server};
use crate::connect::target::{self, Target};
use crate::console::text::Text;
use crate::console::{Console, input};
use crate::failure::{Failure, Kind, Result};
use crate::schema::{Schema, describe, parameter_list, schema_of};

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
    session.console.print(&describe(tool)).await
}

/// Fails only if no server could be listed.
pub async fn of_all_servers(wanted: &Tools, servers: &[Server], dialer: &Dialer) -> Result<()> {
    dialer.expect_many_servers()?;
    let config = config::trusted_config(servers, &dialer.console);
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

fn find<'a>(name: &str, tools: &'a [Tool], session: &Session<'_>) -> Result<&'a Tool> {
    if !session.allows(name) {
        return Err(Failure::usage(format!("the config file does not allow the tool `{name}`")));
    }
    tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
        Failure::unknown(
            "tool",
            name,
            tools.iter().map(|tool| &*tool.name),
            session.listed_by("tools"),
        )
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
        return console
            .print_json(&Vec::from_iter(definitions.iter().map(|tool| tool.json())))
            .await;
    }
    let as_text = || {
        let mut text = Text::default();
        for tool in &tools {
            let parameters = parameter_list(&schema_of(tool));
            text.item(&tool.name, &parameters, tool.description.as_deref());
        }
        text
    };
    console.show(&BTreeMap::from([("tools", &tools)]), as_text).await
}

pub async fn call(Saving { words, save }: &Saving, session: &Session<'_>) -> Result<()> {
    let Some((name, words)) = words.plain.split_first() else {
        return Err(Failure::usage("name a tool").hint(session.listed_by("tools")));
    };
    let arguments = Arguments::read(words).await?;
    let schema = input_schema(name, session).await?;
    let typing = Schema::new(&schema);
    let takes_any = !typing.parameters().is_empty() || typing.other_members().is_some();
    // Reading stdin would eat the input of a loop, and ignoring it would drop piped arguments.
    if words.is_empty() && takes_any && !session.is_shell && input::is_redirected() {
        return Err(Failure::usage(format!(
            "no arguments were given for {name}{}",
            parameter_list(&schema)
        ))
        .hint("add - to read them from stdin, or {} to send none"));
    }
    let arguments = arguments.typed(typing, session.console)?;
    let mut result = session.work(session.client.call_tool(name, &arguments)).await?;

    let (mut text, mut blocks) = (Text::default(), Blocks::new(save.as_deref()));
    for block in &result.content {
        text.line(blocks.text_of(block, name)?);
    }
    blocks.list_saved(&mut result.extra);
    if let Some(data) = result.structured_content.as_ref().filter(|_| result.text().is_empty()) {
        text.line(format!("{data:#}"));
    }
    if session.console.json || !result.is_error() {
        session.console.show(&result, || text).await?;
    }
    if result.is_error() { Err(tool_failure(name, &result, &schema, &arguments)) } else { Ok(()) }
}

/// A server that will not list its tools may still run them, with arguments of no known type.
async fn input_schema(name: &str, session: &Session<'_>) -> Result<Value> {
    session.client.initialize().await?;
    match session.tools().await {
        Err(failure) if failure.kind == Kind::Protocol && session.allows(name) => {
            session.console.warn(format!("key=value is sent as text: {}", failure.message));
            Ok(mcp_dial::json!({"additionalProperties": true}))
        }
        tools => Ok(schema_of(find(name, &tools?, session)?)),
    }
}

fn tool_failure(name: &str, result: &CallToolResult, schema: &Value, sent: &JsonObject) -> Failure {
    let reason = match (result.text(), &result.structured_content) {
        (text, _) if !text.is_empty() => text.into_owned(),
        (_, Some(data)) => data.to_string(),
        _ => "it gave no reason".into(),
    };
    let failure = Failure::new(Kind::Tool, format!("{name} failed: {reason}"));
    let parameters = Schema::new(schema).parameters();
    match parameters.iter().find(|known| known.is_required && !sent.contains_key(known.name)) {
        Some(missing) => {
            failure.hint(format!("add {}=..., for {name}{}", missing.name, parameter_list(schema)))
        }
        None => failure,
    }
}

/// The server behind a name such as `server__tool`, and its own name for the tool.
pub async fn route<'a>(
    name: &str,
    mut servers: Vec<Server>,
    dialer: &'a Dialer,
) -> Result<(Session<'a>, String)> {
    let prefix = name.split("__").next().unwrap_or_default();
    // The hub may have rewritten the server's name, and then only it can tell.
    if let Some(index) = servers.iter().position(|server| server.name == prefix) {
        servers =
            vec![config::choose(&mut servers, index, &dialer.options, &dialer.console).await?];
    }
    dialer.expect_many_servers()?;
    let config = config::trusted_config(&servers, &dialer.console);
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
    let (tools, advice) = (hub.tools(), "`mcp-dial tools` lists them");
    Err(Failure::unknown("tool", name, tools.iter().map(|tool| &*tool.name), advice))
}
