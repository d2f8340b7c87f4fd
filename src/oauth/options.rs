//! The settings for one provider, as a config file or a command line gives them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::client::{BASIC, POST, SecretMethod};
use super::error::invalid;
use crate::error::{Result, excerpt};
use crate::protocol::JsonObject;

/// The `oauth` object of a config entry. [`OAuth::options`](super::OAuth::options) applies it.
///
/// The keys are these fields in camelCase, and a field that is absent or empty changes nothing.
/// Applying it logs a warning for [any other key](Self::unknown_keys). Neither `Debug` nor an error
/// shows the secret.
///
/// ```
/// use mcp_dial::oauth::{Browser, OAuth, Options};
///
/// let options: Options = serde_json::from_str(r#"{"clientId": "a1b2", "assumePkce": true}"#)?;
/// let oauth = OAuth::interactive(Browser::new()).options(&options)?;
/// # Ok::<(), mcp_dial::BoxError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The id of a client that you registered. See [`OAuth::client`](super::OAuth::client).
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// How the secret is sent. In JSON it is `client_secret_basic` or `client_secret_post`, or
    /// `basic` or `post` for short.
    pub secret_method: Option<SecretMethod>,
    /// See [`OAuth::client_metadata_url`](super::OAuth::client_metadata_url).
    pub client_metadata_url: Option<String>,
    /// See [`OAuth::issuer`](super::OAuth::issuer).
    pub issuer: Option<String>,
    /// See [`OAuth::scopes`](super::OAuth::scopes). In JSON it may also be one string.
    pub scopes: Vec<String>,
    /// See [`OAuth::redirect_uri`](super::OAuth::redirect_uri).
    pub redirect_uri: Option<String>,
    /// Short for the redirect URI `http://localhost:<port>/callback`. It is ignored beside
    /// `redirect_uri`, and by a [web host](super::OAuth::web).
    pub callback_port: Option<u16>,
    /// See [`OAuth::allow_private_addresses`](super::OAuth::allow_private_addresses).
    pub allow_private_addresses: Option<bool>,
    /// See [`OAuth::assume_pkce`](super::OAuth::assume_pkce).
    pub assume_pkce: Option<bool>,
    /// See [`OAuth::accept_issuer`](super::OAuth::accept_issuer).
    pub accept_issuer: Option<String>,
    /// See [`OAuth::resource`](super::OAuth::resource).
    pub resource: Option<bool>,
    /// See [`OAuth::parameters`](super::OAuth::parameters). In JSON, a value may also be a number
    /// or a boolean.
    pub parameters: BTreeMap<String, String>,
    /// See [`OAuth::offline_access`](super::OAuth::offline_access).
    pub offline_access: Option<bool>,
    unknown_keys: Vec<String>,
}

impl Options {
    /// Reads the object. An error names the key that is wrong, and never its value.
    pub fn from_json(object: &JsonObject) -> Result<Self> {
        let mut options = Self::default();
        for (key, value) in object.iter().filter(|(_, value)| !value.is_null()) {
            options.set(key, value).map_err(|expected| {
                invalid(format!("the OAuth setting `{}` must be {expected}", excerpt(key)))
            })?;
        }
        Ok(options)
    }

    /// The keys of the JSON that are no setting: mistakes, or another program's settings.
    pub fn unknown_keys(&self) -> &[String] {
        &self.unknown_keys
    }

    /// The error says what was expected.
    fn set(&mut self, key: &str, value: &Value) -> Result<(), &'static str> {
        let text = || value.as_str().map(|text| Some(text.to_owned())).ok_or("a string");
        let flag = || value.as_bool().map(Some).ok_or("true or false");
        match key {
            "clientId" => self.client_id = text()?,
            "clientSecret" => self.client_secret = text()?,
            "secretMethod" => {
                self.secret_method = match value.as_str() {
                    Some("") => None,
                    Some("basic" | BASIC) => Some(SecretMethod::Basic),
                    Some("post" | POST) => Some(SecretMethod::Post),
                    _ => return Err("client_secret_basic or client_secret_post"),
                }
            }
            "clientMetadataUrl" => self.client_metadata_url = text()?,
            "issuer" => self.issuer = text()?,
            "scopes" => self.scopes = scopes(value).ok_or("a list of strings")?,
            "redirectUri" => self.redirect_uri = text()?,
            "callbackPort" => {
                let port = value.as_u64().and_then(|port| port.try_into().ok());
                self.callback_port = Some(port.ok_or("a port, from 0 to 65535")?);
            }
            "allowPrivateAddresses" => self.allow_private_addresses = flag()?,
            "assumePkce" => self.assume_pkce = flag()?,
            "acceptIssuer" => self.accept_issuer = text()?,
            "resource" => self.resource = flag()?,
            "parameters" => self.parameters = parameters(value).ok_or("an object of strings")?,
            "offlineAccess" => self.offline_access = flag()?,
            _ => self.unknown_keys.push(key.to_owned()),
        }
        Ok(())
    }
}

fn scopes(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => Some(text.split_whitespace().map(str::to_owned).collect()),
        _ => Vec::deserialize(value).ok(),
    }
}

fn parameters(value: &Value) -> Option<BTreeMap<String, String>> {
    let as_text = |(name, value): (&String, &Value)| match value {
        Value::String(text) => Some((name.clone(), text.clone())),
        Value::Number(_) | Value::Bool(_) => Some((name.clone(), value.to_string())),
        _ => None,
    };
    value.as_object()?.iter().map(as_text).collect()
}

impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Object(object) => Self::from_json(&object).map_err(de::Error::custom),
            _ => Err(de::Error::custom("the OAuth settings must be an object")),
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("client_id", &self.client_id)
            .field("secret_method", &self.secret_method)
            .field("client_metadata_url", &self.client_metadata_url)
            .field("issuer", &self.issuer)
            .field("scopes", &self.scopes)
            .field("redirect_uri", &self.redirect_uri)
            .field("callback_port", &self.callback_port)
            .field("allow_private_addresses", &self.allow_private_addresses)
            .field("assume_pkce", &self.assume_pkce)
            .field("accept_issuer", &self.accept_issuer)
            .field("resource", &self.resource)
            .field("parameters", &self.parameters.keys())
            .field("offline_access", &self.offline_access)
            .finish_non_exhaustive()
    }
}
