//! The config files in projects that the user has approved, each as it was then.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::failure::{Failure, Result};
use crate::store;

/// The SHA-256 of each file, by its absolute path.
const FILE: &str = "trusted.json";
/// A longer file cannot be loaded as a config.
const MAX_CONFIG_SIZE: u64 = 16 << 20;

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

    pub fn is_trusted(&self) -> Result<bool> {
        Ok(store::load(FILE)?.get(&key(&self.path)) == Some(&self.sha256))
    }

    pub fn trust(&self) -> Result<()> {
        store::edit(FILE, |files| drop(files.insert(key(&self.path), self.sha256.clone())))
    }
}

pub fn revoke(path: &Path) -> Result<()> {
    store::edit::<String>(FILE, |files| drop(files.remove(&key(path))))
}

/// Links are not followed: a link to a trusted file from another project would run that file's
/// commands on the other project's scripts.
fn key(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
