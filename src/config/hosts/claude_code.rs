//! Claude Code: lists for each project, settings that switch servers and tools off, and plugins.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::config::dialect::environment::{EVERYTHING, Environment};
use crate::config::dialect::locations::Base::{Parents, Project, Repository};
use crate::config::dialect::locations::{Base, Folders, UpTo, both, servers, settings};
use crate::config::dialect::stack::{Layer, Stack};
use crate::config::dialect::{
    COMMON, Dialect, Extensions, KEYS, Keys, MILLISECONDS, Policy, Server, folder_variable,
};
use crate::config::document;
use crate::config::document::tree::{Checked, Field, Node};
use crate::config::entry::Entry;
use crate::config::entry::rules::{Patterns, ToolRules, safe};

const USER: Base = Base::Variable("CLAUDE_CONFIG_DIR", ".claude");
const MANIFEST: &str = ".claude-plugin/plugin.json";

const PLUGINS: Extensions = Extensions {
    enabled: enabled_plugins,
    name: plugin_name,
    included: included_files,
    merge: None,
};

pub(super) const DIALECT: Dialect = Dialect {
    files: &[
        both(Base::Variable("CLAUDE_CONFIG_DIR", ""), &[".claude.json"]),
        servers(Parents(UpTo::Root), &[".mcp.json"]),
        settings(USER, &["settings.json"]),
        settings(Project, &[".claude/settings.json", ".claude/settings.local.json"]),
        settings(Repository, &[".claude/settings.local.json"]),
    ],
    extensions: Some(PLUGINS),
    endings: &[".claude.json", MANIFEST],
    // A manifest's `mcpServers` need not be an object, so `sections` reads that key.
    sections: &[&["mcp", "servers"], &["mcp.servers"], &["servers"]],
    more_sections: sections,
    top_section: |layer, folders| project(&layer.root(), folders)?.get("mcpServers"),
    policy,
    finish,
    // Copilot CLI reads `.mcp.json` too, and this is its key.
    keys: Keys { tools_allows: true, ..KEYS },
    own_variables: |layer, folders| {
        let project = folder_variable("CLAUDE_PROJECT_DIR", folders.project());
        project.into_iter().chain(plugin_root(layer)).collect()
    },
    environment: Environment {
        adds: &[("CLAUDECODE", "1")],
        settings_key: Some("env"),
        loaded_wins: true,
        ..EVERYTHING
    },
    timeout_unit: Some(MILLISECONDS),
    ..COMMON
};

fn plugin_root(layer: &Layer) -> Option<(String, String)> {
    folder_variable("CLAUDE_PLUGIN_ROOT", root_of(layer.path.as_ref()?))
}

fn sections(layer: &Layer) -> Checked<Vec<Field<'_>>> {
    let (root, included) = (layer.root(), layer.included.iter().map(Field::new));
    let mut sections = Vec::from_iter(included.map(|file| file.get("mcpServers").unwrap_or(file)));
    match root.get("mcpServers") {
        Some(servers) if layer.ends_with(MANIFEST) => {
            sections.extend(one_or_many(servers).into_iter().filter(Field::is_map));
        }
        Some(servers) => sections.push(servers),
        // A plugin's `.mcp.json` may have its servers at the top.
        None if root.members()?.iter().any(|(_, entry)| is_server(entry)) => {
            sections.extend((layer.path.is_none() || layer.ends_with(".mcp.json")).then_some(root));
        }
        None => {}
    }
    Ok(sections)
}

fn is_server(entry: &Field<'_>) -> bool {
    ["command", "url"].iter().any(|key| entry.get(key).is_some_and(|value| !value.is_map()))
}

/// What `.claude.json` says of the project. Its key is the folder, or the repository around that.
fn project<'a>(root: &Field<'a>, folders: &Folders) -> Option<Field<'a>> {
    let projects = root.get("projects")?.members().ok()?;
    [folders.project(), folders.repository()].into_iter().flatten().find_map(|folder| {
        projects
            .iter()
            .rfind(|(path, _)| Path::new(path) == folder)
            .map(|(_, settings)| settings.clone())
    })
}

