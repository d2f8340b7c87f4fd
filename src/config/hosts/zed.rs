//! Zed: no variables, and tools that the agent's profile and permissions switch off.

use crate::config::dialect::environment::EVERYTHING;
use crate::config::dialect::locations::Base::{AppData, Project, Xdg};
use crate::config::dialect::locations::both;
use crate::config::dialect::stack::Stack;
use crate::config::dialect::variables::{Form, Style};
use crate::config::dialect::{BRACES, COMMON, Dialect, KEYS, Keys, Policy, SECONDS, Server};
use crate::config::document::tree::{Checked, Field};
use crate::config::entry::Entry;
use crate::config::entry::rules::{Patterns, ToolRules};

pub(super) const DIALECT: Dialect = Dialect {
    files: &[
        if cfg!(windows) {
            both(AppData, &["Zed/settings.json"])
        } else {
            both(Xdg, &["zed/settings.json"])
        },
        both(Project, &[".zed/settings.json"]),
    ],
    endings: &["zed/settings.json"],
    recognizes: |root| root.get("context_servers").is_some(),
    sections: &[&["context_servers"]],
    policy,
    finish,
    // Older files have `"command": {"path": ..., "args": ..., "env": ...}`.
    keys: Keys { command: &["path", "command"], nested: Some("command"), ..KEYS },
    built_in: |entry| {
        let is_extension = entry.get("command").or(entry.get("url")).is_none();
        is_extension
            .then_some("has no `command` or `url`: only Zed can start an extension's server")
    },
    variables: Style { form: Form::Literal, ..BRACES },
    environment: EVERYTHING,
    timeout_unit: Some(SECONDS),
    ..COMMON
};

fn finish(stack: &Stack<'_>, _: &Server<'_>, entry: &mut Entry) -> Checked<()> {
    if let Some(options) = entry.options_mut().filter(|options| options.request_timeout.is_none())
        && let Some(timeout) = stack.setting(&["context_server_timeout"])
    {
        options.request_timeout = timeout.duration(SECONDS)?;
    }
    Ok(())
}

fn policy<'a>(stack: &Stack<'a>) -> Checked<Policy<'a>> {
    let mut is_on = true;
    for root in stack.settings() {
        is_on &= root.flag_at(&["disable_ai"])? != Some(true);
    }
    // The user's file comes first, since a project cannot change the agent's settings.
    let agent = stack.settings().find_map(|root| root.get("agent"));
    let permissions = agent.as_ref().and_then(|agent| agent.at(&["tool_permissions", "tools"]));
    let mut denied = Vec::new();
    for (tool, permission) in permissions.map_or(Ok(Vec::new()), |tools| tools.members())? {
        if permission.get("default").map(|action| action.text()).transpose()? == Some("deny") {
            denied.push(tool);
        }
    }
    let denied = Patterns::denying(denied);
    Ok(Policy {
        is_on: Box::new(move |_| Ok(is_on)),
        tools: Box::new(move |&Server { name, .. }| {
            let mut rules = ToolRules::of(&format!("mcp:{name}:"), &denied);
            agent.as_ref().map_or(Ok(()), |agent| apply_profile(agent, name, &mut rules))?;
            Ok(rules)
        }),
        ..Policy::default()
    })
}

fn apply_profile(agent: &Field<'_>, server: &str, tools: &mut ToolRules) -> Checked<()> {
    let name = agent.get("default_profile").map_or(Ok("write"), |profile| profile.text())?;
    let Some(profile) = agent.at(&["profiles", name]) else { return Ok(()) };
    // Of Zed's own profiles, only `write` starts with every server's tools on.
    let all = profile.flag_at(&["enable_all_context_servers"])?.unwrap_or(name == "write");
    let mut rules = vec![("*", all)];
    if let Some(switches) = profile.at(&["context_servers", server, "tools"]) {
        for (tool, is_on) in switches.members()? {
            rules.push((tool, is_on.flag()?));
        }
    }
    tools.add("", &Patterns::new(rules));
    Ok(())
}
