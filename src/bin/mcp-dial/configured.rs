//! The servers that config files name.

use std::path::{Path, PathBuf};

use mcp_dial::Config;
use mcp_dial::config::{ConfigFile, Entry, Scope};

use crate::console::Console;
use crate::failure::Result;
use crate::trust::{Snapshot, Trusted};

pub struct Server {
    pub name: String,
    pub entry: Entry,
    pub file: PathBuf,
    /// Set if the file is this folder's, and the user has not trusted it as it is now.
    pub untrusted: Option<Snapshot>,
}

/// The servers of the file that was named, or else of the files that are found.
///
/// Of two with one name, the first counts: those of trusted files in this folder come first, then
/// the user's own, and last the untrusted, which thus cannot take over a name.
pub fn servers(named: Option<&Path>, console: &Console) -> Result<Vec<Server>> {
    if let Some(file) = named {
        return Ok(servers_of(Config::load(file)?, file, None));
    }
    let (projects, users): (Vec<_>, Vec<_>) =
        Config::discover().into_iter().partition(|file| file.scope != Scope::User);
    let mut servers = Vec::new();
    if !projects.is_empty() {
        let trusted = Trusted::load()?;
        for file in projects {
            let loaded = load_project(&file, &trusted);
            servers.extend(loaded.inspect_err(|it| console.warn(&it.message)).unwrap_or_default());
        }
    }
    for file in users {
        match file.load() {
            Ok(config) => servers.extend(servers_of(config, &file.path, None)),
            Err(error) => console.warn(error),
        }
    }
    servers.sort_by_key(|server| server.untrusted.is_some());
    Ok(servers)
}

fn load_project(file: &ConfigFile, trusted: &Trusted) -> Result<Vec<Server>> {
    let config = file.load()?;
    let untrusted = Some(Snapshot::take(&file.path)?).filter(|now| !trusted.has(now));
    Ok(servers_of(config, &file.path, untrusted))
}

fn servers_of(config: Config, file: &Path, untrusted: Option<Snapshot>) -> Vec<Server> {
    let server =
        |(name, entry)| Server { name, entry, file: file.to_owned(), untrusted: untrusted.clone() };
    config.servers.into_iter().map(server).collect()
}

/// What an entry runs or reaches, without the parts that tend to hold secrets.
pub fn describe(entry: &Entry) -> String {
    match entry {
        Entry::Stdio(entry) => entry.command.clone(),
        Entry::Http(entry) => entry.url.origin().ascii_serialization(),
        _ => String::new(),
    }
}
