//! Where the browser is sent back to, and what it brings.

use std::collections::HashMap;

use oauth2::RedirectUrl;
use url::Url;

use super::address::is_secure;
use super::errors::{invalid, refused};
use super::refusal::with_advice;
use crate::error::{Error, Result, excerpt};

pub(super) const DEFAULT_REDIRECT: &str = "http://127.0.0.1:0/callback";

pub(super) fn parse_redirect(uri: &str) -> Result<RedirectUrl> {
    let redirect = RedirectUrl::new(uri.to_owned())
        .map_err(|error| invalid(format!("the redirect URI is not valid: {error}")))?;
    let url = redirect.url();
    if url.fragment().is_some() || !is_secure(url) {
        return Err(invalid("a redirect URI has no fragment, and uses HTTPS or loopback"));
    }
    Ok(redirect)
}

/// Replaces port 0. Any other URI stays as written, since servers compare it letter by letter.
pub(super) fn with_port(uri: &str, port: u16) -> String {
    match Url::parse(uri) {
        Ok(mut url) if url.port() == Some(0) => {
            let _ = url.set_port(Some(port));
            url.into()
        }
        _ => uri.to_owned(),
    }
}

/// The redirect URI for a login in which nothing listens for the browser.
pub(super) fn unserved_redirect(chosen: Option<&str>) -> String {
    with_port(chosen.unwrap_or(DEFAULT_REDIRECT), 8765)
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
        if let Some(code) = self.get("error") {
            let why = self.get("error_description").map(|why| format!(" ({why})"));
            let reason = excerpt(&format!("{code}{}", why.unwrap_or_default()));
            return Err(with_advice(refused(format!("the login was refused: {reason}")), code));
        }
        self.get("code").ok_or_else(|| refused("the login's answer holds no code"))
    }
}
