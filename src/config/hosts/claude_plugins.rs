//! Claude Code's plugins: which are on, what they are called, and where their servers are.

use std::path::{Path, PathBuf};

use crate::config::dialect::{COMMON, Extensions};
use crate::config::document;
use crate::config::field::Field;
use crate::config::folders::{Base, Folders};
use crate::config::stack::Stack;
use crate::config::tree::Node;

pub(super) const USER: Base = Base::Variable("CLAUDE_CONFIG_DIR", ".claude");
pub(super) const MANIFEST: &str = ".claude-plugin/plugin.json";

pub(super) const PLUGINS: Extensions = Extensions { enabled, name, included, merge: None };

pub(super) fn root_of(file: &Path) -> Option<&Path> {
    file.ancestors().nth(if file.ends_with(MANIFEST) { 2 } else { 1 })
}

pub(super) fn one_or_many(field: Field<'_>) -> Vec<Field<'_>> {
    field.elements().unwrap_or_else(|_| vec![field])
}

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
fn enabled(stack: &Stack<'_>) -> Vec<PathBuf> {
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
fn name(file: &Path, folders: &Folders) -> Option<String> {
    let root = root_of(file)?;
    let manifest = root.join(MANIFEST);
    let by_manifest = || {
        let tree = document::read(&manifest, COMMON.parser).ok()?;
        Some(Field::new(&tree).get("name")?.text().ok()?.to_owned())
    };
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
    by_manifest().or_else(by_record).or_else(by_folder)
}

/// A manifest stands for the plugin's `.mcp.json`, and for the files that its `mcpServers` names.
fn included(file: &Path, manifest: &Field<'_>) -> Vec<PathBuf> {
    let Some(root) = root_of(file).filter(|_| file.ends_with(MANIFEST)) else { return Vec::new() };
    let named = manifest.get("mcpServers").map(one_or_many).unwrap_or_default();
    let mut files = Vec::from_iter(Some(root.join(".mcp.json")).filter(|file| file.is_file()));
    files.extend(named.iter().filter_map(|file| Some(root.join(file.text().ok()?))));
    files.dedup();
    files
}
