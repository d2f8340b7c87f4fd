//! Reads the `mcpServers` files of Claude Desktop, Claude Code, Cursor and VS Code.
//!
//! Loading reads files and nothing else: it starts no process and opens no connection.

mod entry;
mod env_file;
mod read;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;

pub use entry::{Entry, HttpEntry, HttpTransport, StdioEntry};
use variables::Variables;

use crate::error::Result;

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
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Config {
    /// The entries by server name. To lay one file over another, `extend` this.
    pub servers: BTreeMap<String, Entry>,
}

impl Config {
    /// Reads a file, and fills in its variables from the environment.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, |_| None)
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
        let path = path.as_ref();
        let text = read::text_of(path)?;
        read::config(&path.display().to_string(), &text, Variables::new(Some(path), &mut variable))
    }

    /// Like [`load`](Self::load), for text that is already in memory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, |_| None)
    }

    /// Like [`load_with`](Self::load_with), for text that is already in memory.
    pub fn parse_with(
        text: &str,
        mut variable: impl FnMut(&str) -> Option<String>,
    ) -> Result<Self> {
        read::config("configuration", text, Variables::new(None, &mut variable))
    }
}
