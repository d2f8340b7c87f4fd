//! `trusted.json`: the config files in projects that the user has approved, each as it was then.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use mcp_dial::protocol::JsonObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::failure::{Failure, Result};
use crate::home;

const FILE: &str = "trusted.json";
const VERSION: u64 = 1;
/// No longer file can be loaded as a config.
const MAX_CONFIG_SIZE: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub struct Trusted {
    version: u64,
    /// The SHA-256 of each file, by its absolute path.
    files: BTreeMap<String, String>,
    #[serde(flatten)]
    extra: JsonObject,
}

/// A config file with the content that it has now.
#[derive(Clone)]
pub struct Snapshot {
    pub path: PathBuf,
    sha256: String,
}

impl Snapshot {
    pub fn take(path: &Path) -> Result<Self> {
        let mut hasher = Sha256::new();
        File::open(path)
            .and_then(|file| io::copy(&mut file.take(MAX_CONFIG_SIZE), &mut hasher))
            .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", path.display())))?;
        Ok(Self { path: path.to_owned(), sha256: format!("{:x}", hasher.finalize()) })
    }
}

impl Trusted {
    pub fn load() -> Result<Self> {
        let path = home::folder()?.join(FILE);
        let read = match fs::read_to_string(&path) {
            Ok(text) => Self::parse(&text),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Ok(Self { version: VERSION, files: BTreeMap::new(), extra: JsonObject::new() })
            }
            Err(cause) => Err(cause),
        };
        read.map_err(|cause| Failure::io(format!("cannot read {}", path.display()), cause))
    }

    /// Changes the stored list, under a lock against other processes.
    pub fn edit(change: impl FnOnce(&mut Self)) -> Result<()> {
        let folder = home::create()?;
        let path = folder.join(FILE);
        let failed = |cause| Failure::io(format!("cannot write {}", path.display()), cause);
        let lock = File::create(folder.join("trusted.lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut trusted = Self::load()?;
        change(&mut trusted);
        trusted.save(&folder, &path).map_err(failed)
    }

    pub fn has(&self, file: &Snapshot) -> bool {
        self.files.get(&key(&file.path)) == Some(&file.sha256)
    }

    pub fn add(&mut self, file: &Snapshot) {
        self.files.insert(key(&file.path), file.sha256.clone());
    }

    pub fn remove(&mut self, path: &Path) {
        self.files.remove(&key(path));
    }

    fn parse(text: &str) -> io::Result<Self> {
        let stored: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        if stored["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(io::Error::other("a newer mcp-dial wrote it"));
        }
        Ok(serde_json::from_value(stored)?)
    }

    fn save(&self, folder: &Path, path: &Path) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}

/// Links are followed only as far as the current folder. A link to a trusted file from another
/// project would run that file's commands on the other project's scripts.
fn key(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
