//! The issuer's public keys, and when they are fetched again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey, Header};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use crate::error::{Error, ErrorKind, Result};
use crate::oauth::IssuerKeys;
use crate::util::lock;

/// The least time between two fetches. Anyone can send a token that names an unknown key.
const FETCH_INTERVAL: Duration = Duration::from_secs(2);
/// After a failed fetch, requests go by the old keys for this long before one waits for another.
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// How long keys outlive their lifetime while the issuer cannot be reached.
const OUTAGE_GRACE: Duration = Duration::from_secs(24 * 3600);
/// A token that names no key is tried with each.
const MAX_KEYS: usize = 100;

#[derive(Clone)]
pub struct Keys {
    pub source: IssuerKeys,
    pub lifetime: Duration,
    cache: Arc<Mutex<Cache>>,
    fetching: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Default)]
struct Cache {
    /// The newest keys, and when they came.
    keys: Option<(Instant, Arc<KeySet>)>,
    last_fetch: Option<Fetch>,
}

#[derive(Clone)]
struct Fetch {
    began: Instant,
    ended: Instant,
    outcome: Result<Arc<KeySet>>,
}

impl Keys {
    pub fn new(source: IssuerKeys) -> Self {
        let (cache, fetching) = Default::default();
        Self { source, lifetime: Duration::from_secs(600), cache, fetching }
    }

    /// The keys at hand, unless they are too old.
    pub async fn current(&self) -> Result<Arc<KeySet>> {
        let Cache { keys, last_fetch } = lock(&self.cache).clone();
        let usable_for = self.lifetime.saturating_add(OUTAGE_GRACE);
        let Some((fetched, keys)) = keys.filter(|(fetched, _)| fetched.elapsed() < usable_for)
        else {
            return self.latest().await;
        };
        let has_just_failed =
            last_fetch.is_some_and(|it| it.outcome.is_err() && it.ended.elapsed() < RETRY_AFTER);
        if fetched.elapsed() < self.lifetime || has_just_failed {
            return Ok(keys);
        }
        Ok(self.latest().await.unwrap_or(keys))
    }

    /// The keys from a fetch that begins after this call, which all who wait meanwhile share. An
    /// earlier one could miss a new key, and to refuse a good token makes its user log in again.
    pub async fn latest(&self) -> Result<Arc<KeySet>> {
        let asked = Instant::now();
        let turn = self.fetching.clone().lock_owned().await;
        let last = lock(&self.cache).last_fetch.clone();
        if let Some(last) = last {
            if last.began > asked || last.outcome.is_err() && last.ended > asked {
                return last.outcome;
            }
            sleep_until(last.began + FETCH_INTERVAL).await;
        }
        // In a task, so that callers who hang up cannot cause one fetch each.
        let this = self.clone();
        let fetch = tokio::spawn(async move {
            let _turn = turn;
            this.fetch().await
        });
        fetch.await.unwrap_or_else(|_| Err(Error::closed()))
    }

    async fn fetch(&self) -> Result<Arc<KeySet>> {
        let began = Instant::now();
        let fetched = self.source.fetch().await;
        let outcome = fetched.and_then(|(issuer, keys)| KeySet::read(issuer, &keys)).map(Arc::new);
        let (mut cache, ended) = (lock(&self.cache), Instant::now());
        match &outcome {
            Ok(keys) => cache.keys = Some((ended, keys.clone())),
            Err(error) => tracing::warn!(%error, "cannot fetch the issuer's keys"),
        }
        cache.last_fetch = Some(Fetch { began, ended, outcome: outcome.clone() });
        outcome
    }
}

pub struct KeySet {
    /// The issuer's name, as its metadata and its tokens spell it.
    pub issuer: String,
    keys: Vec<Key>,
}

struct Key {
    id: Option<String>,
    /// The only algorithm that it may be used with, if it names one.
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

impl KeySet {
    /// Leaves out keys for encryption, and those of a kind that cannot be read.
    fn read(issuer: String, members: &[Value]) -> Result<Self> {
        if members.len() > MAX_KEYS {
            let message = format!("the issuer has more keys than the limit of {MAX_KEYS}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let read = |member: &Value| {
            let jwk = Jwk::deserialize(member).ok();
            let jwk = jwk.filter(|_| member.get("use").is_none_or(|purpose| purpose == "sig"))?;
            let algorithm = member.get("alg").map(Algorithm::deserialize).transpose().ok()?;
            Some(Key { key: DecodingKey::from_jwk(&jwk).ok()?, id: jwk.common.key_id, algorithm })
        };
        Ok(Self { issuer, keys: members.iter().filter_map(read).collect() })
    }

    pub fn has_id(&self, id: Option<&str>) -> bool {
        id.is_some() && self.keys.iter().any(|key| key.id.as_deref() == id)
    }

    /// The keys that may have signed a token with this header.
    pub fn for_header(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fits = |key: &&Key| {
            (header.kid.is_none() || key.id == header.kid)
                && key.key.family() == header.alg.family()
                && key.algorithm.is_none_or(|algorithm| algorithm == header.alg)
        };
        self.keys.iter().filter(fits).map(|key| &key.key)
    }
}
