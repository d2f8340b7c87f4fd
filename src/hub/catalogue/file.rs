//! The catalogue's file: `{"version": 1, "servers": {HASH: {"saved": SECONDS, "lists": {...}}}}`.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hub::index::Index;
use crate::hub::listing::{Listing, Resources};
use crate::protocol::RawJson;

const VERSION: u64 = 1;
/// Older records are dropped, or those of entries that were edited would stay for ever.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(crate) type Records = BTreeMap<String, Record>;

#[derive(Serialize, Deserialize)]
struct File<R> {
    version: u64,
    servers: R,
}

/// The lists stay text until they are needed, so a save does not decode the other servers'.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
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
pub(crate) fn read(path: &Path) -> io::Result<Records> {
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
        json.get("version").is_none_or(|it| it != VERSION) || json.get("servers").is_none()
    }) {
        return Err(io::Error::other(format!("it is not a catalogue of version {VERSION}")));
    }
    tracing::warn!(path = %path.display(), ?error, "the catalogue is damaged");
    Ok(Records::new())
}

pub(crate) fn write(path: &Path, servers: &Records) -> io::Result<()> {
    crate::files::replace(path, &serde_json::to_vec(&File { version: VERSION, servers })?).map(drop)
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
