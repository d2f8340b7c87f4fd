//! What all servers of one `OAuth` share: its settings, its issuer, and its entries in the store.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::client::RegisteredClient;
use super::error::refused;
use super::http::{Fetcher, covers, same_issuer};
use super::scopes::Scopes;
use super::store::{Credentials, MemoryStore, StoreKey, TokenStore};
use crate::error::{BoxError, Error, ErrorKind, Result, excerpt};

/// What the caller chose, apart from the grant. Each field is documented at its setter in `OAuth`.
#[derive(Clone)]
pub(crate) struct Settings {
    pub client: Option<RegisteredClient>,
    pub metadata_url: Option<String>,
    pub client_name: String,
    pub issuer: Option<String>,
    pub scopes: Option<Scopes>,
    pub store: Option<Arc<dyn TokenStore>>,
    pub prefer_dpop: bool,
    pub allow_private: bool,
    pub login_timeout: Duration,
    pub fetcher: Fetcher,

    pub assume_pkce: bool,
    pub accept_issuer: Option<String>,
    pub send_resource: bool,
    pub parameters: BTreeMap<String, String>,
    pub offline_access: bool,
    pub redirect_uri: Option<String>,
}

impl Settings {
    pub fn new(client: Option<RegisteredClient>) -> Self {
        Self {
            client,
            metadata_url: None,
            client_name: env!("CARGO_PKG_NAME").into(),
            issuer: None,
            scopes: None,
            store: None,
            prefer_dpop: false,
            allow_private: false,
            login_timeout: Duration::from_secs(300),
            fetcher: Fetcher::default(),
            assume_pkce: false,
            accept_issuer: None,
            send_resource: true,
            parameters: BTreeMap::new(),
            offline_access: true,
            redirect_uri: None,
        }
    }
}

/// The settings of one `OAuth`, with its issuer and its view of the store.
pub(crate) struct Context {
    pub settings: Settings,
    /// Cancelled when the last clone of the `OAuth` is dropped.
    pub dropped: CancellationToken,
    /// Held for reading by all who take a token from the store or put one there. Logging out holds
    /// it for writing, since a token that is on its way may be for a key that is not listed yet.
    pub in_use: RwLock<()>,
    /// The caller's store, or else one in memory.
    pub store: Arc<dyn TokenStore>,
    grant_name: &'static str,
    issuer: OnceLock<String>,
}

impl Context {
    pub fn new(settings: Settings, grant_name: &'static str) -> Self {
        Self {
            store: settings.store.clone().unwrap_or_else(|| Arc::new(MemoryStore::new())),
            issuer: settings.issuer.clone().map_or_else(OnceLock::new, OnceLock::from),
            in_use: RwLock::default(),
            dropped: CancellationToken::new(),
            settings,
            grant_name,
        }
    }

