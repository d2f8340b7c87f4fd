//! What is kept between runs. These types are the format of the token file, so fields may be added
//! but never renamed, removed or made required.

use std::fmt;

use oauth2::{AccessToken, ClientSecret, RefreshToken};
use serde::{Deserialize, Serialize};

use super::{Scopes, unix_time};
use crate::protocol::JsonObject;

/// What [`Credentials`] are filed under.
///
/// It may gain members, so a [`TokenStore`](super::TokenStore) goes by all of it, for instance by
/// its JSON. That holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StoreKey {
    /// The authorization server that issued them.
    pub issuer: String,
    /// The MCP server that they were issued for.
    pub resource: String,
    /// `authorization_code`, `client_credentials`, `workload` or `enterprise`.
    pub grant: String,
    /// The id of the `OAuth`'s registered client, or else the URL of its metadata document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
}

/// The tokens for one server, with all that it takes to renew them.
///
/// A [`TokenStore`](super::TokenStore) keeps them as JSON, through `Serialize` and `Deserialize`.
/// That form holds the secrets, and every later release can read it. `Debug` shows none.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) registration: Option<Registration>,
    pub(super) access_token: AccessToken,
    pub(super) token_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) refresh_token: Option<RefreshToken>,
    #[serde(default)]
    pub(super) scopes: Scopes,
    pub(super) obtained_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) expires_in: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dpop_key: Option<String>,
    #[serde(flatten)]
    pub(super) extra: JsonObject,
}

/// The outcome of dynamic registration. What the caller configured is never stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Registration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<ClientSecret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret_expires_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_endpoint_auth_method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_uri: Option<String>,
    #[serde(flatten)]
    pub extra: JsonObject,
}

impl Credentials {
    /// Whether the access token is in its last minute, or the last quarter of a short life.
    pub(super) fn is_expiring(&self) -> bool {
        self.expires_in.is_some_and(|life| {
            unix_time() >= self.obtained_at.saturating_add(life - (life / 4).min(60))
        })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("scopes", &self.scopes)
            .field("obtained_at", &self.obtained_at)
            .field("expires_in", &self.expires_in)
            .finish_non_exhaustive()
    }
}
