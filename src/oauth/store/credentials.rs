//! What is kept between runs. These types are the format of the token file, so fields may be added
//! but never renamed, removed or made required.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use oauth2::{AccessToken, ClientSecret, CsrfToken, RefreshToken};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::oauth::http::{covers, server_name};
use crate::oauth::scopes::{Scopes, split_scopes};
use crate::protocol::JsonObject;

/// What [`Credentials`] are filed under.
///
/// It may gain members, so a [`TokenStore`](crate::oauth::TokenStore) goes by all of it, for instance by
/// its JSON. That holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StoreKey {
    /// The authorization server that issued them.
    pub issuer: String,
    /// The MCP server that they were issued for.
    pub resource: String,
    /// `authorization_code` (any login by a person), `client_credentials`, `workload` or `enterprise`.
    pub grant: String,
    /// The id of the `OAuth`'s registered client, or else the URL of its metadata document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
}

/// The tokens for one server, with all that it takes to renew them.
///
/// A [`TokenStore`](crate::oauth::TokenStore) keeps them as JSON, through `Serialize` and `Deserialize`.
/// That form holds the secrets, and every later release can read it. `Debug` shows none.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) registration: Option<Registration>,
    pub(crate) access_token: AccessToken,
    pub(crate) token_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) refresh_token: Option<RefreshToken>,
    #[serde(default)]
    pub(crate) scopes: Scopes,
    pub(crate) obtained_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires_in: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dpop_key: Option<String>,
    /// The servers below the resource's URL whose metadata has named it as their resource.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) servers: BTreeSet<String>,
    /// Whether a login that was to replace these tokens has asked for their scopes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) scopes_retried: bool,
    /// Scopes that the server has asked for since, which the next explicit login adds.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) missing_scopes: Scopes,
    /// Tells one login or import from the next, and so perhaps one user from another. A refresh
    /// and a step-up keep it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) login_id: Option<String>,
    #[serde(flatten)]
    pub(crate) extra: JsonObject,
}

/// The outcome of dynamic registration. What the caller configured is never stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Registration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<ClientSecret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret_expires_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_endpoint_auth_method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_uri: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub scopes: Scopes,
    #[serde(flatten)]
    pub extra: JsonObject,
}

impl Credentials {
    /// A bearer token that you got elsewhere, for [`OAuth::import`](crate::oauth::OAuth::import).
    pub fn new(access_token: impl Into<String>) -> Self {
        Self {
            client_id: None,
            registration: None,
            access_token: AccessToken::new(access_token.into()),
            token_type: "Bearer".into(),
            refresh_token: None,
            scopes: Scopes::new(),
            obtained_at: unix_time(),
            expires_in: None,
            dpop_key: None,
            servers: BTreeSet::new(),
            scopes_retried: false,
            missing_scopes: Scopes::new(),
            login_id: None,
            extra: JsonObject::new(),
        }
    }

    /// Adds the refresh token. It works only for the client that it was issued to, so name that
    /// with [`with_client_id`](Self::with_client_id) or [`OAuth::client`](crate::oauth::OAuth::client).
    #[must_use]
    pub fn with_refresh_token(mut self, token: impl Into<String>) -> Self {
        self.refresh_token = Some(RefreshToken::new(token.into()));
        self
    }

    /// Says how long the access token is good for, from now.
    #[must_use]
    pub fn with_expires_in(mut self, lifetime: Duration) -> Self {
        (self.obtained_at, self.expires_in) = (unix_time(), Some(lifetime.as_secs()));
        self
    }

    /// Says which scopes were granted.
    #[must_use]
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.scopes = split_scopes(scopes);
        self
    }

    /// Names the client that the tokens were issued to.
    #[must_use]
    pub fn with_client_id(mut self, id: impl Into<String>) -> Self {
        self.client_id = Some(id.into());
        self
    }

    /// Adds the secret that this client got when it registered itself. It is stored too.
    #[must_use]
    pub fn with_client_secret(mut self, secret: impl Into<String>) -> Self {
        self.registration.get_or_insert_default().client_secret =
            Some(ClientSecret::new(secret.into()));
        self
    }

    /// Keeps those members of the replaced entry that do not belong to its tokens.
    pub(crate) fn replacing(self, old: Option<Self>) -> Self {
        match old {
            Some(Self { servers, extra, .. }) => Self { servers, extra, ..self },
            None => self,
        }
    }

    /// Whether these, filed under `key`, are known to be for the server at `endpoint`. A server
    /// below the resource's URL may have a resource of its own, so it must have named this one.
    pub(crate) fn are_for(&self, key: &StoreKey, endpoint: &Url) -> bool {
        let name = server_name(endpoint);
        let is_the_resource = Url::parse(&key.resource).is_ok_and(|url| server_name(&url) == name);
        covers(&key.resource, endpoint) && (is_the_resource || self.servers.contains(&name))
    }

    /// Whether the access token is in its last minute, or the last quarter of a short life.
    pub(crate) fn is_expiring(&self) -> bool {
        self.expires_in.is_some_and(|life| {
            unix_time() >= self.obtained_at.saturating_add(life - (life / 4).min(60))
        })
    }
}

pub(crate) fn new_login_id() -> Option<String> {
    Some(CsrfToken::new_random().into_secret())
}

pub(crate) fn unix_time() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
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
