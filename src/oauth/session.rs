//! The credentials in use for one MCP server, and what a refusal of them calls for.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::Scopes;
use super::challenge::Demand;
use super::credentials::Credentials;
use super::discovery::Authority;
use super::gate::Gate;
use super::jose::{DPOP, Nonce, Signer, secret_header};
use super::pending::{Pending, Plan};
use super::renewal::{Cause, Need};
use super::settings::Context;
use crate::error::Result;
use crate::transport::{Attempt, Verdict};
use crate::util::lock;

pub(super) struct Session {
    pub context: Arc<Context>,
    pub endpoint: Url,
    /// Logins whose URL a web host has been given.
    pub pending: Mutex<Vec<Pending>>,
    state: Mutex<State>,
    nonce: Nonce,
    /// Two gates, so that a token can be refreshed while a person ponders a login for more scopes.
    renewals: Gate<Need, Option<Arc<Plan>>>,
    logins: Gate<Need, ()>,
}

#[derive(Clone, Default)]
pub(super) struct State {
    /// Counts changes, so that work which waited its turn can tell that it is no longer needed.
    pub epoch: u64,
    pub held: Option<Arc<Held>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Store,
    Refresh,
    Grant,
}

pub(super) struct Held {
    pub authority: Arc<Authority>,
    pub credentials: Credentials,
    /// The scopes that were granted, and those that were asked for in vain.
    pub scopes: Scopes,
    /// Whether a login has asked for those again, in place of this token.
    pub scopes_passed_on: AtomicBool,
    pub unsaved: AtomicBool,
    source: Source,
    header: HeaderValue,
    dpop_key: Option<Signer>,
    accepted: AtomicBool,
    early_renewal_failed: AtomicBool,
}

impl Session {
    pub fn new(context: Arc<Context>, endpoint: Url) -> Self {
        Self {
            context,
            endpoint,
            pending: Mutex::default(),
            state: Mutex::default(),
            nonce: Nonce::default(),
            renewals: Gate::new(),
            logins: Gate::new(),
        }
    }

    pub fn state(&self) -> State {
        lock(&self.state).clone()
    }

    pub fn change(&self, edit: impl FnOnce(&mut Option<Arc<Held>>)) {
        let mut state = lock(&self.state);
        edit(&mut state.held);
        state.epoch += 1;
    }

    /// Puts credentials to use, and saves those that are new. The store's lock must be held.
    pub async fn adopt(
        &self,
        authority: &Arc<Authority>,
        credentials: Credentials,
        source: Source,
        asked: &Scopes,
    ) -> Result<()> {
        let Credentials { token_type, access_token, dpop_key, scopes, .. } = &credentials;
        let dpop_key = dpop_key.as_deref().filter(|_| token_type == "DPoP");
        let held = Arc::new(Held {
            authority: authority.clone(),
            header: secret_header(&format!("{token_type} {}", access_token.secret()))?,
            dpop_key: dpop_key.map(Signer::from_dpop_key).transpose()?,
            scopes: scopes | asked,
            scopes_passed_on: AtomicBool::new(false),
            unsaved: AtomicBool::new(false),
            accepted: AtomicBool::new(false),
            early_renewal_failed: AtomicBool::new(false),
            credentials,
            source,
        });
        // A caller that got to use the token might end the process, so saving comes first.
        let saved = if source == Source::Store { Ok(()) } else { self.save(&held).await };
        self.change(|old| *old = Some(held));
        saved
    }

    pub async fn save(&self, held: &Held) -> Result<()> {
        let saved = self.context.save(&held.authority.key, &held.credentials).await;
        held.unsaved.store(saved.is_err(), Relaxed);
        saved
    }

    pub fn forget(&self) {
        lock(&self.pending).clear();
        self.change(|held| *held = None);
    }

