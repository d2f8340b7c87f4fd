//! opencode: `{env:NAME}`, and patterns beside the servers that switch tools on and off.

use std::time::Duration;

use crate::config::dialect::{COMMON, Dialect, KEYS, Keys, MILLISECONDS, Source, any_entry};
use crate::config::entry::Entry;
use crate::config::field::{Checked, Field};
use crate::config::folders::Base::{self, Project, Xdg};
use crate::config::options::safe;
use crate::config::variables::{Form, Style, Unset};

const FILES: &[(Base, &str)] = &[
    (Xdg, "opencode/opencode.json"),
    (Xdg, "opencode/opencode.jsonc"),
    (Project, "opencode.json"),
    (Project, "opencode.jsonc"),
];

pub(super) const DIALECT: Dialect = Dialect {
    files: FILES,
    recognizes: |root| any_entry(root, "mcp", is_server),
    sections: &[],
    more_sections: |source| {
        let root = source.document.root();
        let nested = root.at(&["mcp", "servers"]).filter(|servers| !is_server(servers));
        Ok(Vec::from_iter(nested.or_else(|| root.get("mcp"))))
    },
    settings_files: FILES,
    is_on: |source, server| {
        source.setting(&["mcp", server, "enabled"]).map_or(Ok(true), |enabled| enabled.flag())
    },
    finish,
    keys: Keys { env: &["environment", "env"], ..KEYS },
    variables: Style { form: Form::NoDollar, unset: Unset::EmptyIfPrefixed, reads_files: true },
    timeout_unit: Some(MILLISECONDS),
    shortest_startup: Some(Duration::ZERO),
    ..COMMON
};

fn is_server(entry: &Field<'_>) -> bool {
    entry.get("type").is_some_and(|kind| matches!(kind.text(), Ok("local" | "remote")))
}

/// A project's file may switch more tools off, but not switch on what the user's file has off.
fn finish(source: &Source, server: &str, entry: &mut Entry) -> Checked<()> {
    let Some(options) = entry.options_mut() else { return Ok(()) };
    let (mut roots, prefix) = (source.roots(), format!("{}_", safe(server)));
    options.tools.add(&prefix, tool_rules(&roots)?);
    roots.truncate(source.own_rank + 1);
    options.tools.add(&prefix, tool_rules(&roots)?);
    Ok(())
}

/// `tools` and `permission` name a tool `server_tool`, and the last pattern that matches decides.
fn tool_rules<'a>(roots: &[Field<'a>]) -> Checked<Vec<(&'a str, bool)>> {
    let mut rules = Vec::new();
    for tools in roots.iter().filter_map(|root| root.get("tools")) {
        for (pattern, is_on) in tools.members()? {
            rules.push((pattern, is_on.flag()?));
        }
    }
    for permission in roots.iter().filter_map(|root| root.get("permission")) {
        let actions = permission.members().unwrap_or_else(|_| vec![("*", permission)]);
        for (pattern, action) in actions {
            // An object has patterns for a tool's input, of which only `*` applies to an MCP tool.
            if let Some(action) = if action.is_map() { action.get("*") } else { Some(action) } {
                rules.push((pattern, action.text()? != "deny"));
            }
        }
    }
    Ok(rules)
}
