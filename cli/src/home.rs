//! The folder for logins, trusted files and the shell's history, and the versioned maps in it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use mcp_dial::files;
use mcp_dial::protocol::JsonObject;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::{Failure, Result};

/// The format version of the files that [`load`] and [`edit`] use.
const VERSION: u64 = 1;

pub fn folder() -> Result<PathBuf> {
    let named = env::var_os("MCP_DIAL_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    named
        .or_else(|| Some(env::home_dir()?.join(".mcp-dial")))
        .ok_or_else(|| Failure::usage("there is no home folder").hint("set MCP_DIAL_HOME"))
}

/// Makes the folder if need be. On Unix only its owner can open a new one.
pub fn create() -> Result<PathBuf> {
    let folder = folder()?;
    let created = files::create_folder(&folder);
    created.map_err(|cause| Failure::io(format!("cannot make {}", folder.display()), cause))?;
    Ok(folder)
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    entries: BTreeMap<String, T>,
    #[serde(flatten)]
    extra: JsonObject,
}

/// Reads the map in the file `name`. It is empty if the file does not exist.
pub fn load<T: DeserializeOwned>(name: &str) -> Result<BTreeMap<String, T>> {
    Ok(read(&folder()?.join(name))?.entries)
}

/// Changes a map under a lock, since processes share the file. On Unix only its owner can read it.
/// A file that cannot be parsed gives an error, and is left as it is.
pub fn edit<T: Serialize + DeserializeOwned>(
    name: &str,
    change: impl FnOnce(&mut BTreeMap<String, T>),
) -> Result<()> {
    let path = create()?.join(name);
    let failed = |cause| Failure::io(format!("cannot write {}", path.display()), cause);
    let lock = File::create(path.with_extension("lock")).map_err(failed)?;
    lock.lock().map_err(failed)?;
    let mut stored = read(&path)?;
    change(&mut stored.entries);
    write(&stored, &path).map_err(failed)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Stored<T>> {
    let stored = match fs::read_to_string(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            Ok(Stored { version: VERSION, entries: BTreeMap::new(), extra: JsonObject::new() })
        }
        text => text.and_then(|text| parse(&text)),
    };
    stored.map_err(|cause| Failure::io(format!("cannot read {}", path.display()), cause))
}

fn parse<T: DeserializeOwned>(text: &str) -> io::Result<Stored<T>> {
    let stored: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    if stored["version"].as_u64().is_some_and(|version| version > VERSION) {
        return Err(io::Error::other("a newer mcp-dial wrote it"));
    }
    Ok(serde_json::from_value(stored)?)
}

fn write(stored: &impl Serialize, path: &Path) -> io::Result<()> {
    let text = serde_json::to_string_pretty(stored)? + "\n";
    files::replace(path, text.as_bytes()).map(drop)
}
