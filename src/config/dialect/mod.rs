//! The ways in which hosts differ. `hosts/` has the values for each host, and `resolve/` applies
//! them.

pub mod environment;
pub mod locations;
pub mod stack;
pub mod variables;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::environment::{Environment, SHORT_LIST};
use self::locations::{Folders, Location};
use self::stack::{Layer, Stack};
use self::variables::{Form, Style, Unset};
use super::document::tree::{Checked, Field, Node};
use super::document::{Parser, json};
use super::entry::Entry;
use super::entry::rules::ToolRules;

pub const SECONDS: Duration = Duration::from_secs(1);
pub const MILLISECONDS: Duration = Duration::from_millis(1);

pub struct Dialect {
    /// Where the host keeps its servers and the settings that apply to them. Later ones win.
    pub files: &'static [Location],
    /// Only the last of those files that exists counts.
    pub last_file_only: bool,
    pub extensions: Option<Extensions>,
    /// Merges a later file's entry into an earlier one with the same name.
    pub merge: fn(&mut Node, &Node),
    /// The endings of paths that mark a file as this host's, wherever it lies.
    pub endings: &'static [&'static str],
    /// Whether the content marks a file as this host's, where its path says nothing.
    pub recognizes: fn(&Field<'_>) -> bool,
    pub parser: Parser,
    /// Rewrites a parsed file into the shape that the reader expects.
    pub prepare: fn(&mut Node),

    /// The paths of the objects that map names to servers. Later ones win.
    pub sections: &'static [&'static [&'static str]],
    /// Finds such objects where no fixed path leads to them.
    pub more_sections: for<'a> fn(&'a Layer) -> Checked<Vec<Field<'a>>>,
    /// Finds such an object whose entries win over those of all files.
    pub top_section: for<'a> fn(&'a Layer, &Folders) -> Option<Field<'a>>,
    /// Reads the settings that restrict servers. It runs for the trusted files and again for all,
    /// and a server has to pass both.
    pub policy: for<'a> fn(&Stack<'a>) -> Checked<Policy<'a>>,
    /// Applies the other settings of the trusted files to an entry that has been read.
    pub finish: fn(&Stack<'_>, &Server<'_>, &mut Entry) -> Checked<()>,

    pub keys: Keys,
    /// Says why an entry is one that only the host itself can start.
    pub built_in: fn(&Field<'_>) -> Option<&'static str>,
    pub variables: Style,
    /// The variables that the host has for one file's entries, beside `workspaceFolder`.
    pub own_variables: fn(&Layer, &Folders) -> Vec<(String, String)>,
    pub environment: Environment,
    /// The unit of `timeout`. If the host has no such key, its size decides.
    pub timeout_unit: Option<Duration>,
    /// If set, `timeout` also limits the start, to no less than this.
    pub shortest_startup: Option<Duration>,
    /// A child starts in the project's folder unless it has a `cwd`.
    pub starts_in_project: bool,
    pub tilde_in_arguments: bool,
}

/// A host's plugins or extensions, whose files yield to all others.
pub struct Extensions {
    /// The file of each one that is installed and switched on.
    pub enabled: fn(&Stack<'_>) -> Vec<PathBuf>,
    /// The name of the one that a file belongs to.
    pub name: fn(&Path, &Folders) -> Option<String>,
    /// The other files that hold servers of this one.
    pub included: fn(&Path, &Field<'_>) -> Vec<PathBuf>,
    /// Merges the user's entry into an extension's with the same name, whose restrictions still
    /// hold. Without it they are two servers.
    pub merge: Option<fn(&mut Node, &Node)>,
}

/// A server as a host's settings know it.
pub struct Server<'a> {
    pub name: &'a str,
    /// The trusted files that list it. Later ones win.
    pub layers: Vec<&'a Layer>,
}

impl Server<'_> {
    pub fn extension(&self) -> Option<&Layer> {
        self.layers.iter().copied().rfind(|layer| layer.extension.is_some())
    }
}

