//! The user's OAuth logins: their tokens in `tokens.json`, and their settings in `logins.json`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use mcp_dial::config::{Entry, HttpEntry};
use mcp_dial::oauth::{
    Browser, Credentials, FileStore, Login, LoginRequest, OAuth, Options, StoreKey, TokenStore,
};
use mcp_dial::protocol::JsonObject;
use mcp_dial::{BoxError, Config, Error, ErrorKind, async_trait};
use tokio_util::task::TaskTracker;

use crate::console::Console;
use crate::failure::{Failure, Result};
use crate::home;

/// The `--oauth` of each login, by the server's URL. Tokens are found only with the same client.
const SETTINGS_FILE: &str = "logins.json";

/// The locks on tokens that this process holds. Each lasts from sending a refresh token or a code
/// until the new tokens are saved.
static LOCKS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);
/// If the exit waits for a refresh longer than this, the user is told why.
const BRIEF_WAIT: Duration = Duration::from_millis(200);

/// What to do when the stored tokens are not enough.
#[derive(Clone, Copy)]
pub enum Prompt {
    Never,
    Browser,
    Headless,
}

pub fn oauth(prompt: Prompt) -> Result<OAuth> {
    with_store(match prompt {
        Prompt::Never => OAuth::interactive(NoLogin),
        Prompt::Browser => OAuth::interactive(Browser::new()),
        Prompt::Headless => OAuth::headless(),
    })
}

pub fn with_store(oauth: OAuth) -> Result<OAuth> {
    Ok(oauth.client_name("mcp-dial").store(Tokens(FileStore::new(token_file()?))))
}

pub fn token_file() -> Result<PathBuf> {
    Ok(home::folder()?.join("tokens.json"))
}

/// An `OAuth` with the settings of the entry.
pub fn oauth_for(entry: &HttpEntry, prompt: Prompt) -> Result<OAuth> {
    Ok(oauth(prompt)?.options(&entry.oauth_options()?)?)
}

/// Reads `--oauth`. An unknown key is a mistake here, while in a file it may be another program's.
pub fn parse_settings(json: &str) -> Result<JsonObject> {
    let settings = serde_json::from_str(json).map_err(|_| {
        Failure::usage(r#"--oauth takes a JSON object, like '{"clientId": "a1b2"}'"#)
    })?;
    match Options::from_json(&settings)?.unknown_keys() {
        [] => Ok(settings),
        [key, ..] => Err(Failure::usage(format!("--oauth has no setting named `{key}`"))
            .hint("the names are in camelCase, such as clientId, clientSecret, issuer and scopes")),
    }
}

pub fn remember(entry: &HttpEntry, settings: JsonObject) -> Result<()> {
    home::edit(SETTINGS_FILE, |all: &mut BTreeMap<String, JsonObject>| {
        all.entry(entry.url.to_string()).or_default().extend(settings);
    })
}

pub fn forget(entry: &HttpEntry) -> Result<()> {
    home::edit::<JsonObject>(SETTINGS_FILE, |all| drop(all.remove(entry.url.as_str())))
}

/// Adds the settings of an earlier login, where the entry has none of its own.
pub fn recall(entry: &mut HttpEntry) -> Result<()> {
    if entry.uses_oauth()
        && let Some(mut settings) =
            home::load::<JsonObject>(SETTINGS_FILE)?.remove(entry.url.as_str())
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

/// Lets the refreshes that are under way finish, and no other start. Where refresh tokens work only
/// once, ending the process in the middle of one would lose the login.
pub async fn finish_refreshes(console: &Console) {
    LOCKS.close();
    if tokio::time::timeout(BRIEF_WAIT, LOCKS.wait()).await.is_err() {
        console.note("Waiting for new tokens. Interrupting this may lose the login.");
        LOCKS.wait().await;
    }
}

/// The token file, with its locks counted in [`LOCKS`].
struct Tokens(FileStore);

#[async_trait]
impl TokenStore for Tokens {
    async fn load(&self, key: &StoreKey) -> Outcome<Option<Credentials>> {
        self.0.load(key).await
    }

    async fn save(&self, key: &StoreKey, credentials: &Credentials) -> Outcome<()> {
        self.0.save(key, credentials).await
    }

    async fn remove(&self, key: &StoreKey) -> Outcome<()> {
        self.0.remove(key).await
    }

    async fn keys(&self) -> Outcome<Vec<StoreKey>> {
        self.0.keys().await
    }

    async fn lock(&self, key: &StoreKey) -> Outcome<Box<dyn Send>> {
        let held = (self.0.lock(key).await?, LOCKS.token());
        if LOCKS.is_closed() { Err("the program is ending".into()) } else { Ok(Box::new(held)) }
    }
}

type Outcome<T> = std::result::Result<T, BoxError>;

/// Fails where a login would be needed.
struct NoLogin;

#[async_trait]
impl Login for NoLogin {
    async fn log_in(&self, _: &LoginRequest<'_>) -> Outcome<String> {
        Err(Error::new(ErrorKind::Unauthorized, "the server wants a login").into())
    }
}
