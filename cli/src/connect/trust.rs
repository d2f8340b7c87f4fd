//! The files in projects that the user has approved, each as it was then.

use std::collections::BTreeMap;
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

/// A file with the content that it has now.
#[derive(Clone, PartialEq)]
pub struct Snapshot {
    pub path: PathBuf,
    sha256: String,
}

impl Snapshot {
    pub fn of(path: &Path, text: &str) -> Self {
        Self { path: path.to_owned(), sha256: format!("{:x}", Sha256::digest(text)) }
    }

    pub fn take(path: &Path) -> Result<Self> {
        let mut hasher = Sha256::new();
        File::open(path)
            .and_then(|file| io::copy(&mut file.take(MAX_CONFIG_SIZE), &mut hasher))
            .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", path.display())))?;
        Ok(Self { path: path.to_owned(), sha256: format!("{:x}", hasher.finalize()) })
    }
}

/// What the user has approved so far.
#[derive(Default)]
pub struct Approved(BTreeMap<String, String>);

impl Approved {
    pub fn load() -> Result<Self> {
        store::load(FILE).map(Self)
    }

    pub fn contains(&self, file: &Snapshot) -> bool {
        self.0.get(&key(&file.path)) == Some(&file.sha256)
    }
}

pub fn approve(files: &[Snapshot]) -> Result<()> {
    store::edit(FILE, |all| all.extend(files.iter().map(|it| (key(&it.path), it.sha256.clone()))))
}

pub fn revoke(path: &Path) -> Result<()> {
    store::edit::<String>(FILE, |files| drop(files.remove(&key(path))))
}

/// Links are not followed: a link to a trusted file from another project would run that file's
/// commands on the other project's scripts. Only a path with `..` is resolved, up to there.
fn key(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let up = path.ancestors().find(|folder| folder.ends_with(".."));
    let resolved =
        up.and_then(|up| Some(up.canonicalize().ok()?.join(path.strip_prefix(up).ok()?)));
    resolved.unwrap_or(path).to_string_lossy().into_owned()
}
