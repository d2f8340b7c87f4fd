//! What the catalogue takes from an entry: a hash to file it under, and the secrets to keep out.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::config::Entry;

/// Shorter values occur in a listing by chance.
const SHORTEST_SECRET: usize = 8;
const SECRET_WORDS: [&str; 7] = ["auth", "cookie", "credential", "key", "pass", "secret", "token"];

#[derive(Clone)]
pub(in crate::hub) struct Key {
    pub(super) hash: String,
    secrets: Vec<String>,
}

impl Key {
    /// The rules for tools and the time limits are not part of it: they do not reach the server.
    pub fn new(server: &str, entry: &Entry) -> Self {
        let (mut identity, secrets) = match entry {
            Entry::Stdio(stdio) => {
                // A relative program or argument means another server in another directory.
                let cwd = std::path::absolute(stdio.cwd.as_deref().unwrap_or(".".as_ref()));
                let cwd = cwd.unwrap_or_default();
                let after_flags = stdio.args.iter().zip(stdio.args.iter().skip(1));
                let after_flags = after_flags.filter(|(flag, _)| flag.starts_with('-'));
                let pairs =
                    stdio.env.iter().chain(after_flags).map(|(k, v)| (k.as_str(), v.as_str()));
                let in_one = stdio.args.iter().filter_map(|arg| arg.split_once(['=', ':']));
                let mut secrets = secret_values(pairs.chain(in_one));
                let urls = stdio.args.iter().chain(stdio.env.values());
                secrets
                    .extend(urls.filter_map(|it| Url::parse(it).ok()).flat_map(|it| in_url(&it)));
                (
                    json!([server, stdio.command, stdio.args, stdio.env, cwd.to_string_lossy()]),
                    secrets,
                )
            }
            Entry::Http(http) => {
                let headers =
                    http.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
                let oauth = http.oauth.iter().flatten();
                let oauth =
                    oauth.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
                let mut secrets = secret_values(headers.chain(oauth));
                secrets.extend(in_url(&http.url));
                (json!([server, http.url.as_str(), http.headers, http.oauth]), secrets)
            }
            Entry::Disabled | Entry::Invalid(_) => (json!([server]), Vec::new()),
        };
        identity.sort_all_objects();
        Self { hash: format!("{:x}", Sha256::digest(identity.to_string())), secrets }
    }

    /// Whether JSON text repeats one of the entry's secrets.
    pub(super) fn has_secret_in(&self, json: &str) -> bool {
        self.secrets
            .iter()
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .any(|secret| json.contains(Value::from(secret.as_str()).to_string().trim_matches('"')))
    }
}

/// The values whose names mark them as secrets, without a scheme such as `Bearer`.
fn secret_values<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let is_secret = |name: &str| SECRET_WORDS.iter().any(|it| name.to_lowercase().contains(it));
    let values = pairs.filter(|(name, _)| is_secret(name));
    values.filter_map(|(_, value)| Some(value.split_whitespace().last()?.to_owned())).collect()
}

fn in_url(url: &Url) -> Vec<String> {
    let query: Vec<_> = url.query_pairs().collect();
    let mut secrets = secret_values(query.iter().map(|(name, value)| (&**name, &**value)));
    secrets.extend(url.password().map(str::to_owned));
    secrets
}
