//! The settings for a login, from each host's keys to ours.

use std::collections::BTreeMap;

use serde_json::Value;

use super::keys::{Unread, expanded, named_variable};
use crate::config::dialect::Dialect;
use crate::config::entry::HttpEntry;
use crate::config::field::{Checked, Field};
use crate::config::variables::{Place, Variables};
use crate::protocol::JsonObject;

/// Each of our keys, with its spellings inside `oauth` or `auth`.
const KEYS: [(&str, &[&str]); 14] = [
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

/// The objects that hold them.
const OBJECTS: [&str; 2] = ["auth", "oauth"];

#[cfg(feature = "oauth")]
impl HttpEntry {
    /// Whether the entry leaves authorization to OAuth. It does not if it switches logins off, or
    /// has an `Authorization` header and no `oauth` object.
    pub fn uses_oauth(&self) -> bool {
        let has_own = self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        !self.oauth_disabled && (!has_own || self.oauth.is_some())
    }

    /// The settings for [`OAuth::options`](crate::oauth::OAuth::options), with the keys of the
    /// file's `oauth` object that were not understood as its unknown ones.
    pub fn oauth_options(&self) -> crate::Result<crate::oauth::Options> {
        let unread = OBJECTS.iter().filter_map(|key| self.options.extra.get(*key)?.as_object());
        let mut all: JsonObject = unread.flat_map(JsonObject::clone).collect();
        all.extend(self.oauth.clone().unwrap_or_default());
        crate::oauth::Options::from_json(&all)
    }
}

pub(super) fn read(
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
    for key in OBJECTS {
        let Some(object) = keys.take_if(key, Field::is_map) else { continue };
        let mut inner = Unread::of(&object)?;
        entry.oauth_disabled |=
            inner.take("enabled").map(|switch| switch.flag()).transpose()? == Some(false);
        entry.oauth.get_or_insert_default();
        fields.extend(KEYS.iter().filter_map(|(ours, all)| Some((*ours, inner.take_first(all)?))));
        let others = inner.into_json();
        if !others.is_empty() {
            entry.options.extra.insert(key.to_owned(), others.into());
        }
    }
    for (key, field) in fields {
        let value = value(key, &field, &mut |field| expanded(field, variables, Place::Url(env)))?;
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

fn value(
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
