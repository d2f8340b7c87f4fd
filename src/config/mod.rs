//! Reads the lists of servers that MCP hosts keep, each as its own [`Host`] would.
//!
//! Loading reads files and nothing else: it starts no process and opens no connection.

mod command_line;
mod dialect;
mod document;
mod entry;
mod env_file;
mod field;
mod folders;
mod host;
mod hosts;
mod locate;
mod options;
pub(crate) mod pattern;
mod read;
mod server;
mod syntax;
mod tree;
mod variables;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

pub use entry::{Entry, HttpEntry, HttpTransport, StdioEntry};
use folders::{Folders, absolute};
pub use host::{Host, Scope};
pub use options::EntryOptions;
use read::{Contents, Input};
use variables::Hook;

use crate::error::Result;
use crate::protocol::JsonObject;

/// The servers that a configuration file lists.
///
/// Loading fails only if the file as a whole cannot be read. A mistake in one server's entry
/// makes that an [`Entry::Invalid`] and leaves the others usable.
///
/// ```
/// use mcp_dial::config::{Config, Entry};
///
/// let config = Config::parse(r#"{
///     "mcpServers": {
///         "notes": { "command": "notes-server", "args": ["--dir", "${NOTES_DIR:-.}"] },
///         "broken": { "args": [] }, // neither `command` nor `url`
///     }
/// }"#)?;
/// assert!(matches!(config.servers["notes"], Entry::Stdio(_)));
/// assert!(matches!(config.servers["broken"], Entry::Invalid(_)));
/// # Ok::<(), mcp_dial::Error>(())
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Config {
    /// The entries by server name. To lay one file over another, `extend` this.
    pub servers: BTreeMap<String, Entry>,
    /// The host whose rules the file was read by, if its path or content names one.
    pub host: Option<Host>,
    /// The other keys at the top of the file, as they were written. `Debug` leaves them out.
    pub extra: JsonObject,
}

impl Config {
    /// Reads a file, and fills in its variables from the environment.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Loader::new().load(path)
    }

    /// Reads a file, and asks `variable` for the value of each `${...}` before the environment.
    ///
    /// It is asked once for each name, such as `input:api-key`, `workspaceFolder` or `HOME` (for
    /// both `${HOME}` and `${env:HOME}`), and never on behalf of a disabled server.
    ///
    /// ```no_run
    /// # fn ask_user(_: &str) -> String { String::new() }
    /// let config = mcp_dial::config::Config::load_with(".vscode/mcp.json", |name| {
    ///     name.strip_prefix("input:").map(ask_user)
    /// })?;
    /// # Ok::<(), mcp_dial::Error>(())
    /// ```
    pub fn load_with(
        path: impl AsRef<Path>,
        variable: impl FnMut(&str) -> Option<String>,
    ) -> Result<Self> {
        Loader::new().load_with(path, variable)
    }

    /// Like [`load`](Self::load), for JSON that is already in memory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, |_| None)
    }

    /// Like [`load_with`](Self::load_with), for JSON that is already in memory.
    pub fn parse_with(text: &str, variable: impl FnMut(&str) -> Option<String>) -> Result<Self> {
        Loader::new().parse_with(text, variable)
    }

    /// The hosts' files that exist for this user and the current folder, the user's first. It
    /// starts nothing. [`Loader::discover`] looks in other folders.
    ///
    /// ```no_run
    /// # use mcp_dial::config::{Config, Scope};
    /// let mut config = Config::default();
    /// for file in Config::discover().iter().filter(|file| file.scope == Scope::User) {
    ///     config.servers.extend(file.load()?.servers);
    /// }
    /// # Ok::<(), mcp_dial::Error>(())
    /// ```
    pub fn discover() -> Vec<ConfigFile> {
        Loader::new().discover()
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("servers", &self.servers)
            .field("host", &self.host)
            .finish_non_exhaustive()
    }
}

/// Reads files for a host, a project or a home directory that you name.
///
/// ```
/// use mcp_dial::config::{Host, Loader};
///
/// let text = "[mcp_servers.notes]\ncommand = 'notes-server'\ndisabled_tools = ['delete']";
/// let config = Loader::new().host(Host::Codex).parse_with(text, |_| None)?;
/// assert!(config.servers["notes"].options().is_some_and(|it| !it.allows_tool("delete")));
/// # Ok::<(), mcp_dial::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Loader {
    host: Option<Host>,
    folders: Folders,
}

impl Loader {
    /// A loader that does what the methods of [`Config`] do.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads by this host's rules, whatever a file's path and content say, and discovers only its
    /// files.
    pub fn host(mut self, host: Host) -> Self {
        self.host = Some(host);
        self
    }

    /// Sets the project's folder. The default is the project that a file lies in, and otherwise
    /// the current folder.
    pub fn project(mut self, folder: impl AsRef<Path>) -> Self {
        self.folders.project = Some(absolute(folder.as_ref()));
        self
    }

    /// Sets the user's home directory. Variables that move a host's files, such as
    /// `XDG_CONFIG_HOME`, then do not count.
    pub fn home(mut self, folder: impl AsRef<Path>) -> Self {
        self.folders.home = Some(absolute(folder.as_ref()));
        self
    }

    /// Like [`Config::load`].
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Config> {
        self.load_with(path, |_| None)
    }

    /// Like [`Config::load_with`].
    pub fn load_with(
        &self,
        path: impl AsRef<Path>,
        mut variable: impl FnMut(&str) -> Option<String>,
    ) -> Result<Config> {
        self.read(Input::File(path.as_ref()), &mut variable)
    }

    /// Like [`Config::parse_with`], in the syntax of the [`host`](Self::host).
    pub fn parse_with(
        &self,
        text: &str,
        mut variable: impl FnMut(&str) -> Option<String>,
    ) -> Result<Config> {
        self.read(Input::Text(text), &mut variable)
    }

    /// Like [`Config::discover`].
    pub fn discover(&self) -> Vec<ConfigFile> {
        let found = locate::existing(&self.folders).into_iter();
        found
            .filter(|(_, host, _)| self.host.is_none_or(|wanted| wanted == *host))
            .map(|(path, host, scope)| ConfigFile {
                path,
                host,
                scope,
                loader: self.clone().host(host),
            })
            .collect()
    }

    fn read(&self, input: Input<'_>, hook: Hook<'_>) -> Result<Config> {
        let Contents { host, servers, extra } = read::read(input, self.host, &self.folders, hook)?;
        Ok(Config { servers, host, extra })
    }
}

/// A file that [`Config::discover`] found. It may hold other settings and no server.
#[derive(Debug, Clone)]
pub struct ConfigFile {
    /// Where it is.
    pub path: PathBuf,
    /// The host that keeps it.
    pub host: Host,
    /// Whether it is the user's or the folder's.
    pub scope: Scope,
    loader: Loader,
}

impl ConfigFile {
    /// Like [`Config::load`], for the folders in which the file was discovered.
    pub fn load(&self) -> Result<Config> {
        self.loader.load(&self.path)
    }

    /// Like [`Config::load_with`], for the folders in which the file was discovered.
    pub fn load_with(&self, variable: impl FnMut(&str) -> Option<String>) -> Result<Config> {
        self.loader.load_with(&self.path, variable)
    }
}
