//! The token file. Every later release must read its format, which is in docs/reference/formats.md.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TokenStore;
use super::credentials::{Credentials, StoreKey};
use crate::error::BoxError;
use crate::files;
use crate::protocol::JsonObject;

const VERSION: u64 = 1;
const MAX_SIZE: u64 = 16 << 20;
/// No write takes this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// Keeps credentials in a JSON file that any number of processes may share.
///
/// The file is replaced atomically, and on Unix only its owner can read it. On Windows it takes
/// the permissions of its folder. A file that cannot be understood gives an error and is left as
/// it is. Lock files go in a folder beside it, named like the file with `.locks` added.
#[derive(Debug, Clone)]
pub struct FileStore {
    path: PathBuf,
    encoding: Arc<dyn Encoding>,
}

/// How the JSON is kept in the file.
pub(super) trait Encoding: fmt::Debug + Send + Sync {
    fn decode(&self, file: &[u8]) -> io::Result<Vec<u8>>;

    /// `replaced` is what the file holds now.
    fn encode(&self, json: Vec<u8>, replaced: &[u8]) -> io::Result<Vec<u8>>;
}

#[derive(Debug)]
struct Plain;

impl Encoding for Plain {
    fn decode(&self, file: &[u8]) -> io::Result<Vec<u8>> {
        Ok(file.to_vec())
    }

    fn encode(&self, json: Vec<u8>, _: &[u8]) -> io::Result<Vec<u8>> {
        Ok(json)
    }
}

impl FileStore {
    /// Uses the file at `path`. It and its folders are made when first needed.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::with_encoding(path.into(), Plain)
    }

    pub(super) fn with_encoding(path: PathBuf, encoding: impl Encoding + 'static) -> Self {
        Self { path, encoding: Arc::new(encoding) }
    }

    /// The entries, undecoded.
    async fn entries(&self) -> Result<Vec<Value>, BoxError> {
        let encoding = self.encoding.clone();
        self.with_file(move |path| {
            Ok(TokenFile::parse(&encoding.decode(&read(path)?)?)?.credentials)
        })
        .await
    }

    /// Runs `work` off the runtime, on the file's real path, so that a link to it stays a link
    /// and shares its locks.
    async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let path = self.path.clone();
        let task = move || work(&fs::canonicalize(&path).or_else(|_| std::path::absolute(&path))?);
        tokio::task::spawn_blocking(task).await?.map_err(|error| self.named(error))
    }

    fn named(&self, error: io::Error) -> BoxError {
        format!("{}: {error}", self.path.display()).into()
    }

    /// Takes a lock file. It polls, since a blocked thread cannot be cancelled.
    async fn hold(&self, name: String) -> Result<File, BoxError> {
        let file = self.with_file(move |path| open_lock(path, &name)).await?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(self.named(error)),
            }
        }
    }

    async fn replace(&self, key: &StoreKey, with: Option<Credentials>) -> Result<(), BoxError> {
        let (key, writing) = (key.clone(), self.hold("write".into()).await?);
        let encoding = self.encoding.clone();
        self.with_file(move |path| {
            let (_writing, old) = (writing, read(path)?);
            let mut document = TokenFile::parse(&encoding.decode(&old)?)?;
            document.credentials.retain(|entry| !is_under(entry, &key));
            let entry = with.map(|credentials| Entry { key, credentials });
            document.credentials.extend(entry.map(serde_json::to_value).transpose()?);
            let mut json = serde_json::to_vec_pretty(&document)?;
            json.push(b'\n');
            let new = encoding.encode(json, &old)?;
            check_size(&new)?;
            files::replace(path, &new).map(drop)
        })
        .await
    }

    /// Deletes the copies that processes left when they were killed while writing. They hold tokens.
    async fn remove_drafts(&self) -> Result<(), BoxError> {
        if self.with_file(|path| Ok(drafts(path))).await?.is_empty() {
            return Ok(());
        }
        // With this lock, no draft is that of a writer which still runs.
        let writing = self.hold("write".into()).await?;
        self.with_file(move |path| {
            let _writing = writing;
            drafts(path).iter().try_for_each(fs::remove_file)
        })
        .await
    }
}

#[async_trait]
impl TokenStore for FileStore {
    async fn load(&self, key: &StoreKey) -> Result<Option<Credentials>, BoxError> {
        let entries = self.entries().await?;
        let entry = entries.iter().find(|entry| is_under(entry, key)).map(Entry::deserialize);
        let broken =
            |_| self.named(damaged(format!("the entry for {} is incomplete", key.resource)));
        Ok(entry.transpose().map_err(broken)?.map(|entry| entry.credentials))
    }