/// Settings know a plugin's server as `plugin:PLUGIN:SERVER`.
fn full_name(server: &Server<'_>) -> String {
    match server.extension().and_then(|layer| layer.extension.as_ref()) {
        Some(plugin) => format!("plugin:{plugin}:{}", server.name),
        None => server.name.to_owned(),
    }
}

fn policy<'a>(stack: &Stack<'a>) -> Checked<Policy<'a>> {
    let (mut off, mut off_if_shared) = (HashSet::new(), HashSet::new());
    for root in stack.layers.iter().map(|&layer| layer.root()) {
        for settings in project(&root, stack.folders).into_iter().chain([root]) {
            off.extend(settings.texts_at(&["disabledMcpServers"])?);
            off_if_shared.extend(settings.texts_at(&["disabledMcpjsonServers"])?);
        }
    }
    let denied = ServerList::read(stack, "deniedMcpServers")?;
    let allowed = ServerList::read(stack, "allowedMcpServers")?;
    let tools = stack.lists(&["permissions", "deny"])?;
    let (whole, tools) = (HashSet::<&str>::from_iter(tools.clone()), Patterns::denying(tools));
    Ok(Policy {
        is_on: Box::new(move |server| {
            let name = full_name(server);
            let is_shared = server.layers.last().is_some_and(|layer| layer.ends_with(".mcp.json"));
            Ok(!(off.contains(&*name) || is_shared && off_if_shared.contains(&*name)))
        }),
        admits: Box::new(move |server, entry| {
            let name = full_name(server);
            let is_denied = |list: &ServerList<'_>| {
                list.names.contains(&*name) || list.has(entry) == Some(true)
            };
            // Once a command or URL is listed, a name alone admits no server of that kind.
            let is_allowed =
                |list: &ServerList<'_>| list.has(entry).unwrap_or(list.names.contains(&*name));
            !denied.as_ref().is_some_and(is_denied) && allowed.as_ref().is_none_or(is_allowed)
        }),
        tools: Box::new(move |server| {
            let prefix = format!("mcp__{}", safe(&full_name(server)));
            let mut rules = ToolRules::of(&format!("{prefix}__"), &tools);
            rules.deny(whole.contains(&*prefix).then_some("*"));
            Ok(rules)
        }),
    })
}

fn finish(stack: &Stack<'_>, server: &Server<'_>, entry: &mut Entry) -> Checked<()> {
    if let Entry::Stdio(stdio) = entry {
        stdio
            .inherited
            .added
            .extend(folder_variable("CLAUDE_PROJECT_DIR", stack.folders.project()));
        if let Some((name, root)) = server.extension().and_then(plugin_root) {
            stdio.env.entry(name).or_insert(root);
        }
    }
    Ok(())
}

/// `deniedMcpServers` or `allowedMcpServers`, whose rules name a server, a whole command or a
/// pattern for a URL.
struct ServerList<'a> {
    names: HashSet<&'a str>,
    commands: HashSet<Vec<&'a str>>,
    urls: Option<Patterns>,
}

impl<'a> ServerList<'a> {
    fn read(stack: &Stack<'a>, key: &str) -> Checked<Option<Self>> {
        let lists = stack.settings().filter_map(|root| root.get(key));
        let lists: Vec<_> = lists.map(|list| list.elements()).collect::<Checked<_>>()?;
        let (mut names, mut commands, mut urls) = (HashSet::new(), HashSet::new(), Vec::new());
        for rule in lists.iter().flatten() {
            match (rule.get("serverName"), rule.get("serverCommand"), rule.get("serverUrl")) {
                (Some(name), ..) => names.extend([name.text()?]),
                (_, Some(words), _) => commands.extend([words.texts()?]),
                (_, _, Some(pattern)) => urls.push(pattern.text()?),
                _ => {
                    return Err(
                        rule.mistake("expected `serverName`, `serverCommand` or `serverUrl`")
                    );
                }
            }
        }
        let urls = (!urls.is_empty()).then(|| Patterns::denying(urls));
        Ok((!lists.is_empty()).then_some(Self { names, commands, urls }))
    }

