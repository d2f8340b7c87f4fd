//! The token in use for one MCP server.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use crate::error::Result;
use crate::oauth::client::{DPOP, Nonce, Signer, secret_header};
use crate::oauth::context::Context;
use crate::oauth::discovery::Authority;
use crate::oauth::http::{is_secure, server_name};
use crate::oauth::scopes::Scopes;
use crate::oauth::store::{Credentials, StoreKey};
use crate::util::lock;

/// The token in use for one MCP server. A new one is saved before it is used.
pub(crate) struct ActiveToken {
    pub context: Arc<Context>,
    pub endpoint: Url,
    /// The MCP server's DPoP nonce.
    pub nonce: Nonce,
    state: Mutex<TokenState>,
}

#[derive(Clone, Default)]
pub(crate) struct TokenState {
    /// Counts changes, so that work which had to wait can tell that it is no longer needed.
    pub generation: u64,
    /// Counts the changes after which the user behind the token may be another.
    pub identity: u64,
    pub token: Option<Arc<Token>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    Store,
    Import,
    Refresh,
    Grant,
}

/// Credentials, with what has been learned while using them.
pub(crate) struct Token {
    pub key: StoreKey,
    pub credentials: Credentials,
    /// `None` until the server has refused a request in this run, and so named its issuer.
    pub authority: Option<Arc<Authority>>,
    pub source: Source,
    pub header: HeaderValue,
    /// The scopes that were granted, and those that were asked for and not granted.
    pub scopes: Scopes,
    /// Whether a login that was to replace this token has asked for those again.
    pub scopes_retried: AtomicBool,
    pub unsaved: AtomicBool,
    /// Whether the server has taken it at least once.
    pub accepted: AtomicBool,
    pub early_renewal_failed: AtomicBool,
    dpop_key: Option<Signer>,
}

impl Token {
    fn new(key: StoreKey, credentials: Credentials, source: Source) -> Result<Self> {
        let Credentials { token_type, access_token, dpop_key, scopes, .. } = &credentials;
        let dpop_key = dpop_key.as_deref().filter(|_| token_type == "DPoP");
        Ok(Self {
            header: secret_header(&format!("{token_type} {}", access_token.secret()))?,
            dpop_key: dpop_key.map(Signer::from_dpop_key).transpose()?,
            scopes: scopes.clone(),
            authority: None,
            scopes_retried: AtomicBool::new(false),
            unsaved: AtomicBool::new(false),
            accepted: AtomicBool::new(false),
            early_renewal_failed: AtomicBool::new(false),
            key,
            credentials,
            source,
        })
    }

    /// Identifies the login. A refresh or a step-up keeps it, also one by another process.
    fn login(&self) -> (&StoreKey, Option<&str>) {
        (&self.key, self.credentials.login_id.as_deref())
    }
}

impl ActiveToken {
    pub fn new(context: Arc<Context>, endpoint: Url) -> Self {
        Self { context, endpoint, nonce: Nonce::default(), state: Mutex::default() }
    }

    pub fn state(&self) -> TokenState {
        lock(&self.state).clone()
    }

    pub fn change(&self, edit: impl FnOnce(&mut Option<Arc<Token>>)) {
        let mut state = lock(&self.state);
        let before = state.token.clone();
        edit(&mut state.token);
        state.generation += 1;
        if before.as_deref().map(Token::login) != state.token.as_deref().map(Token::login) {
            state.identity += 1;
        }
    }

    /// The headers that authorize one request.
    pub fn headers(&self, method: &Method, url: &Url) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(token) = self.state().token {
            headers.insert(AUTHORIZATION, token.header.clone());
            if let Some(key) = &token.dpop_key {
                let access_token = Some(token.credentials.access_token.secret().as_str());
                headers.insert(DPOP, key.dpop_proof(method, url, &self.nonce, access_token)?);
            }
        }
        Ok(headers)
    }

    /// Takes the newest token that an earlier run stored for this server, with no request. It runs
    /// before the first request, so `generation` and `identity` need not change.
    pub async fn restore(&self) -> Result<()> {
        if !is_secure(&self.endpoint) {
            return Ok(());
        }
        let _not_logging_out = self.context.in_use.read().await;
        let mut entries = self.context.entries_covering(&self.endpoint).await?;
        entries.retain(|(key, credentials)| credentials.are_for(key, &self.endpoint));
        if let Some((key, newest)) = entries.into_iter().max_by_key(|(_, entry)| entry.obtained_at)
        {
            let token = Arc::new(Token::new(key, newest, Source::Store)?);
            lock(&self.state).token.get_or_insert(token);
        }
        Ok(())
    }

    /// Puts credentials to use, and saves those that are new. The store's lock must be held.
    pub async fn adopt(
        &self,
        authority: &Arc<Authority>,
        mut credentials: Credentials,
        source: Source,
        asked: &Scopes,
    ) -> Result<()> {
        let is_new_server = !credentials.are_for(&authority.key, &self.endpoint);
        if is_new_server {
            credentials.servers.insert(server_name(&self.endpoint));
        }
        let mut token = Token::new(authority.key.clone(), credentials, source)?;
        token.authority = authority.resource.is_some().then(|| authority.clone());
        token.scopes.extend(asked.iter().cloned());

        // Save first: a caller that gets to use the token might end the process.
        let mut saved = Ok(());
        if source != Source::Store {
            saved = self.save(&token).await;
        } else if is_new_server {
            // If this fails, the next run only needs a 401 to find the token.
            let _ = self.context.save(&token.key, &token.credentials).await;
        }
        self.change(|old| *old = Some(Arc::new(token)));
        saved
    }

    /// Like `adopt`, for credentials that were obtained without holding the store's lock.
    pub async fn lock_and_adopt(
        &self,
        authority: &Arc<Authority>,
        credentials: Credentials,
        source: Source,
        asked: &Scopes,
    ) -> Result<()> {
        let _lock = self.context.lock(&authority.key).await?;
        let old = self.context.load(&authority.key).await?;
        self.adopt(authority, credentials.replacing(old), source, asked).await
    }

    pub async fn save(&self, token: &Token) -> Result<()> {
        let saved = self.context.save(&token.key, &token.credentials).await;
        token.unsaved.store(saved.is_err(), Relaxed);
        saved
    }
}
