//! goose: YAML, where servers are called extensions and stand among goose's own.

use std::time::Duration;

use crate::config::dialect::environment::EVERYTHING;
use crate::config::dialect::locations::Base::{AppData, Xdg};
use crate::config::dialect::locations::{Location, servers, settings};
use crate::config::dialect::stack::Stack;
use crate::config::dialect::variables::{Form, Style, Unset};
use crate::config::dialect::{BRACES, COMMON, Dialect, KEYS, Keys, Policy, SECONDS};
use crate::config::document::tree::Checked;
use crate::config::document::yaml;
use crate::config::entry::rules::{Patterns, ToolRules, safe};

const ON_WINDOWS: &[Location] = &[
    servers(AppData, &["Block/goose/config/config.yaml"]),
    settings(AppData, &["Block/goose/config/permission.yaml"]),
];
const ELSEWHERE: &[Location] =
    &[servers(Xdg, &["goose/config.yaml"]), settings(Xdg, &["goose/permission.yaml"])];

pub(super) const DIALECT: Dialect = Dialect {
    files: if cfg!(windows) { ON_WINDOWS } else { ELSEWHERE },
    endings: &["goose/config.yaml"],
    recognizes: |root| {
        root.get("extensions").is_some_and(|extensions| extensions.is_map())
            && root.get("mcpServers").is_none()
    },
    parser: yaml::parse,
    sections: &[&["extensions"]],
    policy,
    keys: Keys {
        command: &["cmd"],
        url: &["uri"],
        env: &["envs"],
        required_env: Some("env_keys"),
        oauth: &[("client_id", "clientId"), ("scopes", "scopes")],
        ..KEYS
    },
    built_in: |entry| {
        let kind = entry.get("type")?.text().ok()?;
        let is_own = matches!(kind, "builtin" | "platform" | "frontend" | "inline_python");
        is_own.then_some("only goose itself can run an extension of this `type`")
    },
    variables: Style { form: Form::OwnEnvironment, unset: Unset::Kept, ..BRACES },
    environment: EVERYTHING,
    timeout_unit: Some(SECONDS),
    shortest_startup: Some(Duration::ZERO),
    ..COMMON
};

fn policy<'a>(stack: &Stack<'a>) -> Checked<Policy<'a>> {
    let denied = Patterns::denying(stack.lists(&["user", "never_allow"])?);
    Ok(Policy {
        tools: Box::new(move |server| {
            let prefix = format!("{}__", safe(&server.name.replace(' ', "")).to_lowercase());
            Ok(ToolRules::of(&prefix, &denied))
        }),
        ..Policy::default()
    })
}