/// What a host's settings forbid. They are read once, so that a server costs only look-ups.
pub struct Policy<'a> {
    /// Whether the server is on. It is checked before the entry is read, so that the user is not
    /// asked for a disabled server's inputs.
    pub is_on: ForServer<'a, bool>,
    /// Whether the server's command or URL is allowed.
    pub admits: Admits<'a>,
    pub tools: ForServer<'a, ToolRules>,
}

type ForServer<'a, T> = Box<dyn Fn(&Server<'_>) -> Checked<T> + 'a>;
type Admits<'a> = Box<dyn Fn(&Server<'_>, &Entry) -> bool + 'a>;

impl Default for Policy<'_> {
    fn default() -> Self {
        Self {
            is_on: Box::new(|_| Ok(true)),
            admits: Box::new(|_, _| true),
            tools: Box::new(|_| Ok(ToolRules::default())),
        }
    }
}

/// The names that a host has for the parts of an entry. The first that is present counts.
pub struct Keys {
    pub command: &'static [&'static str],
    pub url: &'static [&'static str],
    pub env: &'static [&'static str],
    pub headers: &'static [&'static str],
    /// An object in the entry whose members count as the entry's own.
    pub nested: Option<&'static str>,
    /// A list of variables that the child must get from outside the file.
    pub required_env: Option<&'static str>,
    /// A token to send as `Authorization: Bearer`.
    pub bearer_token: Option<&'static str>,
    /// Whether a list under `tools` names the only tools allowed.
    pub tools_allows: bool,
    /// The keys of a login that stand in the entry itself, and ours for them.
    pub oauth: &'static [(&'static str, &'static str)],
}

pub const KEYS: Keys = Keys {
    command: &["command"],
    url: &["httpUrl", "url", "serverUrl"],
    env: &["env"],
    headers: &["headers"],
    nested: None,
    required_env: None,
    bearer_token: None,
    tools_allows: false,
    oauth: &[],
};

pub const BRACES: Style = Style { form: Form::Braces, unset: Unset::Invalid, reads_files: false };

/// What most hosts do.
pub const COMMON: Dialect = Dialect {
    files: &[],
    last_file_only: false,
    extensions: None,
    merge: Node::clone_from,
    endings: &[],
    recognizes: |_| false,
    parser: json::parse,
    prepare: |_| {},
    sections: &[&["mcp", "servers"], &["mcp.servers"], &["servers"], &["mcpServers"]],
    more_sections: |_| Ok(Vec::new()),
    top_section: |_, _| None,
    policy: disabled_servers,
    finish: |_, _, _| Ok(()),
    keys: KEYS,
    built_in: |_| None,
    variables: BRACES,
    own_variables: |_, _| Vec::new(),
    environment: SHORT_LIST,
    timeout_unit: None,
    shortest_startup: None,
    starts_in_project: true,
    tilde_in_arguments: false,
};

fn disabled_servers<'a>(stack: &Stack<'a>) -> Checked<Policy<'a>> {
    let off: HashSet<_> = stack.lists(&["disabledMcpServers"])?.into_iter().collect();
    Ok(Policy {
        is_on: Box::new(move |server| Ok(!off.contains(server.name))),
        ..Policy::default()
    })
}

/// Whether `holds` is true of an entry in the object under `section`.
pub fn any_entry(root: &Field<'_>, section: &str, holds: fn(&Field<'_>) -> bool) -> bool {
    let entries = root.get(section).and_then(|servers| servers.members().ok());
    entries.iter().flatten().any(|(_, entry)| holds(entry))
}

/// A variable that names a folder, if the folder is known.
pub fn folder_variable(name: &str, folder: Option<impl AsRef<Path>>) -> Option<(String, String)> {
    Some((name.to_owned(), folder?.as_ref().to_str()?.to_owned()))
}