    /// Whether the entry's command or URL is listed. `None` if the list has none of that kind.
    fn has(&self, entry: &Entry) -> Option<bool> {
        match entry {
            Entry::Stdio(stdio) if !self.commands.is_empty() => {
                let words = [&stdio.command].into_iter().chain(&stdio.args);
                Some(self.commands.contains(&Vec::from_iter(words.map(String::as_str))))
            }
            Entry::Http(http) => self.urls.as_ref().map(|urls| {
                urls.has_match(http.url.as_str())
                    || urls.has_match(&http.url.origin().ascii_serialization())
            }),
            _ => None,
        }
    }
}

fn root_of(file: &Path) -> Option<&Path> {
    file.ancestors().nth(if file.ends_with(MANIFEST) { 2 } else { 1 })
}

fn one_or_many(field: Field<'_>) -> Vec<Field<'_>> {
    field.elements().unwrap_or_else(|_| vec![field])
}

/// The file in which Claude Code records the plugins that it has installed.
fn record(folders: &Folders) -> Option<Node> {
    document::read(&folders.path(USER, "plugins/installed_plugins.json")?, COMMON.parser).ok()
}

/// Each installation in the record, with the id of its plugin, which is `name@marketplace`.
fn installations(record: Option<&Node>) -> impl Iterator<Item = (&str, Vec<Field<'_>>)> {
    let plugins = record.and_then(|record| Field::new(record).get("plugins")?.members().ok());
    plugins.into_iter().flatten().map(|(id, installs)| (id, one_or_many(installs)))
}

fn path_at<'a>(install: &Field<'a>, key: &str) -> Option<&'a Path> {
    install.get(key)?.text().ok().map(Path::new)
}

/// The manifest, or else the `.mcp.json`, of each installed plugin that is switched on.
fn enabled_plugins(stack: &Stack<'_>) -> Vec<PathBuf> {
    let record = record(stack.folders);
    let is_enabled = |id| {
        stack.setting(&["enabledPlugins", id]).is_some_and(|switch| switch.flag().unwrap_or(false))
    };
    let here = [stack.folders.project(), stack.folders.repository()];
    let is_for_here = |install: &&Field<'_>| {
        path_at(install, "projectPath")
            .is_none_or(|path| here.iter().flatten().any(|folder| folder == path))
    };
    let enabled = installations(record.as_ref()).filter(|(id, _)| is_enabled(id));
    let files = enabled.filter_map(|(_, installs)| {
        let root = path_at(installs.iter().find(is_for_here)?, "installPath")?;
        [MANIFEST, ".mcp.json"].iter().map(|file| root.join(file)).find(|file| file.is_file())
    });
    files.collect()
}

/// The manifest names a plugin. One that has none is named by the record, or by its folder.
fn plugin_name(file: &Path, folders: &Folders) -> Option<String> {
    let root = root_of(file)?;
    let manifest = root.join(MANIFEST);
    let by_record = || {
        let (record, is_here) =
            (record(folders), |install: &Field<'_>| path_at(install, "installPath") == Some(root));
        let (id, _) = installations(record.as_ref()).find(|(_, all)| all.iter().any(is_here))?;
        Some(id.split('@').next()?.to_owned())
    };
    let by_folder = || {
        let is_plugin = manifest.is_file() || file.starts_with(folders.path(USER, "plugins")?);
        Some(root.file_name().filter(|_| is_plugin)?.to_string_lossy().into_owned())
    };
    document::text_in(&manifest, "name").or_else(by_record).or_else(by_folder)
}

/// A manifest stands for the plugin's `.mcp.json`, and for the files that its `mcpServers` names.
fn included_files(file: &Path, manifest: &Field<'_>) -> Vec<PathBuf> {
    let Some(root) = root_of(file).filter(|_| file.ends_with(MANIFEST)) else { return Vec::new() };
    let named = manifest.get("mcpServers").map(one_or_many).unwrap_or_default();
    let mut files = Vec::from_iter(Some(root.join(".mcp.json")).filter(|file| file.is_file()));
    files.extend(named.iter().filter_map(|file| Some(root.join(file.text().ok()?))));
    files.dedup();
    files
}
