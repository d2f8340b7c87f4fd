//! The settings for one provider, as a config file gives them.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// The `oauth` object of a config entry. [`OAuth::options`](super::OAuth::options) applies it.
///
/// The keys are these fields in camelCase. Other keys are ignored, and a field that is absent or
/// empty changes nothing. `Debug` hides the secret.
///
/// ```
/// use mcp_dial::oauth::{Browser, OAuth, Options};
///
/// let options: Options = serde_json::from_str(r#"{"clientId": "a1b2", "assumePkce": true}"#)?;
/// let oauth = OAuth::interactive(Browser::new()).options(&options)?;
/// # Ok::<(), mcp_dial::BoxError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Options {
    /// The id of a client that you registered. See [`OAuth::client`](super::OAuth::client).
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// See [`OAuth::scopes`](super::OAuth::scopes).
    pub scopes: Vec<String>,
    /// See [`OAuth::redirect_uri`](super::OAuth::redirect_uri).
    pub redirect_uri: Option<String>,
    /// Short for the redirect URI `http://localhost:<port>/callback`. It is ignored beside
    /// `redirect_uri`, and by a [web host](super::OAuth::web).
    pub callback_port: Option<u16>,
    /// See [`OAuth::assume_pkce`](super::OAuth::assume_pkce).
    pub assume_pkce: Option<bool>,
    /// See [`OAuth::accept_issuer`](super::OAuth::accept_issuer).
    pub accept_issuer: Option<String>,
    /// See [`OAuth::resource`](super::OAuth::resource).
    pub resource: Option<bool>,
    /// See [`OAuth::parameters`](super::OAuth::parameters). In JSON, a value may also be a number
    /// or a boolean.
    #[serde(deserialize_with = "scalars_as_text")]
    pub parameters: BTreeMap<String, String>,
    /// See [`OAuth::offline_access`](super::OAuth::offline_access).
    pub offline_access: Option<bool>,
}

fn scalars_as_text<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let as_text = |(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(D::Error::custom(format!("the parameter `{name}` must be a string"))),
    };
    BTreeMap::<String, Value>::deserialize(deserializer)?.into_iter().map(as_text).collect()
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("client_id", &self.client_id)
            .field("scopes", &self.scopes)
            .field("redirect_uri", &self.redirect_uri)
            .field("callback_port", &self.callback_port)
            .field("assume_pkce", &self.assume_pkce)
            .field("accept_issuer", &self.accept_issuer)
            .field("resource", &self.resource)
            .field("parameters", &self.parameters.keys())
            .field("offline_access", &self.offline_access)
            .finish_non_exhaustive()
    }
}
