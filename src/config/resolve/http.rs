//! An entry that names a URL.

use http::{HeaderName, HeaderValue};
use url::{Position, Url};

use super::keys::{Unread, expanded, named_variable};
use super::{environment, oauth};
use crate::config::dialect::Dialect;
use crate::config::entry::{HttpEntry, HttpTransport};
use crate::config::field::{Checked, Field};
use crate::config::variables::{Form, Place, Variables};

pub(super) fn read(
    url: &Field<'_>,
    transport: HttpTransport,
    keys: &mut Unread<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
) -> Checked<HttpEntry> {
    let env = match dialect.variables.form {
        Form::OwnEnvironment => environment::read(keys, dialect, variables)?,
        _ => Default::default(),
    };
    let url = match Url::parse(&expanded(url, variables, Place::Url(&env))?) {
        Ok(parsed) if matches!(parsed.scheme(), "http" | "https" | "unix" | "pipe") => parsed,
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            return Err(url.mistake("expected a URL that starts with http:// or https://"));
        }
        Err(cause) => return Err(url.mistake(cause)),
    };
    let mut entry = HttpEntry { transport, ..HttpEntry::new(url) };

    if let Some(socket) = keys.take("socket") {
        reach_through(&mut entry, &socket, variables)?;
    }
    if let Some(field) = dialect.keys.bearer_token.and_then(|key| keys.take(key)) {
        let value = format!("Bearer {}", expanded(&field, variables, Place::Header(&env))?);
        set_header(&mut entry, "Authorization", &field, &value)?;
    }
    if let Some(headers) = keys.take_first(dialect.keys.headers) {
        for (name, field) in named(&headers)? {
            let value = expanded(&field, variables, Place::Header(&env))?;
            set_header(&mut entry, name, &field, &value)?;
        }
    }
    if let Some(headers) = keys.take("env_http_headers") {
        for (name, field) in named(&headers)? {
            if let Some(value) =
                variables.get(field.text()?).filter(|value| !value.trim().is_empty())
            {
                set_header(&mut entry, name, &field, &value)?;
            }
        }
    }
    if let Some(field) = keys.take("bearer_token_env_var") {
        let value = format!("Bearer {}", named_variable(&field, variables)?);
        set_header(&mut entry, "Authorization", &field, &value)?;
    }
    oauth::read(&mut entry, keys, dialect, variables, &env)?;
    // A login would go to `localhost` over TCP, which is another server.
    entry.oauth_disabled |= !entry.url.scheme().starts_with("http");
    Ok(entry)
}

/// goose names a socket beside the URL, which then gives only the path and the `Host` header.
fn reach_through(
    entry: &mut HttpEntry,
    socket: &Field<'_>,
    variables: &mut Variables<'_>,
) -> Checked<()> {
    let path = expanded(socket, variables, Place::Other)?;
    if path.is_empty() {
        return Ok(());
    }
    if entry.url.scheme() != "http" {
        return Err(socket.mistake("needs a URL that starts with http://"));
    }
    let file = Url::from_file_path(variables.expand_tilde(path));
    let url = file.ok().and_then(|file| {
        let request = &entry.url[Position::BeforePath..Position::AfterQuery];
        Url::parse(&format!("unix://{}#{request}", file.path())).ok()
    });
    let url = url.ok_or_else(|| socket.mistake("expected an absolute path"))?;
    let host = entry.url[Position::BeforeHost..Position::AfterPort].to_owned();
    entry.headers.insert("Host".to_owned(), host);
    entry.url = url;
    Ok(())
}

fn named<'a>(headers: &Field<'a>) -> Checked<Vec<(&'a str, Field<'a>)>> {
    let members = headers.members()?;
    if members.iter().any(|(name, _)| HeaderName::try_from(*name).is_err()) {
        return Err(headers.mistake("a name is not a header name"));
    }
    Ok(members)
}

fn set_header(entry: &mut HttpEntry, name: &str, field: &Field<'_>, value: &str) -> Checked<()> {
    let value = value.trim();
    if HeaderValue::try_from(value).is_err() {
        return Err(field.mistake("holds a line break or another control character"));
    }
    if name.eq_ignore_ascii_case("authorization") && value.eq_ignore_ascii_case("bearer") {
        return Err(field.mistake("has no token after `Bearer`: is its variable set?"));
    }
    entry.headers.insert(name.to_owned(), value.to_owned());
    Ok(())
}
