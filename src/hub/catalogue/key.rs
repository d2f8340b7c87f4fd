//! What the catalogue takes from an entry: a hash to file it under, and the secrets to keep out.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::config::Entry;
use crate::wire::Secrets;

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) hash: String,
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
    pub(crate) fn has_secret_in(&self, json: &str) -> bool {
        self.secrets.redact(json) != json
    }
}