    async fn save(&self, key: &StoreKey, credentials: &Credentials) -> Result<(), BoxError> {
        self.replace(key, Some(credentials.clone())).await
    }

    async fn remove(&self, key: &StoreKey) -> Result<(), BoxError> {
        self.replace(key, None).await
    }

    /// Each run starts with this and so does each logout, which makes it the place to tidy up.
    async fn keys(&self) -> Result<Vec<StoreKey>, BoxError> {
        if let Err(error) = self.remove_drafts().await {
            tracing::warn!(%error, "could not remove an unfinished copy of the token file");
        }
        Ok(self.entries().await?.iter().filter_map(key_of).collect())
    }

    async fn lock(&self, key: &StoreKey) -> Result<Box<dyn Send>, BoxError> {
        let hash = digest(&SHA256, format!("{}\n{}", key.issuer, key.resource).as_bytes());
        let name = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Box::new(self.hold(name).await?))
    }
}

#[derive(Serialize, Deserialize)]
struct TokenFile {
    version: u64,
    /// Undecoded, so that entries which this release does not understand are written back whole.
    credentials: Vec<Value>,
    #[serde(flatten)]
    extra: JsonObject,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    key: StoreKey,
    #[serde(flatten)]
    credentials: Credentials,
}

/// `None` for a key with members of a later release, which may stand for another identity.
fn key_of(entry: &Value) -> Option<StoreKey> {
    StoreKey::deserialize(entry.get("key")?).ok()
}

fn is_under(entry: &Value, key: &StoreKey) -> bool {
    key_of(entry).as_ref() == Some(key)
}

impl TokenFile {
    fn parse(bytes: &[u8]) -> io::Result<Self> {
        if bytes.is_empty() {
            return Ok(Self { version: VERSION, credentials: vec![], extra: JsonObject::new() });
        }
        // The decoder's own messages may quote a token, so only their positions are shown.
        let value: Value = serde_json::from_slice(bytes).map_err(|error| {
            damaged(format!("no valid JSON at line {}, column {}", error.line(), error.column()))
        })?;
        match value.get("version").and_then(Value::as_u64) {
            Some(_) if value.get("ciphertext").is_some() => {
                Err(io::Error::other("the file is encrypted; open it with a `KeyringStore`"))
            }
            Some(VERSION) => Self::deserialize(value).map_err(|_| damaged("no `credentials` list")),
            Some(version) => Err(io::Error::other(format!(
                "the file has format version {version}, and this release reads version {VERSION}"
            ))),
            None => Err(damaged("no format version")),
        }
    }
}

/// A file that does not exist is empty.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
        file => file?.take(MAX_SIZE + 1).read_to_end(&mut bytes)?,
    };
    check_size(&bytes).map(|()| bytes)
}

fn drafts(path: &Path) -> Vec<PathBuf> {
    let prefix = files::draft_prefix(path);
    let siblings = path.parent().and_then(|folder| fs::read_dir(folder).ok());
    let is_draft = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.starts_with(&prefix) || is_unnamed_draft(&name, entry).unwrap_or(false)
    };
    siblings.into_iter().flatten().flatten().filter(is_draft).map(|entry| entry.path()).collect()
}

/// Release 0.1 named its drafts `.tmpXXXXXX`, as other programs do. So they are told by how they
/// begin, and by their age, since they may be those of another token file with another lock.
fn is_unnamed_draft(name: &str, entry: &fs::DirEntry) -> io::Result<bool> {
    const START: &[u8] = b"{\n  \"version\": 1,\n  \"credentials\": [";
    if !name.starts_with(".tmp") || name.len() != ".tmpXXXXXX".len() {
        return Ok(false);
    }
    let (metadata, mut start) = (entry.metadata()?, [0; START.len()]);
    let is_old = metadata.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
    if metadata.is_file() && is_old {
        File::open(entry.path())?.read_exact(&mut start)?;
    }
    Ok(start == START)
}

fn check_size(bytes: &[u8]) -> io::Result<()> {
    if bytes.len() as u64 > MAX_SIZE {
        return Err(io::Error::other(format!("the file is over the limit of {MAX_SIZE} bytes")));
    }
    Ok(())
}

pub(super) fn damaged(how: impl fmt::Display) -> io::Error {
    io::Error::other(format!("the file is damaged ({how}); mend or delete it"))
}

fn open_lock(path: &Path, name: &str) -> io::Result<File> {
    let mut folder = path.to_owned();
    folder.as_mut_os_string().push(".locks");
    files::create_folder(&folder)?;
    File::options().create(true).write(true).truncate(false).open(folder.join(name))
}
