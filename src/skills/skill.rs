//! One skill, whose files are read on demand and checked against its entry.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::entry::{self, Entry, MAIN_FILE, MAX_FILES, MAX_SIZE, Mismatch, SkillFile};
use super::requests;
use crate::Client;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::JsonObject;
use crate::util::lock;

/// What is escaped when a path becomes a URI.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'/').remove(b'_').remove(b'~');

/// A skill as its server described it at one time. It reads from that server only.
///
/// No file is fetched until it is asked for, and none is returned that differs from the entry.
/// Clones share the files that were read.
#[derive(Clone)]
pub struct Skill(Arc<SkillData>);

struct SkillData {
    client: Client,
    entry: Entry,
    /// The files that were read, by path. A dynamic skill's only count toward its limits.
    read: Mutex<HashMap<String, Bytes>>,
}

impl Skill {
    pub(super) fn new(client: &Client, entry: &Value) -> Result<Self> {
        let (client, entry) = (client.clone(), Entry::read(entry)?);
        Ok(Self(Arc::new(SkillData { client, entry, read: Mutex::default() })))
    }

    /// The URI of its `SKILL.md`, which identifies it on its server.
    pub fn uri(&self) -> &str {
        &self.0.entry.uri
    }

    /// Its name. Other skills may have the same, even on one server.
    pub fn name(&self) -> &str {
        self.frontmatter().get("name").and_then(Value::as_str).unwrap_or_default()
    }

    /// What it does, and when to use it.
    pub fn description(&self) -> &str {
        self.frontmatter().get("description").and_then(Value::as_str).unwrap_or_default()
    }

    /// Every field of its front matter. A field such as `allowed-tools` is the server's request,
    /// and grants nothing.
    pub fn frontmatter(&self) -> &JsonObject {
        &self.0.entry.frontmatter
    }

    /// Its files. `None` for a dynamic skill, of which only the front matter can be verified.
    pub fn files(&self) -> Option<&[SkillFile]> {
        self.0.entry.files.as_deref()
    }

    /// A digest of the URIs and digests of all its files, to store with a user's approval. It is
    /// the same in every release. `None` for a dynamic skill, which no stored approval may cover.
    ///
    /// It is `sha256:` and the hash of a compact JSON list of `[uri, digest]` pairs, sorted by URI.
    pub fn fingerprint(&self) -> Option<String> {
        let files: BTreeSet<_> =
            self.files()?.iter().map(|file| (&file.uri, &file.digest)).collect();
        Some(entry::digest(json!(files).to_string().as_bytes()))
    }

    /// Reads and verifies `SKILL.md`, and gives its whole text.
    pub async fn load(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(MAIN_FILE).await?).into_owned())
    }

    /// Reads and verifies a file, given by a path from the skill's directory or by its URI.
    ///
    /// A file that fails is an error with a [`Mismatch`] as its [`detail`](Error::detail). For one
    /// that the entry does not list, or that is outside the directory, no request is sent.
    pub async fn read(&self, path: &str) -> Result<Bytes> {
        let path = self.0.entry.resolve(path)?;
        let listed = self.listed(&path)?;
        if listed.is_some()
            && let Some(bytes) = lock(&self.0.read).get(&path)
        {
            return Ok(bytes.clone());
        }
        let uri = listed.map_or_else(|| self.uri_of(&path), |file| file.uri.clone());
        let bytes = Bytes::from(requests::read_file(&self.0.client, &uri).await?);
        listed.map_or(Ok(()), |file| file.verify(&bytes))?;
        if path == MAIN_FILE {
            entry::compare_frontmatter(&bytes, self.frontmatter())
                .map_err(|problem| Mismatch::Frontmatter.error(&uri, &problem))?;
        }
        self.keep(path, &bytes)?;
        Ok(bytes)
    }

    /// The sorted names in one of its directories, where that of a directory ends in `/`. Its own
    /// directory is `""`. Only a dynamic skill asks the server, which needs `directoryRead`.
    pub async fn read_dir(&self, path: &str) -> Result<Vec<String>> {
        let path = self.0.entry.resolve(path)?;
        let Some(files) = self.files() else { return self.ask_for_directory(&path).await };
        let prefix = if path.is_empty() { path.clone() } else { format!("{path}/") };
        let below = files.iter().filter_map(|file| file.path.strip_prefix(&prefix));
        let names: BTreeSet<_> =
            below.filter_map(|rest| rest.split_inclusive('/').next()).collect();
        if names.is_empty() {
            return Err(
                Mismatch::Unlisted.error(&self.uri_of(&path), "the entry lists no such directory")
            );
        }
        Ok(names.into_iter().map(String::from).collect())
    }

    async fn ask_for_directory(&self, path: &str) -> Result<Vec<String>> {
        let uri = self.uri_of(path);
        let children = requests::read_directory(&self.0.client, &uri).await?;
        let names = children.iter().filter_map(|child| {
            let name = entry::path_under(&uri, &child.uri).filter(|name| !name.contains('/'))?;
            let is_directory = child.mime_type.as_deref() == Some("inode/directory");
            Some(if is_directory { name + "/" } else { name })
        });
        Ok(names.collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// What the entry says of a file. `None` for a dynamic skill.
    fn listed(&self, path: &str) -> Result<Option<&SkillFile>> {
        let unlisted =
            || Mismatch::Unlisted.error(&self.uri_of(path), "the entry does not list it");
        let find = |files| <[SkillFile]>::iter(files).find(|file| file.path == path);
        self.files().map(|files| find(files).ok_or_else(unlisted)).transpose()
    }

    fn uri_of(&self, path: &str) -> String {
        match path {
            "" => self.0.entry.root.clone(),
            path => format!("{}/{}", self.0.entry.root, utf8_percent_encode(path, ESCAPED)),
        }
    }

    /// Only a dynamic skill can pass the limits here, as an entry that does is refused.
    fn keep(&self, path: String, bytes: &Bytes) -> Result<()> {
        let mut read = lock(&self.0.read);
        read.remove(&path);
        let size = read.values().chain([bytes]).map(|bytes| bytes.len() as u64).sum::<u64>();
        if read.len() >= MAX_FILES || size > MAX_SIZE {
            let uri = excerpt(self.uri());
            let message =
                format!("the skill {uri} has over {MAX_FILES} files or over {MAX_SIZE} bytes");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        read.insert(path, bytes.clone());
        Ok(())
    }
}

impl fmt::Debug for Skill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skill").field("uri", &self.uri()).finish_non_exhaustive()
    }
}
