#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/reference/hosts.md")]

mod dialect;
mod document;
mod entry;
mod hosts;
mod loader;
pub(crate) mod pattern;
mod resolve;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

pub use self::dialect::locations::Scope;
pub use self::dialect::variables::Input;
pub use self::entry::{Entry, EntryOptions, HttpEntry, HttpTransport, StdioEntry};
pub use self::hosts::Host;
pub use self::loader::{ConfigFile, Loader};
use crate::error::{Error, Result};
use crate::protocol::JsonObject;

/// The servers that a configuration file lists, or that a host's files [resolve](Loader::resolve) to.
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
///
/// # Mistakes
///
/// A file is UTF-8, and at most 16 MiB. A BOM and CRLF are fine, and so are comments and trailing
/// commas in JSON. `null` counts as absent, and of two equal keys in JSON or YAML the last counts.
///
/// Loading fails if the file cannot be read or parsed. It also fails if the file has keys but no
/// list of servers, unless it holds a host's general settings. The error names a Markdown fence, a
/// no-break space or curly quotes that a paste has left behind.
///
/// One of the host's other files that cannot be parsed fails the load too if it holds settings,
/// since it may switch tools off. If it only lists servers, its error is in `Config::skipped`.
///
/// A mistake in one entry makes it an `Entry::Invalid`, which a hub reports as a failed server:
///
/// ```text
/// mcp.json:7: server "github": `env.TOKEN`: ${GITHUB_TOKEN} is not set
/// ```
///
/// Neither errors nor `Debug` show arguments, the path of a URL, or the values of headers, `env`,
/// `oauth` and other keys.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Config {
    /// The entries by server name. To lay one file over another, `extend` this.
    pub servers: BTreeMap<String, Entry>,
    /// The host whose rules the file was read by, if its path or content names one.
    pub host: Option<Host>,
    /// The other keys at the top of the file, as they were written. `Debug` leaves them out.
    pub extra: JsonObject,
    /// By server name, the last of a host's files that has a part in the entry.
    pub origins: BTreeMap<String, ConfigFile>,
    /// By server name, the `${input:...}` values that the entry uses.
    pub inputs: BTreeMap<String, Vec<Input>>,
    /// The project's files that are not [trusted](Loader::trust), and so could only restrict.
    pub untrusted: Vec<PathBuf>,
    /// Why the servers or variables of some of the host's files could not be read. The other files
    /// count without them, as they do in the host.
    pub skipped: Vec<Error>,
}

impl Config {
    /// Reads a file, and fills in its variables from the environment. If it is a host's, the
    /// restrictions in that host's other files hold too.
    ///
    /// Naming a file counts as trusting it, the files that its entries name, and the host's other
    /// files in the same project folder. If the file lies at the host's own path and the host
    /// merges entries, they also take the values of earlier files. JSON whose host is known only
    /// from its keys is read alone.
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
        mut variable: impl FnMut(&str) -> Option<String>,
    ) -> Result<Self> {
        Loader::new().read(Some(path.as_ref()), &document::text_of(path.as_ref())?, &mut variable)
    }

    /// Reads JSON that is already in memory, as [`load`](Self::load) reads a file.
    pub fn parse(text: &str) -> Result<Self> {
        Loader::new().parse(text)
    }

    /// Reads JSON that is already in memory, as [`load_with`](Self::load_with) reads a file.
    pub fn parse_with(
        text: &str,
        mut variable: impl FnMut(&str) -> Option<String>,
    ) -> Result<Self> {
        Loader::new().read(None, text, &mut variable)
    }

    /// Lists the hosts' files that exist for this user and the current folder, the user's first.
    /// It starts nothing. [`Loader::discover`] looks in other folders.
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
            .field("untrusted", &self.untrusted)
            .field("skipped", &self.skipped)
            .finish_non_exhaustive()
    }
}
