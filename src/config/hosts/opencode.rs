//! opencode: `{env:NAME}`, entries that merge key by key, and patterns beside the servers that
//! switch tools on and off.

use std::time::Duration;

use indexmap::IndexMap;

use crate::config::dialect::environment::{EVERYTHING, Environment};
use crate::config::dialect::locations::Base::{Home, OnlyVariable, Parents, ParentsReversed, Xdg};
use crate::config::dialect::locations::UpTo::RepositoryOrRoot;
use crate::config::dialect::locations::both;
use crate::config::dialect::stack::Stack;
use crate::config::dialect::variables::{Form, Style, Unset};
use crate::config::dialect::{COMMON, Dialect, KEYS, Keys, MILLISECONDS, Policy, any_entry};
use crate::config::document::tree::{Checked, Field, Node};
use crate::config::entry::rules::{Patterns, ToolRules, safe};

const NAMES: &[&str] = &["opencode.json", "opencode.jsonc"];
const IN_FOLDER: &[&str] = &[".opencode/opencode.json", ".opencode/opencode.jsonc"];

pub(super) const DIALECT: Dialect = Dialect {
    files: &[
        both(Xdg, &["opencode/config.json", "opencode/opencode.json", "opencode/opencode.jsonc"]),
        both(OnlyVariable("OPENCODE_CONFIG"), &[""]),
        both(Parents(RepositoryOrRoot), NAMES),
        both(ParentsReversed(RepositoryOrRoot), IN_FOLDER),
        both(Home, IN_FOLDER),
        both(OnlyVariable("OPENCODE_CONFIG_DIR"), NAMES),
    ],
    merge: Node::merge,
    recognizes: |root| any_entry(root, "mcp", is_server),
    prepare,
    sections: &[],
    more_sections: |layer| {
        let nested = layer.root().at(&["mcp", "servers"]).filter(|servers| !is_server(servers));
        Ok(Vec::from_iter(nested.or_else(|| layer.root().get("mcp"))))
    },
    policy,
    keys: Keys { env: &["environment", "env"], ..KEYS },
    variables: Style { form: Form::NoDollar, unset: Unset::EmptyIfPrefixed, reads_files: true },
    environment: Environment { adds: &[("AGENT", "1"), ("OPENCODE", "1")], ..EVERYTHING },
    timeout_unit: Some(MILLISECONDS),
    shortest_startup: Some(Duration::ZERO),
    ..COMMON
};

fn is_server(entry: &Field<'_>) -> bool {
    entry.get("type").is_some_and(|kind| matches!(kind.text(), Ok("local" | "remote")))
}

/// An entry with `enabled` and no `type` is only a switch: opencode drops its other keys.
fn prepare(root: &mut Node) {
    let servers = root.members_mut().and_then(|root| root.get_mut("mcp")?.members_mut());
    for entry in
        servers.into_iter().flat_map(|servers| servers.values_mut()).filter_map(Node::members_mut)
    {
        if entry.contains_key("enabled") && !entry.contains_key("type") {
            entry.retain(|key, _| key == "enabled");
        }
    }
}

/// `tools` and `permission` name a tool `server_tool`, and the last pattern that matches decides.
/// A pattern that is given again keeps its first position.
fn policy<'a>(stack: &Stack<'a>) -> Checked<Policy<'a>> {
    let mut tools = IndexMap::new();
    for switches in stack.settings().filter_map(|root| root.get("tools")) {
        for (pattern, is_on) in switches.members()? {
            tools.insert(pattern, is_on.flag()?);
        }
    }
    for permission in stack.settings().filter_map(|root| root.get("permission")) {
        let actions = permission.members().unwrap_or_else(|_| vec![("*", permission)]);
        for (pattern, action) in actions {
            // An object has patterns for a tool's input, of which only `*` applies to an MCP tool.
            if let Some(action) = if action.is_map() { action.get("*") } else { Some(action) } {
                tools.insert(pattern, action.text()? != "deny");
            }
        }
    }
    let patterns = Patterns::new(tools);
    Ok(Policy {
        tools: Box::new(move |server| {
            Ok(ToolRules::of(&format!("{}_", safe(server.name)), &patterns))
        }),
        ..Policy::default()
    })
}
