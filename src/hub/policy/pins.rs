//! The tools that a user has approved.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::protocol::Tool;

const VERSION: u32 = 1;

/// The SHA-256 hash of a tool's definition: its description, schemas, annotations, `_meta` and
/// unknown members.
///
/// The name is not part of it, so it is the same under the server's own name and the merged one.
/// Neither are spacing and the order of members.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(String);

impl Fingerprint {
    /// The fingerprint of this definition.
    pub fn of(tool: &Tool) -> Self {
        let text = match serde_json::to_value(tool) {
            Ok(Value::Object(mut members)) => {
                members.remove("name");
                let mut definition = Value::Object(members);
                // Another crate may have turned on serde_json's `preserve_order`.
                definition.sort_all_objects();
                definition.to_string()
            }
            // A schema that `Value` cannot hold, such as a very deep one, counts as it was sent.
            _ => {
                let mut nameless = tool.clone();
                nameless.name.clear();
                serde_json::to_string(&nameless).unwrap_or_default()
            }
        };
        Self(format!("sha256:{:x}", Sha256::digest(text)))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The approved [`Fingerprint`] of each tool, by the server's name and the tool's own.
///
/// Store it with serde. Its form is `{"version": 1, "servers": {SERVER: {TOOL: FINGERPRINT}}}`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Pins(ByServer);

type ByServer = BTreeMap<String, BTreeMap<String, Fingerprint>>;

impl Pins {
    /// No tool is approved.
    pub fn new() -> Self {
        Self::default()
    }

    /// The definition that is approved for a tool.
    pub fn get(&self, server: &str, tool: &str) -> Option<&Fingerprint> {
        self.0.get(server)?.get(tool)
    }

    /// Approves a definition, in place of any other of that tool.
    pub fn insert(&mut self, server: &str, tool: &str, fingerprint: Fingerprint) {
        self.0.entry(server.to_owned()).or_default().insert(tool.to_owned(), fingerprint);
    }

    /// Takes back an approval, and returns it.
    pub fn remove(&mut self, server: &str, tool: &str) -> Option<Fingerprint> {
        let tools = self.0.get_mut(server)?;
        let removed = tools.remove(tool);
        if tools.is_empty() {
            self.0.remove(server);
        }
        removed
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    servers: ByServer,
}

impl From<Pins> for Stored {
    fn from(pins: Pins) -> Self {
        Self { version: VERSION, servers: pins.0 }
    }
}

impl TryFrom<Stored> for Pins {
    type Error = String;

    fn try_from(Stored { version, servers }: Stored) -> Result<Self, String> {
        match version {
            VERSION => Ok(Self(servers)),
            _ => {
                Err(format!("these pins are of version {version}, and only {VERSION} can be read"))
            }
        }
    }
}
