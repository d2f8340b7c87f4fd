//! A map in a versioned JSON file, which processes can share. On Unix only its owner can read it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use mcp_dial::files;
use mcp_dial::protocol::JsonObject;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::home;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    entries: BTreeMap<String, T>,
    #[serde(flatten)]
    extra: JsonObject,
}

/// `name` is a file in the home folder. One that does not exist is empty.
pub fn load<T: DeserializeOwned>(name: &str) -> Result<BTreeMap<String, T>> {
    Ok(read(&home::folder()?.join(name))?.entries)
}

/// A file that cannot be understood gives an error, and is left as it is.
pub fn edit<T: Serialize + DeserializeOwned>(
    name: &str,
    change: impl FnOnce(&mut BTreeMap<String, T>),
) -> Result<()> {
    let path = home::create()?.join(name);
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