    /// The first of the issuers that the server at `endpoint` has `named` which may be used.
    pub async fn choose_issuer<'a>(&self, endpoint: &Url, named: &'a [String]) -> Result<&'a str> {
        let first =
            named.first().ok_or_else(|| refused("the server names no authorization server"))?;
        let bound = match self.issuer.get() {
            Some(issuer) => vec![issuer.clone()],
            None => self.stored_issuers(endpoint).await?,
        };
        let Some(expected) = bound.first() else { return Ok(first) };
        let found =
            named.iter().find(|issuer| bound.iter().any(|bound| same_issuer(issuer, bound)));
        found.map(String::as_str).ok_or_else(|| other_issuer(expected, first))
    }

    /// Ties the caller's client or workload JWT to the first issuer that sees it. Once a token is
    /// saved, the store keeps that tie for later runs.
    pub fn bind_issuer(&self, issuer: &str) -> Result<()> {
        if !self.has_own_credentials() {
            return Ok(());
        }
        let bound = self.issuer.get_or_init(|| issuer.to_owned());
        if same_issuer(bound, issuer) { Ok(()) } else { Err(other_issuer(bound, issuer)) }
    }

    fn has_own_credentials(&self) -> bool {
        self.settings.client.is_some() || self.grant_name == "workload"
    }

    /// The issuers that earlier runs have shown the caller's credentials to.
    async fn stored_issuers(&self, endpoint: &Url) -> Result<Vec<String>> {
        let keys = match &self.settings.client {
            _ if !self.has_own_credentials() => return Ok(Vec::new()),
            None => self.keys().await?,
            Some(client) => {
                // Unrelated providers may use one id, such as `mcp`. With no secret to protect, a
                // client is therefore tied to an issuer for each server alone.
                let is_secret = !client.is_public() || self.grant_name == "workload";
                let mut keys = self.ask_store("read", 1, self.store.keys()).await?;
                keys.retain(|key| {
                    key.client.as_ref() == Some(&client.id)
                        && (is_secret || covers(&key.resource, endpoint))
                });
                keys
            }
        };
        Ok(keys.into_iter().map(|key| key.issuer).collect())
    }

    /// Where this identity files its credentials for one server.
    pub fn key(&self, issuer: &str, resource: &str) -> StoreKey {
        let registered = self.settings.client.as_ref().map(|client| &client.id);
        StoreKey {
            issuer: issuer.to_owned(),
            resource: resource.to_owned(),
            grant: self.grant_name.to_owned(),
            client: registered.or(self.settings.metadata_url.as_ref()).cloned(),
        }
    }

    /// The keys of this identity that are in the store.
    pub async fn keys(&self) -> Result<Vec<StoreKey>> {
        let mut keys = self.ask_store("read", 1, self.store.keys()).await?;
        let issuer = self.settings.issuer.as_ref();
        keys.retain(|key| {
            *key == self.key(&key.issuer, &key.resource)
                && issuer.is_none_or(|issuer| same_issuer(issuer, &key.issuer))
        });
        Ok(keys)
    }

    /// This identity's entries whose resource is `endpoint` or a path above it.
    pub async fn entries_covering(&self, endpoint: &Url) -> Result<Vec<(StoreKey, Credentials)>> {
        let mut entries = Vec::new();
        for key in self.keys().await? {
            if covers(&key.resource, endpoint) {
                entries.extend(self.load(&key).await?.map(|credentials| (key, credentials)));
            }
        }
        Ok(entries)
    }

    pub async fn lock(&self, key: &StoreKey) -> Result<impl Send + use<'_>> {
        Ok((self.in_use.read().await, self.lock_in_store(key).await?))
    }

    /// For a caller who already holds `in_use`.
    pub async fn lock_in_store(&self, key: &StoreKey) -> Result<Box<dyn Send>> {
        // The holder may be waiting for several requests of its own.
        self.ask_store("lock", 4, self.store.lock(key)).await
    }

    pub async fn load(&self, key: &StoreKey) -> Result<Option<Credentials>> {
        self.ask_store("read", 1, self.store.load(key)).await
    }

    pub async fn save(&self, key: &StoreKey, credentials: &Credentials) -> Result<()> {
        self.ask_store("write to", 1, self.store.save(key, credentials)).await
    }

    pub async fn remove(&self, key: &StoreKey) -> Result<()> {
        self.ask_store("write to", 1, self.store.remove(key)).await
    }

    async fn ask_store<T>(
        &self,
        verb: &str,
        timeouts: u32,
        answer: BoxFuture<'_, Result<T, BoxError>>,
    ) -> Result<T> {
        let limit = self.settings.fetcher.timeout.saturating_mul(timeouts);
        let answer = tokio::time::timeout(limit, answer).await;
        answer.unwrap_or_else(|_| Err(format!("no answer in {limit:?}").into())).map_err(|error| {
            let what = format!("could not {verb} the token store");
            Error::caused_by(ErrorKind::Io, what, error).with_may_have_run(false)
        })
    }
}

fn other_issuer(bound: &str, named: &str) -> Error {
    let (bound, named) = (excerpt(bound), excerpt(named));
    refused(format!(
        "the credentials are for the issuer {bound}, but the server names {named}; they were not \
         sent, and if they do belong to that issuer, set it as `issuer`"
    ))
}
