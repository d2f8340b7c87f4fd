//! Where the browser is sent back to, and what it brings.

use std::collections::HashMap;

use oauth2::RedirectUrl;

use super::address::is_secure;
use super::{invalid, refused};
use crate::error::{Error, Result, excerpt};

pub(super) fn parse_redirect(uri: &str) -> Result<RedirectUrl> {
    let redirect = RedirectUrl::new(uri.to_owned())
        .map_err(|error| invalid(format!("the redirect URI is not valid: {error}")))?;
    let url = redirect.url();
    if url.fragment().is_some() || !is_secure(url) {
        return Err(invalid("a redirect URI has no fragment, and uses HTTPS or loopback"));
    }
    Ok(redirect)
}

pub(super) fn unknown_state() -> Error {
    refused("the answer's `state` is not that of a login under way, so it was discarded")
}

/// The query of a URL.
pub(super) struct Callback(HashMap<String, String>);

impl Callback {
    pub fn parse(url: &str) -> Self {
        let url = url.trim().split('#').next().unwrap_or_default();
        let query = url.split_once('?').map_or(url, |(_, query)| query);
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn state(&self) -> Option<&String> {
        self.0.get("state")
    }

    pub fn code(&self) -> Result<&str> {
        if let Some(error) = self.get("error") {
            let why = self.get("error_description").map(|why| format!(" ({why})"));
            let error = excerpt(&format!("{error}{}", why.unwrap_or_default()));
            return Err(refused(format!("the login was refused: {error}")));
        }
        self.get("code").ok_or_else(|| refused("the login's answer holds no code"))
    }
}
