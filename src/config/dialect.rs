//! The ways in which hosts differ. `hosts/` has the values for each, and the reader has no others.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::document::{Document, Parser};
use super::entry::Entry;
use super::field::{Checked, Field};
use super::folders::{Base, Folders};
use super::syntax;
use super::variables::{Form, Style, Unset};

pub(super) const SECONDS: Duration = Duration::from_secs(1);
pub(super) const MILLISECONDS: Duration = Duration::from_millis(1);

pub(super) struct Dialect {
    /// Where the host keeps its lists of servers.
    pub files: &'static [(Base, &'static str)],
    /// More such files, which the host's own records lead to.
    pub more_files: fn(&Folders) -> Vec<PathBuf>,
    /// The endings of paths that mark a file as this host's, wherever it lies.
    pub endings: &'static [&'static str],
    /// Whether the content marks a file as this host's, where its path says nothing.
    pub recognizes: fn(&Field<'_>) -> bool,
    pub parser: Parser,

    /// The paths of the objects that map names to servers. Later ones win.
    pub sections: &'static [&'static [&'static str]],
    /// Finds such objects where no fixed path leads to them.
    pub more_sections: for<'a> fn(&'a Source) -> Checked<Vec<Field<'a>>>,
    /// Other files whose settings apply to this one's servers. Later ones win.
    pub settings_files: &'static [(Base, &'static str)],
    /// Other files that hold servers of this one.
    pub included_files: fn(&Source) -> Vec<PathBuf>,
    /// Whether the file is a plugin's, and so says nothing about the project's folder.
    pub is_plugin: fn(&Path, &Folders) -> bool,
    /// Whether the lists beside the entries leave this server on.
    pub is_on: fn(&Source, &str) -> Checked<bool>,
    /// Applies the other settings beside the entries to one that has been read.
    pub finish: fn(&Source, &str, &mut Entry) -> Checked<()>,

    pub keys: Keys,
    /// Says why an entry is one that only the host itself can start.
    pub built_in: fn(&Field<'_>) -> Option<&'static str>,
    pub variables: Style,
    /// The variables that name folders, beside `workspaceFolder`.
    pub named_folders: fn(&Source) -> Vec<(&'static str, PathBuf)>,
    /// The unit of `timeout`. If the host has no such key, its size decides.
    pub timeout_unit: Option<Duration>,
    /// If set, `timeout` also limits the start, to no less than this.
    pub shortest_startup: Option<Duration>,
    /// A child starts in the project's folder unless it has a `cwd`.
    pub starts_in_project: bool,
    pub tilde_in_arguments: bool,
}

/// The names that a host has for the parts of an entry. The first that is present counts.
pub(super) struct Keys {
    pub command: &'static [&'static str],
    pub url: &'static [&'static str],
    pub env: &'static [&'static str],
    pub headers: &'static [&'static str],
    /// An object in the entry whose members count as the entry's own.
    pub nested: Option<&'static str>,
    /// A list of variables that the child must get from outside the file.
    pub required_env: Option<&'static str>,
    /// Whether a list under `tools` names the only tools allowed.
    pub tools_allows: bool,
    /// The keys of a login that stand in the entry itself, and ours for them.
    pub oauth: &'static [(&'static str, &'static str)],
}

pub(super) const KEYS: Keys = Keys {
    command: &["command"],
    url: &["httpUrl", "url", "serverUrl"],
    env: &["env"],
    headers: &["headers"],
    nested: None,
    required_env: None,
    tools_allows: false,
    oauth: &[],
};

pub(super) const BRACES: Style =
    Style { form: Form::Braces, unset: Unset::Invalid, reads_files: false };

/// What most hosts do.
pub(super) const COMMON: Dialect = Dialect {
    files: &[],
    more_files: |_| Vec::new(),
    endings: &[],
    recognizes: |_| false,
    parser: syntax::json::parse,
    sections: &[&["mcp", "servers"], &["mcp.servers"], &["servers"], &["mcpServers"]],
    more_sections: |_| Ok(Vec::new()),
    settings_files: &[],
    included_files: |_| Vec::new(),
    is_plugin: |_, _| false,
    is_on: |source, server| Ok(!source.lists(&["disabledMcpServers"])?.contains(&server)),
    finish: |_, _, _| Ok(()),
    keys: KEYS,
    built_in: |_| None,
    variables: BRACES,
    named_folders: |_| Vec::new(),
    timeout_unit: None,
    shortest_startup: None,
    starts_in_project: true,
    tilde_in_arguments: false,
};

/// A file that is being read, with what its host reads along with it.
pub(super) struct Source {
    /// Absolute. Text from memory has none.
    pub path: Option<PathBuf>,
    pub folders: Folders,
    pub document: Document,
    pub included: Vec<Document>,
    /// The host's other settings files. Those before `own_rank` yield to this file.
    pub settings: Vec<Document>,
    pub own_rank: usize,
}

impl Source {
    /// This file and the host's other settings files. Later ones win.
    pub fn roots(&self) -> Vec<Field<'_>> {
        let mut roots: Vec<_> = self.settings.iter().map(Document::root).collect();
        roots.insert(self.own_rank, self.document.root());
        roots
    }

    /// The value at `path` in the file that wins.
    pub fn setting(&self, path: &[&str]) -> Option<Field<'_>> {
        self.roots().iter().rev().find_map(|root| root.at(path))
    }

    /// The strings of the lists at `path` in all files.
    pub fn lists(&self, path: &[&str]) -> Checked<Vec<&str>> {
        let lists: Checked<Vec<_>> = self.roots().iter().map(|root| root.texts_at(path)).collect();
        Ok(lists?.concat())
    }
}

/// Whether `holds` is true of an entry in the object under `section`.
pub(super) fn any_entry(root: &Field<'_>, section: &str, holds: fn(&Field<'_>) -> bool) -> bool {
    let entries = root.get(section).and_then(|servers| servers.members().ok());
    entries.iter().flatten().any(|(_, entry)| holds(entry))
}
