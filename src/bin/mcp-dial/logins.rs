//! OAuth, with its tokens in `tokens.json`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcp_dial::config::{Entry, HttpEntry};
use mcp_dial::oauth::{Browser, FileStore, Login, LoginRequest, OAuth};
use mcp_dial::protocol::JsonObject;
use mcp_dial::{BoxError, Config, Error, ErrorKind, async_trait};

use crate::failure::{Failure, Result};
use crate::{home, store};

/// The `--oauth` of each login, by the server's URL. Tokens are found only with the same client.
const SETTINGS_FILE: &str = "logins.json";

/// What to do when the stored tokens are not enough.
#[derive(Clone, Copy)]
pub enum Prompt {
    Never,
    Browser,
    Headless,
}

pub fn oauth(prompt: Prompt) -> Result<OAuth> {
    let oauth = match prompt {
        Prompt::Never => OAuth::interactive(Nobody),
        Prompt::Browser => OAuth::interactive(Browser::new()),
        Prompt::Headless => OAuth::headless(),
    };
    Ok(oauth.client_name("mcp-dial").store(FileStore::new(token_file()?)))
}

pub fn token_file() -> Result<PathBuf> {
    Ok(home::folder()?.join("tokens.json"))
}

/// With the settings of the entry.
pub fn oauth_for(entry: &HttpEntry, prompt: Prompt) -> Result<OAuth> {
    let settings = entry.oauth.clone().unwrap_or_default();
    let settings = serde_json::from_value(settings.into())
        .map_err(|cause| Failure::usage(format!("invalid OAuth settings: {cause}")))?;
    Ok(oauth(prompt)?.options(&settings)?)
}

/// Whether the entry leaves authorization to OAuth.
pub fn uses_oauth(entry: &HttpEntry) -> bool {
    let has_token = entry.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
    !entry.oauth_disabled && (!has_token || entry.oauth.is_some())
}

pub fn parse_settings(json: &str) -> Result<JsonObject> {
    serde_json::from_str(json)
        .map_err(|_| Failure::usage(r#"--oauth takes a JSON object, like '{"clientId": "a1b2"}'"#))
}

pub fn remember(entry: &HttpEntry, settings: JsonObject) -> Result<()> {
    store::edit(SETTINGS_FILE, |all: &mut BTreeMap<String, JsonObject>| {
        all.entry(entry.url.to_string()).or_default().extend(settings);
    })
}

pub fn forget(entry: &HttpEntry) -> Result<()> {
    store::edit::<JsonObject>(SETTINGS_FILE, |all| drop(all.remove(entry.url.as_str())))
}

/// Adds the settings of an earlier login, where the entry has none of its own.
pub fn recall(entry: &mut HttpEntry) -> Result<()> {
    if uses_oauth(entry)
        && let Some(mut settings) =
            store::load::<JsonObject>(SETTINGS_FILE)?.remove(entry.url.as_str())
    {
        settings.extend(entry.oauth.take().unwrap_or_default());
        entry.oauth = Some(settings);
    }
    Ok(())
}

pub fn recall_all(mut config: Config) -> Result<Config> {
    for entry in config.servers.values_mut() {
        if let Entry::Http(entry) = entry {
            recall(entry)?;
        }
    }
    Ok(config)
}

struct Nobody;

#[async_trait]
impl Login for Nobody {
    async fn log_in(&self, _: &LoginRequest<'_>) -> std::result::Result<String, BoxError> {
        Err(Error::new(ErrorKind::Unauthorized, "the server wants a login").into())
    }
}
