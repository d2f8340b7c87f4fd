//! `login` and `logout`.

use mcp_dial::config::{Entry, HttpEntry};
use mcp_dial::json;

use crate::dialer::Dialer;
use crate::failure::{Failure, Result};
use crate::logins::{self, Prompt};
use crate::target::Target;
use crate::text::Text;

pub async fn log_in(target: &Target, prompt: Prompt, dialer: &Dialer) -> Result<()> {
    let entry = http_entry(target, dialer)?;
    if entry.oauth_disabled {
        return Err(Failure::usage("a login would not be used")
            .hint("this server has an Authorization header, or its entry turns OAuth off"));
    }
    logins::oauth_for(&entry, prompt)?.log_in(entry.url.as_str()).await?;
    if let Some(json) = &dialer.options.oauth {
        logins::remember(&entry, logins::parse_settings(json)?)?;
    }
    dialer.console.note(format!("Logged in to {}.", entry.url.origin().ascii_serialization()));
    dialer.console.show(&json!({"loggedIn": true}), Text::default).await
}

pub async fn log_out(target: &Target, dialer: &Dialer) -> Result<()> {
    let entry = http_entry(target, dialer)?;
    let out = logins::oauth_for(&entry, Prompt::Never)?.log_out_of(entry.url.as_str()).await?;
    logins::forget(&entry)?;
    if let Some(error) = out.revocation_error() {
        dialer.console.warn(format!("the tokens are forgotten, but were not revoked: {error}"));
    }
    let did = if out.was_logged_in() { "Logged out of" } else { "There was no login to" };
    dialer.console.note(format!("{did} {}.", entry.url.origin().ascii_serialization()));
    let value = json!({"wasLoggedIn": out.was_logged_in(), "revoked": out.revoked()});
    dialer.console.show(&value, Text::default).await
}

fn http_entry(target: &Target, dialer: &Dialer) -> Result<HttpEntry> {
    match dialer.entry(target)? {
        Entry::Http(entry) => Ok(entry),
        other => {
            other.transport()?;
            Err(Failure::usage("only a server at a URL has a login")
                .hint("a program takes its keys from --env, or from its entry"))
        }
    }
}