    pub async fn authorize(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<HeaderMap> {
        if !is_goodbye(attempt) {
            self.maintain().await;
        }
        let mut headers = HeaderMap::new();
        if let Some(held) = self.state().held {
            headers.insert(AUTHORIZATION, held.header.clone());
            if let Some(key) = &held.dpop_key {
                let token = Some(held.credentials.access_token.secret().as_str());
                headers
                    .insert(DPOP, key.dpop_proof(attempt.method, attempt.url, &self.nonce, token)?);
            }
        }
        Ok(headers)
    }

    /// Renews a token that is about to expire, or saves one that could not be saved. If that
    /// fails the token is sent all the same: it may still be good, and if not, the 401 tries again.
    async fn maintain(self: &Arc<Self>) {
        let State { epoch, held: Some(held) } = self.state() else { return };
        let cause = if held.credentials.is_expiring() && !held.early_renewal_failed.load(Relaxed) {
            Cause::Expiring
        } else if held.unsaved.load(Relaxed) {
            Cause::Unsaved
        } else {
            return;
        };
        let need = Need { epoch, cause, demand: Demand::default() };
        let outcome = self.renewals.run(need.clone(), self.clone().renew(need)).await;
        if cause == Cause::Expiring {
            held.early_renewal_failed.store(!matches!(outcome, Ok(None)), Relaxed);
        }
        if let Err(error) = outcome {
            tracing::warn!(%error, "could not keep the credentials up to date");
        }
    }

    pub fn observe(&self, verdict: &Verdict<'_>) {
        self.nonce.update(verdict.headers);
        if let Some(held) = &lock(&self.state).held
            && verdict.sent.get(AUTHORIZATION) == Some(&held.header)
        {
            held.accepted.store(true, Relaxed);
        }
    }

    pub async fn challenged(
        self: &Arc<Self>,
        attempt: &Attempt<'_>,
        verdict: &Verdict<'_>,
    ) -> Result<bool> {
        let mut demand = Demand::parse(verdict.headers);
        if self.nonce.update(verdict.headers) && demand.new_nonce && verdict.sent.contains_key(DPOP)
        {
            return Ok(true);
        }
        if verdict.status == StatusCode::FORBIDDEN && !demand.insufficient_scope {
            return Ok(false);
        }
        let State { epoch, held } = self.state();
        if held.as_ref().map(|held| &held.header) != verdict.sent.get(AUTHORIZATION) {
            return Ok(true);
        }
        if let Some(held) = &held
            && demand.insufficient_scope
            && demand.scopes.is_empty()
            && self.context.settings.scopes.is_none()
        {
            demand.scopes.clone_from(&held.authority.default_scopes);
        }
        let cause = diagnose(held.as_deref(), &demand, attempt.refusals);
        let Some(cause) = cause.filter(|_| !is_goodbye(attempt)) else { return Ok(false) };

        let need = Need { epoch, cause, demand };
        match self.renewals.run(need.clone(), self.clone().renew(need.clone())).await? {
            None => Ok(true),
            Some(plan) if plan.opens_a_page() && !attempt.interactive => Ok(false),
            Some(plan) => {
                self.logins.run(need, self.clone().log_in(epoch, plan)).await.map(|()| true)
            }
        }
    }
}

/// The process may be about to end, which is no time to spend a refresh token.
fn is_goodbye(attempt: &Attempt<'_>) -> bool {
    attempt.method == Method::DELETE
}

/// Why the held token was refused, or `None` if another one would fare no better.
fn diagnose(held: Option<&Held>, demand: &Demand, refusals: u32) -> Option<Cause> {
    let Some(held) = held else { return Some(Cause::Refused) };
    if demand.insufficient_scope {
        return (!demand.scopes.is_subset(&held.scopes)).then_some(Cause::MoreScopes);
    }
    let never_worked = refusals > 0 && !held.accepted.load(Relaxed);
    match held.source {
        Source::Grant if never_worked => None,
        Source::Refresh if never_worked => Some(Cause::RefreshRefused),
        _ => Some(Cause::Refused),
    }
}
