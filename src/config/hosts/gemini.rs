//! Gemini CLI: lists of allowed and excluded servers and tools, env files, and extensions.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::dialect::environment::{Environment, SHORT_LIST};
use crate::config::dialect::locations::Base::{Parents, Project};
use crate::config::dialect::locations::{self, Base, Folders, UpTo, both, settings};
use crate::config::dialect::stack::{Layer, Stack};
use crate::config::dialect::variables::{Form, Style, Unset};
use crate::config::dialect::{
    BRACES, COMMON, Dialect, Extensions, MILLISECONDS, Policy, Server, any_entry, folder_variable,
};
use crate::config::document::env_file::{self, Syntax};
use crate::config::document::tree::{Checked, Field, Node};
use crate::config::document::{self, text_in, text_of};
use crate::config::entry::Entry;
use crate::config::entry::inherited::Inherits;
use crate::config::entry::rules::{Patterns, ToolRules, safe};
use crate::config::pattern::matches;

const HOME: Base = Base::Variable("GEMINI_CLI_HOME", "");
const ENABLEMENT: &str = ".gemini/mcp-server-enablement.json";
const ENV_FILES: &[&str] = &[".env", ".gemini/.env"];
const MANIFEST: &str = "gemini-extension.json";

/// Today's key, and the one from before settings were nested.
const ALLOWED: [&[&str]; 2] = [&["mcp", "allowed"], &["allowMCPServers"]];
const EXCLUDED: [&[&str]; 2] = [&["mcp", "excluded"], &["excludeMCPServers"]];
const EXCLUDED_TOOLS: [&[&str]; 2] = [&["tools", "exclude"], &["excludeTools"]];

pub(super) const DIALECT: Dialect = Dialect {
    files: &[
        settings(HOME, &[ENABLEMENT]),
        both(HOME, &[".gemini/settings.json"]),
        both(Project, &[".gemini/settings.json"]),
    ],
    extensions: Some(Extensions {
        enabled: enabled_extensions,
        name: |file, _| file.ends_with(MANIFEST).then(|| extension_name(file)),
        included: |_, _| Vec::new(),
        merge: Some(override_extension),
    }),
    endings: &[MANIFEST],
    recognizes,
    policy,
    finish,
    variables: Style { form: Form::Shell, unset: Unset::EmptyInEnvAndHeaders, ..BRACES },
    own_variables: |layer, folders| {
        let workspace = folder_variable("workspacePath", folders.project());
        let extension =
            folder_variable("extensionPath", layer.extension.as_ref().and(layer.folder()));
        extension_settings(layer, folders).into_iter().chain(workspace).chain(extension).collect()
    },
    environment: Environment {
        inherits: Inherits::Redacted,
        adds: &[("GEMINI_CLI", "1")],
        files: &[settings(HOME, ENV_FILES), settings(Parents(UpTo::Root), ENV_FILES)],
        last_file_only: true,
        takes: |file, name| {
            file.ends_with(".gemini/.env") || !matches!(name, "DEBUG" | "DEBUG_MODE")
        },
        syntax: Syntax::Dotenv,
        ..SHORT_LIST
    },
    timeout_unit: Some(MILLISECONDS),
    shortest_startup: Some(Duration::ZERO),
    ..COMMON
};

fn recognizes(root: &Field<'_>) -> bool {
    let has_own_key = |entry: &Field<'_>| {
        ["httpUrl", "includeTools", "excludeTools", "trust"]
            .iter()
            .any(|key| entry.get(key).is_some())
    };
    ALLOWED.iter().chain(&EXCLUDED).any(|path| root.at(path).is_some_and(|list| list.is_list()))
        || any_entry(root, "mcpServers", has_own_key)
}

