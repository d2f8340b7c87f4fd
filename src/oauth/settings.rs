//! What the caller chose, and the state that all servers of one `OAuth` share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::{RwLock, watch};

use super::credentials::{Credentials, StoreKey};
use super::discovery::same_issuer;
use super::fetch::Fetcher;
use super::grant::{Grant, Machine};
use super::registration::RegisteredClient;
use super::store::{MemoryStore, TokenStore};
use super::{Scopes, refused};
use crate::error::{BoxError, Error, ErrorKind, Result, excerpt};

#[derive(Clone)]
pub(super) struct Settings {
    pub grant: Grant,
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
}

impl Settings {
    pub fn new(grant: Grant, client: Option<RegisteredClient>) -> Self {
        Self {
            grant,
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
        }
    }

    /// Where the identity that is configured here files its credentials for one server.
    pub fn key(&self, issuer: &str, resource: &str) -> StoreKey {
        let registered = self.client.as_ref().map(|client| &client.id);
        StoreKey {
            issuer: issuer.to_owned(),
            resource: resource.to_owned(),
            grant: self.grant.name().to_owned(),
            client: registered.or(self.metadata_url.as_ref()).cloned(),
        }
    }

    fn owns(&self, key: &StoreKey) -> bool {
        *key == self.key(&key.issuer, &key.resource)
            && self.issuer.as_ref().is_none_or(|issuer| same_issuer(issuer, &key.issuer))
    }
}

pub(super) struct Context {
    pub settings: Settings,
    /// Closes when the last clone of the `OAuth` is dropped.
    pub alive: watch::Receiver<()>,
    store: Arc<dyn TokenStore>,
    issuer: OnceLock<String>,
    /// Shared by all who hold a key's lock. Logging out takes it alone, since a token that is on
    /// its way may be for a key that the store does not list yet.
    in_use: RwLock<()>,
}

impl Context {
    pub fn new(settings: Settings, alive: watch::Receiver<()>) -> Self {
        Self {
            store: settings.store.clone().unwrap_or_else(|| Arc::new(MemoryStore::new())),
            issuer: settings.issuer.clone().map_or_else(OnceLock::new, OnceLock::from),
            in_use: RwLock::default(),
            settings,
            alive,
        }
    }

    pub fn choose_issuer<'a>(&self, named: &'a [String]) -> Result<&'a str> {
        let first =
            named.first().ok_or_else(|| refused("the server names no authorization server"))?;
        let Some(bound) = self.issuer.get() else { return Ok(first) };
        let found = named.iter().find(|issuer| same_issuer(issuer, bound));
        found.map(String::as_str).ok_or_else(|| {
            let (bound, first) = (excerpt(bound), excerpt(first));
            refused(format!(
                "the credentials are for the issuer {bound}, but the server names {first}"
            ))
        })
    }

    /// Ties credentials of the caller's to the first issuer that sees them.
    pub fn bind_issuer(&self, issuer: &str) -> Result<()> {
        let has_credentials = self.settings.client.is_some()
            || matches!(self.settings.grant, Grant::Machine(Machine::Workload(_)));
        if has_credentials {
            self.issuer.get_or_init(|| issuer.to_owned());
        }
        self.choose_issuer(&[issuer.to_owned()]).map(drop)
    }

    /// Removes this identity's entries, with no renewal under way from `forget_held` to the end.
    pub async fn log_out(&self, forget_held: impl FnOnce()) -> Result<()> {
        let _alone = self.in_use.write().await;
        forget_held();
        let keys = self.ask_store("read", 1, self.store.keys()).await?;
        for key in keys.iter().filter(|key| self.settings.owns(key)) {
            let _turn = self.lock_in_store(key).await?;
            self.remove(key).await?;
        }
        Ok(())
    }

    pub async fn lock(&self, key: &StoreKey) -> Result<impl Send + use<'_>> {
        Ok((self.in_use.read().await, self.lock_in_store(key).await?))
    }

    async fn lock_in_store(&self, key: &StoreKey) -> Result<Box<dyn Send>> {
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
            Error::caused_by(ErrorKind::Io, what, &*error).with_may_have_run(false)
        })
    }
}
