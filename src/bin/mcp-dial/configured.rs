//! The servers that config files name.

use std::path::{Path, PathBuf};

use mcp_dial::Config;
use mcp_dial::config::{ConfigFile, Entry, Scope};

use crate::console::Console;
use crate::failure::Result;
use crate::trust::Snapshot;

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
    let (mut files, mut servers) = (Config::discover(), Vec::new());
    files.sort_by_key(|file| file.scope == Scope::User);
    for file in files {
        match file.load() {
            Ok(config) => servers.extend(servers_of(config, &file.path, untrusted(&file)?)),
            Err(error) => console.warn(error),
        }
    }
    servers.sort_by_key(|server| server.untrusted.is_some());
    Ok(servers)
}

fn untrusted(file: &ConfigFile) -> Result<Option<Snapshot>> {
    if file.scope == Scope::User {
        return Ok(None);
    }
    let now = Snapshot::take(&file.path)?;
    Ok(if now.is_trusted()? { None } else { Some(now) })
}

fn servers_of(config: Config, file: &Path, untrusted: Option<Snapshot>) -> Vec<Server> {
    let server =
        |(name, entry)| Server { name, entry, file: file.to_owned(), untrusted: untrusted.clone() };
    config.servers.into_iter().map(server).collect()
}