fn policy<'a>(stack: &Stack<'a>) -> Checked<Policy<'a>> {
    let (mut excluded, mut allowed, mut tools) = (HashSet::new(), Vec::new(), Vec::new());
    let mut is_on = true;
    for root in stack.settings() {
        is_on &= root.flag_at(&["admin", "mcp", "enabled"])? != Some(false);
        for (allowing, excluding) in ALLOWED.iter().zip(EXCLUDED) {
            allowed.push(HashSet::<&str>::from_iter(root.texts_at(allowing)?));
            excluded.extend(root.texts_at(excluding)?);
        }
    }
    for path in EXCLUDED_TOOLS {
        tools.extend(stack.lists(path)?);
    }
    let tools = Patterns::denying(tools);
    let enablement =
        stack.layers.iter().find(|layer| layer.ends_with(ENABLEMENT)).map(|&layer| layer.root());
    Ok(Policy {
        is_on: Box::new(move |&Server { name, .. }| {
            // The enablement file has its names in lower case.
            let id = name.trim().to_lowercase();
            let switch = enablement.as_ref().and_then(|switches| switches.at(&[&id, "enabled"]));
            Ok(switch.map_or(Ok(true), |switch| switch.flag())?
                && is_on
                && !excluded.contains(name)
                && allowed.iter().all(|list| list.is_empty() || list.contains(name)))
        }),
        // An excluded tool is named by itself, or with its server in either of two forms.
        tools: Box::new(move |&Server { name, .. }| {
            let mut rules = ToolRules::of("", &tools);
            rules.add(&format!("{name}__"), &tools);
            rules.add(&format!("mcp_{}_", safe(name)), &tools);
            Ok(rules)
        }),
        ..Policy::default()
    })
}

/// An extension's settings reach its children even if they look like secrets.
fn finish(stack: &Stack<'_>, server: &Server<'_>, entry: &mut Entry) -> Checked<()> {
    if let (Entry::Stdio(stdio), Some(extension)) = (entry, server.extension()) {
        stdio.inherited.added.extend(extension_settings(extension, stack.folders));
    }
    Ok(())
}

/// The values of the settings that an extension declares, from the `.env` in its installed folder.
fn extension_settings(layer: &Layer, folders: &Folders) -> Vec<(String, String)> {
    let read = || {
        let declared = layer.root().get("settings")?.elements().ok()?;
        let file = format!(".gemini/extensions/{}/.env", layer.extension.as_ref()?);
        let text = text_of(&folders.path(HOME, &file)?).ok()?;
        let mut values = env_file::parse(&text, Syntax::Dotenv).ok()?;
        let names = declared.iter().filter_map(|setting| setting.get("envVar")?.text().ok());
        Some(names.filter_map(|name| values.remove_entry(name)).collect())
    };
    read().unwrap_or_default()
}

/// The user's keys replace the extension's, except that `env` merges.
fn override_extension(entry: &mut Node, users: &Node) {
    let (Some(members), Some(others)) = (entry.members_mut(), users.members()) else {
        return entry.clone_from(users);
    };
    for (key, value) in others {
        match members.get_mut(key).filter(|_| key == "env") {
            Some(env) => env.merge(value),
            None => drop(members.insert(key.clone(), value.clone())),
        }
    }
}

fn extension_name(manifest: &Path) -> String {
    text_in(manifest, "name").unwrap_or_default()
}

/// Of two extensions' servers with one name the first counts, so the list is reversed.
fn enabled_extensions(stack: &Stack<'_>) -> Vec<PathBuf> {
    let (Some(folder), Some(project)) =
        (stack.folders.path(HOME, ".gemini/extensions"), stack.folders.project())
    else {
        return Vec::new();
    };
    let record = folder.join("extension-enablement.json");
    let switches = document::read(&record, COMMON.parser).ok();
    let project = format!("/{}/", project.to_string_lossy().replace('\\', "/").trim_matches('/'));
    // Each rule is a pattern for the project's path, and one that starts with `!` switches off.
    let is_enabled = |manifest: &PathBuf| {
        let name = extension_name(manifest);
        let rules = switches
            .as_ref()
            .and_then(|switches| Field::new(switches).texts_at(&[&name, "overrides"]).ok());
        let rule = rules
            .into_iter()
            .flatten()
            .rfind(|rule| matches(rule.trim_start_matches('!'), &project));
        rule.is_none_or(|rule| !rule.starts_with('!'))
    };
    let links = locations::files(&folder, "*/.gemini-extension-install.json").into_iter();
    let links = links.filter(|record| text_in(record, "type").is_some_and(|kind| kind == "link"));
    let linked =
        links.filter_map(|record| Some(Path::new(&text_in(&record, "source")?).join(MANIFEST)));
    let installed = locations::files(&folder, &format!("*/{MANIFEST}")).into_iter();
    installed.chain(linked).filter(is_enabled).rev().collect()
}
