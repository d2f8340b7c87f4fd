//! Checks an access token that is a JWT against the issuer's public keys, which it caches.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind as JwtError;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::resource::Rejection::{self, Invalid, Unchecked};
use crate::error::{Error, ErrorKind, Result};
use crate::oauth::IssuerKeys;
use crate::protocol::JsonObject;
use crate::util::lock;

/// How far the issuer's clock may be ahead of ours, in seconds.
const CLOCK_SKEW: u64 = 60;

/// What a caller's token says. It is the [detail](crate::server::Identity::detail) of an identity
/// that a [`ProtectedResource`](crate::server::ProtectedResource) has let in.
#[derive(Clone)]
pub struct Claims(JsonObject);

impl Claims {
    /// The user or program that the token is for (`sub`).
    pub fn subject(&self) -> &str {
        self.get("sub").and_then(Value::as_str).unwrap_or_default()
    }

    /// Whether this is among the token's scopes, which are in `scope` or `scp`.
    pub fn has_scope(&self, scope: &str) -> bool {
        ["scope", "scp"].into_iter().any(|name| match self.get(name) {
            Some(Value::String(scopes)) => {
                scopes.split_whitespace().any(|granted| granted == scope)
            }
            Some(Value::Array(scopes)) => scopes.iter().any(|granted| granted == scope),
            _ => false,
        })
    }

    /// Any claim, such as `email` or `groups`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }
}

/// Leaves out all but the subject, since claims may be personal.
impl fmt::Debug for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claims").field("subject", &self.subject()).finish_non_exhaustive()
    }
}

pub async fn verify(token: &str, keys: &Keys, audiences: &[String]) -> Result<Claims, Rejection> {
    // A shared secret proves nothing here: the issuer's keys are public.
    let header = jsonwebtoken::decode_header(token).ok();
    let header = header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac);
    let header = header.ok_or(Invalid("the token is not a JWT with a public-key signature"))?;

    let known = keys.current().await.map_err(Unchecked)?;
    let mut claims = decode(token, &header, &known, audiences);
    if claims.is_none() && !known.has_id(header.kid.as_deref()) {
        claims = decode(token, &header, &*keys.latest().await.map_err(Unchecked)?, audiences);
    }
    let claims = claims.ok_or(Invalid("none of the issuer's keys has signed the token"))??;
    if claims.subject().is_empty() {
        return Err(Invalid("the token has no subject"));
    }
    // Whoever stole such a token could otherwise use it without its key (RFC 9449, section 7.2).
    if claims.get("cnf").is_some() {
        return Err(Invalid("the token is bound to a key, and this server takes bearer tokens"));
    }
    Ok(claims)
}

/// `None` if no key has signed it.
fn decode(
    token: &str,
    header: &Header,
    keys: &KeySet,
    audiences: &[String],
) -> Option<Result<Claims, Rejection>> {
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["iss", "aud", "exp"]);
    validation.set_issuer(&[&keys.issuer]);
    validation.set_audience(audiences);
    validation.validate_nbf = true;
    // These two cancel out for `exp`, so that only `nbf` has leeway.
    (validation.leeway, validation.reject_tokens_expiring_in_less_than) = (CLOCK_SKEW, CLOCK_SKEW);

    keys.for_header(header).find_map(|key| {
        let error = match jsonwebtoken::decode(token, key, &validation) {
            Ok(token) => return Some(Ok(Claims(token.claims))),
            Err(error) => error,
        };
        Some(Err(Invalid(match error.kind() {
            JwtError::InvalidSignature => return None,
            JwtError::ExpiredSignature => "the token has expired",
            JwtError::ImmatureSignature => "the token is not valid yet",
            JwtError::InvalidIssuer => "the token is from another issuer",
            JwtError::InvalidAudience => "the token is for another audience",
            JwtError::MissingRequiredClaim(_) => "the token lacks one of iss, aud and exp",
            _ => "the token is malformed",
        })))
    })
}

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
        let has_just_failed = last_fetch
            .is_some_and(|fetch| fetch.outcome.is_err() && fetch.ended.elapsed() < RETRY_AFTER);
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
