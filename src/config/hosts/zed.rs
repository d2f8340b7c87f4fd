//! Zed: no variables, and tools that the agent's profile and permissions switch off.

use crate::config::dialect::{BRACES, COMMON, Dialect, KEYS, Keys, SECONDS, Source};
use crate::config::entry::Entry;
use crate::config::field::{Checked, Field};
use crate::config::folders::Base::{self, AppData, Project, Xdg};
use crate::config::options::ToolRules;
use crate::config::variables::{Form, Style};

const FILES: &[(Base, &str)] = &[
    if cfg!(windows) { (AppData, "Zed/settings.json") } else { (Xdg, "zed/settings.json") },
    (Project, ".zed/settings.json"),
];

pub(super) const DIALECT: Dialect = Dialect {
    files: FILES,
    endings: &["zed/settings.json"],
    recognizes: |root| root.get("context_servers").is_some(),
    sections: &[&["context_servers"]],
    settings_files: FILES,
    is_on: |source, _| {
        let roots = source.roots();
        roots
            .iter()
            .try_fold(true, |on, root| Ok(on && root.flag_at(&["disable_ai"])? != Some(true)))
    },
    finish,
    // Older files have `"command": {"path": ..., "args": ..., "env": ...}`.
    keys: Keys { command: &["path", "command"], nested: Some("command"), ..KEYS },
    built_in: |entry| {
        let is_extension = entry.get("command").or(entry.get("url")).is_none();
        is_extension
            .then_some("has no `command` or `url`: only Zed can start an extension's server")
    },
    variables: Style { form: Form::Literal, ..BRACES },
    timeout_unit: Some(SECONDS),
    ..COMMON
};

fn finish(source: &Source, server: &str, entry: &mut Entry) -> Checked<()> {
    let Some(options) = entry.options_mut() else { return Ok(()) };
    if let (None, Some(timeout)) =
        (options.request_timeout, source.setting(&["context_server_timeout"]))
    {
        options.request_timeout = timeout.duration(SECONDS)?;
    }
    // The user's file comes first, since a project cannot change the agent's settings.
    let Some(agent) = source.roots().iter().find_map(|root| root.get("agent")) else {
        return Ok(());
    };
    apply_profile(&agent, server, &mut options.tools)?;
    let permissions = agent.at(&["tool_permissions", "tools"]);
    for (tool, permission) in permissions.map_or(Ok(Vec::new()), |it| it.members())? {
        if permission.get("default").map(|it| it.text()).transpose()? == Some("deny") {
            options.tools.deny(&format!("mcp:{server}:"), [tool]);
        }
    }
    Ok(())
}

fn apply_profile(agent: &Field<'_>, server: &str, tools: &mut ToolRules) -> Checked<()> {
    let name = agent.get("default_profile").map_or(Ok("write"), |it| it.text())?;
    let Some(profile) = agent.at(&["profiles", name]) else { return Ok(()) };
    // Of Zed's own profiles, only `write` starts with every server's tools on.
    let all = profile.flag_at(&["enable_all_context_servers"])?.unwrap_or(name == "write");
    let mut rules = vec![("*", all)];
    if let Some(switches) = profile.at(&["context_servers", server, "tools"]) {
        for (tool, is_on) in switches.members()? {
            rules.push((tool, is_on.flag()?));
        }
    }
    tools.add("", rules);
    Ok(())
}
