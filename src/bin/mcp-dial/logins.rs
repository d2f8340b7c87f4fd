//! OAuth, with its tokens in `tokens.json`.

use std::path::PathBuf;

use mcp_dial::config::HttpEntry;
use mcp_dial::oauth::{Browser, FileStore, Login, LoginRequest, OAuth};
use mcp_dial::{BoxError, Error, ErrorKind, async_trait};

use crate::failure::{Failure, Result};
use crate::home;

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

struct Nobody;

#[async_trait]
impl Login for Nobody {
    async fn log_in(&self, _: &LoginRequest<'_>) -> std::result::Result<String, BoxError> {
        Err(Error::new(ErrorKind::Unauthorized, "the server wants a login").into())
    }
}
