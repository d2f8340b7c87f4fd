//! goose: YAML, where servers are called extensions and stand among goose's own.

use std::time::Duration;

use crate::config::dialect::{BRACES, COMMON, Dialect, KEYS, Keys, SECONDS, Source};
use crate::config::entry::Entry;
use crate::config::field::Checked;
use crate::config::folders::Base::{self, AppData, Xdg};
use crate::config::options::safe;
use crate::config::syntax;
use crate::config::variables::{Form, Style, Unset};

const FILES: [(Base, &str); 2] = if cfg!(windows) {
    [(AppData, "Block/goose/config/config.yaml"), (AppData, "Block/goose/config/permission.yaml")]
} else {
    [(Xdg, "goose/config.yaml"), (Xdg, "goose/permission.yaml")]
};

pub(super) const DIALECT: Dialect = Dialect {
    files: &[FILES[0]],
    endings: &["*.yaml", "*.yml"],
    parser: syntax::yaml::parse,
    sections: &[&["extensions"]],
    settings_files: &[FILES[1]],
    finish,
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
    timeout_unit: Some(SECONDS),
    shortest_startup: Some(Duration::ZERO),
    ..COMMON
};

fn finish(source: &Source, server: &str, entry: &mut Entry) -> Checked<()> {
    if let Some(options) = entry.options_mut() {
        let prefix = format!("{}__", safe(&server.replace(' ', "")).to_lowercase());
        options.tools.deny(&prefix, source.lists(&["user", "never_allow"])?);
    }
    Ok(())
}
