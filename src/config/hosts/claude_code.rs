//! Claude Code: lists for each project, settings files that switch servers and tools off, and
//! plugins.

use std::path::{Path, PathBuf};

use crate::config::dialect::{COMMON, Dialect, KEYS, Keys, MILLISECONDS, Source};
use crate::config::document::Document;
use crate::config::entry::Entry;
use crate::config::field::{Checked, Field};
use crate::config::folders::Base::{self, Project};
use crate::config::folders::Folders;
use crate::config::options::safe;
use crate::config::pattern::matches;

const STATE: (Base, &str) = (Base::Variable("CLAUDE_CONFIG_DIR", ""), ".claude.json");
const USER: Base = Base::Variable("CLAUDE_CONFIG_DIR", ".claude");
const MANIFEST: &str = ".claude-plugin/plugin.json";

const SETTINGS: &[(Base, &str)] = &[
    STATE,
    (USER, "settings.json"),
    (Project, ".claude/settings.json"),
    (Project, ".claude/settings.local.json"),
];

pub(super) const DIALECT: Dialect = Dialect {
    files: &[STATE, (Project, ".mcp.json")],
    more_files: enabled_plugins,
    endings: &[".claude.json", MANIFEST],
    // A manifest's `mcpServers` need not be an object, so `sections` reads that key.
    sections: &[&["mcp", "servers"], &["mcp.servers"], &["servers"]],
    more_sections: sections,
    settings_files: SETTINGS,
    included_files,
    is_plugin,
    is_on,
    finish,
    // Copilot CLI reads `.mcp.json` too, and this is its key.
    keys: Keys { tools_allows: true, ..KEYS },
    named_folders: |source| {
        let named = [
            ("CLAUDE_PROJECT_DIR", source.folders.project()),
            ("CLAUDE_PLUGIN_ROOT", source.path.as_deref().and_then(plugin_root).map(Into::into)),
        ];
        named.into_iter().filter_map(|(name, folder)| Some((name, folder?))).collect()
    },
    timeout_unit: Some(MILLISECONDS),
    ..COMMON
};

fn sections(source: &Source) -> Checked<Vec<Field<'_>>> {
    let root = source.document.root();
    let mut sections = Vec::new();
    for included in &source.included {
        sections.push(included.root().get("mcpServers").unwrap_or(included.root()));
    }
    match root.get("mcpServers") {
        Some(servers) if is_manifest(source) => {
            sections.extend(one_or_many(servers).into_iter().filter(Field::is_map));
        }
        Some(servers) => sections.push(servers),
        // A plugin's `.mcp.json` may have its servers at the top.
        None if root.members()?.iter().any(|(_, entry)| is_server(entry)) => {
            let is_list = source.path.as_ref().is_none_or(|path| path.ends_with(".mcp.json"));
            sections.extend(is_list.then(|| root.clone()));
        }
        None => {}
    }
    sections.extend(project(source, &root).and_then(|project| project.get("mcpServers")));
    Ok(sections)
}

fn is_server(entry: &Field<'_>) -> bool {
    ["command", "url"].iter().any(|key| entry.get(key).is_some_and(|value| !value.is_map()))
}

fn one_or_many(field: Field<'_>) -> Vec<Field<'_>> {
    field.elements().unwrap_or_else(|_| vec![field])
}

/// What `.claude.json` says of the project. Its key is the folder, or the repository around that.
fn project<'a>(source: &Source, root: &Field<'a>) -> Option<Field<'a>> {
    let (projects, folder) = (root.get("projects")?.members().ok()?, source.folders.project()?);
    let repository = folder.ancestors().find(|folder| folder.join(".git").exists());
    [Some(folder.as_path()), repository].into_iter().flatten().find_map(|folder| {
        projects.iter().rfind(|(path, _)| Path::new(path) == folder).map(|(_, it)| it.clone())
    })
}

