//! Reads an entry that names a URL: its headers and its settings for a login.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use serde_json::Value;
use url::{Position, Url};

use super::server::{Unread, expanded, named_variable};
use super::stdio;
use crate::config::dialect::Dialect;
use crate::config::dialect::variables::{Form, Place, Variables};
use crate::config::document::tree::{Checked, Field};
use crate::config::entry::{HttpEntry, HttpTransport, OAUTH_OBJECTS};
use crate::protocol::JsonObject;

pub(super) fn read(
    url: &Field<'_>,
    transport: HttpTransport,
    keys: &mut Unread<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
) -> Checked<HttpEntry> {
    let env = match dialect.variables.form {
        Form::OwnEnvironment => stdio::read_env(keys, dialect, variables)?,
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
        for (name, field) in header_fields(&headers)? {
            let value = expanded(&field, variables, Place::Header(&env))?;
            set_header(&mut entry, name, &field, &value)?;
        }
    }
    if let Some(headers) = keys.take("env_http_headers") {
        for (name, field) in header_fields(&headers)? {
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
    read_oauth(&mut entry, keys, dialect, variables, &env)?;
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

fn header_fields<'a>(headers: &Field<'a>) -> Checked<Vec<(&'a str, Field<'a>)>> {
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

/// Each of our keys, with its spellings inside `oauth` or `auth`.
const OAUTH_KEYS: [(&str, &[&str]); 14] = [
    ("clientId", &["clientId", "client_id", "CLIENT_ID"]),
    ("clientSecret", &["clientSecret", "client_secret", "CLIENT_SECRET"]),
    ("secretMethod", &["secretMethod", "secret_method"]),
    ("clientMetadataUrl", &["clientMetadataUrl", "client_metadata_url"]),
    ("issuer", &["issuer"]),
    ("scopes", &["scopes", "scope"]),
    ("redirectUri", &["redirectUri", "redirect_uri", "callback_url"]),
    ("callbackPort", &["callbackPort", "callback_port"]),
    ("allowPrivateAddresses", &["allowPrivateAddresses", "allow_private_addresses"]),
    ("assumePkce", &["assumePkce", "assume_pkce"]),
    ("acceptIssuer", &["acceptIssuer", "accept_issuer"]),
    ("resource", &["resource"]),
    ("parameters", &["parameters"]),
    ("offlineAccess", &["offlineAccess", "offline_access"]),
];

/// Reads the settings for a login, from each host's keys to ours.
fn read_oauth(
    entry: &mut HttpEntry,
    keys: &mut Unread<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
    env: &BTreeMap<String, String>,
) -> Checked<()> {
    let mut fields = Vec::new();
    for (theirs, ours) in dialect.keys.oauth {
        fields.extend(keys.take(theirs).map(|field| (*ours, field)));
    }
    if let Some(switch) = keys.take_if("oauth", |value| value.flag().is_ok()) {
        entry.oauth_disabled = !switch.flag()?;
    }
    for key in OAUTH_OBJECTS {
        let Some(object) = keys.take_if(key, Field::is_map) else { continue };
        let mut inner = Unread::of(&object)?;
        entry.oauth_disabled |=
            inner.take("enabled").map(|switch| switch.flag()).transpose()? == Some(false);
        entry.oauth.get_or_insert_default();
        fields.extend(
            OAUTH_KEYS.iter().filter_map(|(ours, all)| Some((*ours, inner.take_first(all)?))),
        );
        let others = inner.into_json();
        if !others.is_empty() {
            entry.options.extra.insert(key.to_owned(), others.into());
        }
    }
    for (key, field) in fields {
        let value =
            oauth_value(key, &field, &mut |field| expanded(field, variables, Place::Url(env)))?;
        // An unset variable may be empty, which is no client id, secret or list of scopes.
        if value != "" && value != Value::Array(Vec::new()) {
            entry.oauth.get_or_insert_default().insert(key.to_owned(), value);
        }
    }
    if let Some(name) = keys.take("client_secret_key") {
        let own = env.get(name.text()?).cloned();
        let secret = own.map_or_else(|| named_variable(&name, variables), Ok)?;
        entry.oauth.get_or_insert_default().insert("clientSecret".into(), secret.into());
    }
    Ok(())
}

fn oauth_value(
    key: &str,
    field: &Field<'_>,
    text: &mut dyn FnMut(&Field<'_>) -> Checked<String>,
) -> Checked<Value> {
    Ok(match key {
        "scopes" => {
            let parts = field.elements().unwrap_or_else(|_| vec![field.clone()]);
            let parts: Vec<_> = parts.iter().map(text).collect::<Checked<_>>()?;
            parts.iter().flat_map(|part| part.split_whitespace()).collect()
        }
        "callbackPort" => {
            let port = text(field)?.parse::<u16>();
            port.map_err(|_| field.mistake("expected a port, from 0 to 65535"))?.into()
        }
        "allowPrivateAddresses" | "assumePkce" | "offlineAccess" | "resource" => {
            field.flag()?.into()
        }
        "parameters" => {
            let members = field.members()?.into_iter();
            let members = members.map(|(name, value)| Ok((name.to_owned(), text(&value)?.into())));
            members.collect::<Checked<JsonObject>>()?.into()
        }
        _ => text(field)?.into(),
    })
}
