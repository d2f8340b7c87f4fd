//! The saved lists of lazy servers. It is a cache: whatever goes wrong with it costs only a start.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::lists::{Index, Listing, Resources};
use crate::config::Entry;
use crate::protocol::RawJson;
use crate::util::lock;
use crate::wire::Secrets;

/// Servers that start together are saved in one write.
const SAVE_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct Catalogue {
    path: PathBuf,
    /// The file's records, as of the last read or write.
    saved: Mutex<Records>,
    /// By the hash of each key.
    unsaved: Mutex<HashMap<String, (Key, Listing)>>,
    is_save_planned: AtomicBool,
    writing: Mutex<()>,
}

impl Catalogue {
    pub fn open(path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let saved = read_file(&path).unwrap_or_else(|error| {
            tracing::warn!(path = %path.display(), %error, "cannot read the catalogue");
            Records::new()
        });
        Self {
            path,
            saved: Mutex::new(saved),
            unsaved: Mutex::default(),
            is_save_planned: AtomicBool::new(false),
            writing: Mutex::new(()),
        }
    }

    pub fn get(&self, server: &Arc<str>, key: &Key) -> Option<Listing> {
        let unsaved = lock(&self.unsaved).get(&key.hash).map(|(_, listing)| listing.clone());
        unsaved.or_else(|| lock(&self.saved).get(&key.hash)?.listing(server).ok())
    }

    /// Keeps a listing for the next save. It does not cause one, as that rewrites the whole file.
    pub fn put(&self, key: &Key, listing: Listing) {
        lock(&self.unsaved).insert(key.hash.clone(), (key.clone(), listing));
    }

    pub fn save_soon(self: &Arc<Self>) {
        if self.is_save_planned.swap(true, SeqCst) {
            return;
        }
        let weak = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(SAVE_DELAY).await;
            let Some(catalogue) = weak.upgrade() else { return };
            catalogue.is_save_planned.store(false, SeqCst);
            catalogue.save().await;
        });
    }

    pub async fn save(self: Arc<Self>) {
        match Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(move || self.save_now()).await),
            Err(_) => self.save_now(),
        }
    }

    fn save_now(&self) {
        if let Err(error) = self.write() {
            tracing::warn!(path = %self.path.display(), %error, "cannot save the catalogue");
        }
    }

    fn write(&self) -> io::Result<()> {
        let _one_at_a_time = lock(&self.writing);
        let unsaved = std::mem::take(&mut *lock(&self.unsaved));
        if unsaved.is_empty() {
            return Ok(());
        }
        // Read again, since another program may share the file.
        let mut records = read_file(&self.path)?;
        for (hash, (key, listing)) in unsaved {
            let record = Record::new(&listing)?;
            if key.has_secret_in(record.lists.as_str()) {
                tracing::warn!("a server's lists repeat one of its secrets, and are not saved");
                records.remove(&hash);
            } else {
                records.insert(hash, record);
            }
        }
        write_file(&self.path, &records)?;
        *lock(&self.saved) = records;
        Ok(())
    }
}

impl Drop for Catalogue {
    fn drop(&mut self) {
        self.save_now();
    }
}

/// What the catalogue takes from an entry: a hash to file it under, and the secrets to keep out.
#[derive(Clone)]
pub(crate) struct Key {
    hash: String,
    secrets: Secrets,
}

impl Key {
    /// `adjusted` describes the transport, if the host's hooks have changed whom it speaks for. The
    /// rules for tools and the time limits are not part of the key: they do not reach the server.
    pub fn new(
        server: &str,
        entry: &Entry,
        adjusted: Option<String>,
        mut secrets: Secrets,
    ) -> Self {
        let mut identity = match entry {
            Entry::Stdio(stdio) => {
                // A relative program or argument means another server in another directory.
                let cwd = std::path::absolute(stdio.cwd.as_deref().unwrap_or(".".as_ref()));
                let cwd = cwd.unwrap_or_default();
                json!([server, stdio.command, stdio.args, stdio.env, cwd.to_string_lossy()])
            }
            Entry::Http(http) => {
                for (name, value) in http.oauth.iter().flatten() {
                    secrets.add_named(name, value.as_str().unwrap_or_default());
                }
                json!([server, http.url.as_str(), http.headers, http.oauth])
            }
            Entry::Disabled | Entry::Invalid(_) => json!([server]),
        };
        identity.sort_all_objects();
        let hash = Sha256::new_with_prefix(identity.to_string())
            .chain_update(adjusted.unwrap_or_default());
        Self { hash: format!("{:x}", hash.finalize()), secrets }
    }

    /// Whether JSON text repeats one of the secrets.
    fn has_secret_in(&self, json: &str) -> bool {
        self.secrets.redact(json) != json
    }
}

const VERSION: u64 = 1;
/// Older records are dropped, or those of entries that were edited would stay for ever.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

type Records = BTreeMap<String, Record>;

/// `{"version": 1, "servers": {HASH: {"saved": SECONDS, "lists": {...}}}}`
#[derive(Serialize, Deserialize)]
struct File<R> {
    version: u64,
    servers: R,
}

/// The lists stay text until they are needed, so a save does not decode the other servers'.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    /// Seconds since 1970.
    saved: u64,
    pub lists: RawJson,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lists<Tools, Prompts, Resources, Templates, Text> {
    tools: Tools,
    prompts: Prompts,
    resources: Resources,
    resource_templates: Templates,
    instructions: Option<Text>,
}

impl Record {
    pub fn new(listing: &Listing) -> serde_json::Result<Self> {
        let lists = Lists {
            tools: Vec::from_iter(listing.tools.as_sent()),
            prompts: Vec::from_iter(listing.prompts.as_sent()),
            resources: &listing.resources.listed,
            resource_templates: &listing.resources.templates,
            instructions: listing.instructions.as_deref(),
        };
        Ok(Self { saved: now(), lists: RawJson::new(&lists)? })
    }

    pub fn listing(&self, server: &Arc<str>) -> serde_json::Result<Listing> {
        let lists: Lists<_, _, _, _, String> = self.lists.parse()?;
        Ok(Listing {
            tools: Arc::new(Index::new(server, lists.tools)),
            prompts: Arc::new(Index::new(server, lists.prompts)),
            resources: Arc::new(Resources::new(lists.resources, lists.resource_templates)),
            instructions: lists.instructions.map(Into::into),
            is_inherited: false,
        })
    }
}

/// A file that is missing or damaged has no records. One of another version, or that is some other
/// JSON file, is an error, so that it is not overwritten.
fn read_file(path: &Path) -> io::Result<Records> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Records::new()),
        bytes => bytes?,
    };
    let error = match serde_json::from_slice::<File<Records>>(&bytes) {
        Ok(File { version: VERSION, mut servers }) => {
            servers.retain(|_, record| now().saturating_sub(record.saved) < MAX_AGE.as_secs());
            return Ok(servers);
        }
        other => other.err(),
    };
    let json = serde_json::from_slice::<Value>(&bytes);
    if json.is_ok_and(|json| {
        json.get("version").is_none_or(|version| version != VERSION)
            || json.get("servers").is_none()
    }) {
        return Err(io::Error::other(format!("it is not a catalogue of version {VERSION}")));
    }
    tracing::warn!(path = %path.display(), ?error, "the catalogue is damaged");
    Ok(Records::new())
}

fn write_file(path: &Path, servers: &Records) -> io::Result<()> {
    crate::files::replace(path, &serde_json::to_vec(&File { version: VERSION, servers })?).map(drop)
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