fn is_on(source: &Source, server: &str) -> Checked<bool> {
    let is_shared = source.path.as_ref().is_some_and(|path| path.ends_with(".mcp.json"));
    let roots = source.roots();
    let projects = roots.iter().filter_map(|root| project(source, root));
    for settings in roots.iter().cloned().chain(projects) {
        let names = |list| Ok(settings.texts_at(&[list])?.contains(&server));
        if names("disabledMcpServers")? || is_shared && names("disabledMcpjsonServers")? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn finish(source: &Source, server: &str, entry: &mut Entry) -> Checked<()> {
    let (prefix, denied) =
        (format!("mcp__{}", safe(server)), source.lists(&["permissions", "deny"])?);
    if let Some(options) = entry.options_mut() {
        options.tools.deny("", denied.contains(&prefix.as_str()).then_some("*"));
        options.tools.deny(&format!("{prefix}__"), denied);
    }
    if !is_permitted(source, server, entry)? {
        *entry = Entry::Disabled;
    }
    if let (Entry::Stdio(stdio), Some(path)) = (entry, &source.path)
        && is_plugin(path, &source.folders)
        && let Some(root) = plugin_root(path).and_then(Path::to_str)
    {
        stdio.env.entry("CLAUDE_PLUGIN_ROOT".into()).or_insert_with(|| root.into());
    }
    Ok(())
}

/// Applies `deniedMcpServers` and `allowedMcpServers`, whose rules name a server, a whole command
/// or a pattern for a URL.
fn is_permitted(source: &Source, server: &str, entry: &Entry) -> Checked<bool> {
    let rules = |key| -> Checked<Option<Vec<Field<'_>>>> {
        let lists = source.roots().into_iter().filter_map(|root| root.get(key));
        let lists: Vec<_> = lists.map(|list| list.elements()).collect::<Checked<_>>()?;
        Ok((!lists.is_empty()).then(|| lists.concat()))
    };
    for rule in rules("deniedMcpServers")?.unwrap_or_default() {
        if applies(&rule, server, entry)? {
            return Ok(false);
        }
    }
    let Some(mut allowed) = rules("allowedMcpServers")? else { return Ok(true) };
    // Once a command or URL is listed, a name alone admits no server of that kind.
    let key = if matches!(entry, Entry::Stdio(_)) { "serverCommand" } else { "serverUrl" };
    if allowed.iter().any(|rule| rule.get(key).is_some()) {
        allowed.retain(|rule| rule.get(key).is_some());
    }
    allowed.iter().try_fold(false, |found, rule| Ok(found || applies(rule, server, entry)?))
}

fn applies(rule: &Field<'_>, server: &str, entry: &Entry) -> Checked<bool> {
    Ok(match (rule.get("serverName"), rule.get("serverCommand"), rule.get("serverUrl"), entry) {
        (Some(name), ..) => name.text()? == server,
        (_, Some(words), _, Entry::Stdio(stdio)) => {
            [&stdio.command].into_iter().chain(&stdio.args).eq(words.texts()?)
        }
        (_, _, Some(pattern), Entry::Http(http)) => {
            let (pattern, url) = (pattern.text()?, http.url.as_str());
            matches(pattern, url) || matches(pattern, &http.url.origin().ascii_serialization())
        }
        (None, None, None, _) => {
            return Err(rule.mistake("expected `serverName`, `serverCommand` or `serverUrl`"));
        }
        _ => false,
    })
}

fn is_manifest(source: &Source) -> bool {
    source.path.as_ref().is_some_and(|path| path.ends_with(MANIFEST))
}

fn plugin_root(file: &Path) -> Option<&Path> {
    file.ancestors().nth(if file.ends_with(MANIFEST) { 2 } else { 1 })
}

fn is_plugin(file: &Path, folders: &Folders) -> bool {
    plugin_root(file).is_some_and(|root| root.join(MANIFEST).is_file())
        || folders.path(USER, "plugins").is_some_and(|plugins| file.starts_with(plugins))
}

/// A manifest stands for the plugin's `.mcp.json`, and for the files that its `mcpServers` names.
fn included_files(source: &Source) -> Vec<PathBuf> {
    let root = source.path.as_deref().and_then(plugin_root).filter(|_| is_manifest(source));
    let Some(root) = root else { return Vec::new() };
    let named = source.document.root().get("mcpServers").map(one_or_many).unwrap_or_default();
    let mut files = Vec::from_iter(Some(root.join(".mcp.json")).filter(|file| file.is_file()));
    files.extend(named.iter().filter_map(|file| Some(root.join(file.text().ok()?))));
    files.dedup();
    files
}

/// The manifest, or else the `.mcp.json`, of each installed plugin that is switched on.
fn enabled_plugins(folders: &Folders) -> Vec<PathBuf> {
    let read = |&(base, file): &(Base, &str)| {
        Document::read(&folders.path(base, file)?, COMMON.parser).ok()
    };
    let Some(record) = read(&(USER, "plugins/installed_plugins.json")) else { return Vec::new() };
    let settings: Vec<_> = SETTINGS.iter().skip(1).filter_map(read).collect();
    let is_enabled = |plugin| {
        let switch = settings.iter().rev().find_map(|it| it.root().at(&["enabledPlugins", plugin]));
        switch.is_some_and(|switch| switch.flag().unwrap_or(false))
    };
    let is_for_this_project = |install: &Field<'_>| {
        let project = install.get("projectPath").and_then(|path| path.text().ok());
        project.is_none_or(|path| Some(PathBuf::from(path)) == folders.project())
    };
    let plugins = record.root().get("plugins").and_then(|plugins| plugins.members().ok());
    let enabled = plugins.into_iter().flatten().filter(|(plugin, _)| is_enabled(plugin));
    let files = enabled.filter_map(|(_, installs)| {
        let install = one_or_many(installs).into_iter().find(is_for_this_project)?;
        let root = Path::new(install.get("installPath")?.text().ok()?);
        [MANIFEST, ".mcp.json"].iter().map(|file| root.join(file)).find(|file| file.is_file())
    });
    files.collect()
}
