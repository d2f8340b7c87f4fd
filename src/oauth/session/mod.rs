//! Decides, for one MCP server, when to renew its token and when to log in.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use http::header::AUTHORIZATION;
use http::{HeaderMap, Method, StatusCode};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::address::origin;
use super::challenge::Challenge;
use super::context::Context;
use super::credentials::{Credentials, new_login_id};
use super::discovery::Authority;
use super::errors::refused;
use super::gate::{Gate, run_to_end};
use super::grant::Grant;
use super::jose::DPOP;
use super::login::{LoggedIn, LoginRequired, LoginStatus};
use super::machine;
use super::pending::Pending;
use super::plan::{Plan, Purpose};
use super::probe::Probe;
use super::prompt::prompt;
use super::redirect::Callback;
use super::renewal::{Cause, Need, Next, renew, select_scopes, take_wanted_scopes};
use super::scopes::{Scopes, join_scopes};
use super::slot::{Slot, Source, State, Token};
use super::web::WebLogins;
use crate::error::{Result, excerpt};
use crate::transport::{Attempt, Verdict};
use crate::util::lock;

/// As many requests as a transport makes before it gives up.
const MAX_PROBES: u32 = 5;

pub(super) struct Session {
    pub slot: Slot,
    grant: Grant,
    restored: OnceCell<()>,
    web_logins: WebLogins,
    /// Renewals have a gate of their own, so that they go on while a login waits for a person.
    renewals: Gate<Need, Next>,
    /// The outcome is `false` for a login that was cancelled.
    logins: Gate<Need, bool>,
    /// Cancels the logins that have been asked for so far.
    cancel_logins: Mutex<CancellationToken>,
}

impl Session {
    pub fn new(context: Arc<Context>, grant: Grant, endpoint: Url) -> Self {
        Self {
            slot: Slot::new(context, endpoint),
            grant,
            restored: OnceCell::new(),
            web_logins: WebLogins::default(),
            renewals: Gate::new(),
            logins: Gate::new(),
            cancel_logins: Mutex::default(),
        }
    }

    pub async fn authorize(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<HeaderMap> {
        if !is_closing(attempt) {
            self.prepare().await;
        }
        self.slot.headers(attempt.method, attempt.url)
    }

    /// Notes a response that is no refusal, to a request with the credentials `sent`.
    pub fn observe(&self, headers: &HeaderMap, sent: &HeaderMap) {
        self.slot.nonce.update(headers);
        if let Some(token) = self.slot.state().token
            && sent.get(AUTHORIZATION) == Some(&token.header)
        {
            token.accepted.store(true, Relaxed);
        }
    }

    /// Returns whether to send the request again. If it fails for lack of scopes, the error names
    /// them, which the server's own refusal does only in a header.
    pub async fn challenged(
        self: &Arc<Self>,
        attempt: &Attempt<'_>,
        verdict: &Verdict<'_>,
    ) -> Result<bool> {
        let again = self.recover(attempt, verdict).await;
        let Challenge { insufficient_scope, scopes, .. } = Challenge::parse(verdict.headers);
        let Some(scopes) = join_scopes(&scopes).filter(|_| insufficient_scope) else {
            return again;
        };
        let wanted = format!("the request needs a token with the scope `{}`", excerpt(&scopes));
        match again {
            Ok(true) => Ok(true),
            Ok(false) => Err(refused(wanted).with_status(verdict.status)),
            Err(error) => Err(error.and(wanted)),
        }
    }

    /// Waits for a renewal that is under way, for as long as one request may take.
    pub async fn settle(&self) {
        let limit = self.slot.context.settings.fetcher.timeout;
        let _ = tokio::time::timeout(limit, self.renewals.idle()).await;
    }

    async fn recover(
        self: &Arc<Self>,
        attempt: &Attempt<'_>,
        verdict: &Verdict<'_>,
    ) -> Result<bool> {
        let need =
            match self.diagnose(verdict.status, verdict.headers, verdict.sent, attempt.refusals) {
                Diagnosis::Retry => return Ok(true),
                Diagnosis::Renew(need) if !is_closing(attempt) => need,
                _ => return Ok(false),
            };
        let plan = match self.renew(need.clone()).await? {
            Next::Retry => return Ok(true),
            Next::LogIn(plan) if attempt.interactive || matches!(self.grant, Grant::Web(_)) => plan,
            _ => return Ok(false),
        };
        let (this, generation) = (self.clone(), need.generation);
        let cancel = lock(&self.cancel_logins).clone();
        let login = async move {
            let is_needed = this.slot.state().generation == generation;
            if is_needed { this.run_login(&plan, &cancel).await } else { Ok(true) }
        };
        // After a cancelled login, the request is refused again and waits for the one that follows.
        self.logins.run(Some(need), login).await.map(|_| true)
    }

    /// Does what a transport would do, and stops where a login would start.
    pub async fn status(self: &Arc<Self>) -> Result<LoginStatus> {
        let (slot, fetcher) = (&self.slot, &self.slot.context.settings.fetcher);
        self.prepare().await;
        for refusals in 0..MAX_PROBES {
            let probe =
                Probe::send(fetcher, &slot.endpoint, |method, url| slot.headers(method, url))
                    .await?;
            if !probe.is_refusal() {
                self.observe(&probe.headers, &probe.sent);
                return Ok(if probe.sent.is_empty() {
                    LoginStatus::NotNeeded
                } else {
                    LoginStatus::LoggedIn
                });
            }
            let next = match self.diagnose(probe.status, &probe.headers, &probe.sent, refusals) {
                Diagnosis::Retry => Next::Retry,
                Diagnosis::GiveUp => Next::GiveUp,
                Diagnosis::Renew(need) => self.renew(need).await?,
            };
            match next {
                Next::Retry => {}
                Next::GiveUp if probe.status == StatusCode::FORBIDDEN => {
                    return Err(refused(format!(
                        "{} answered with HTTP {}",
                        origin(&slot.endpoint),
                        probe.status
                    )));
                }
                Next::GiveUp | Next::LogIn(_) => break,
            }
        }
        Ok(LoginStatus::NeedsLogin)
    }

    /// Logs in whether or not there is a token, in place of any login that is under way.
    pub async fn log_in(self: &Arc<Self>) -> Result<LoggedIn> {
        let context = &self.slot.context;
        let (authority, challenge) = Authority::ask_server(context, &self.slot.endpoint).await?;
        let wanted = take_wanted_scopes(context, &authority.key).await?;
        let scopes = select_scopes(context, &authority, &challenge, &wanted);
        let (resource, purpose) = (authority.key.resource.clone(), Purpose::Explicit);
        let plan = Arc::new(match self.grant {
            Grant::Machine(_) => Plan { authority: authority.into(), scopes, purpose },
            _ => Plan::new(&context.settings, authority.into(), scopes, purpose),
        });

        let cancel = self.cancel_earlier_logins().child_token();
        let (this, _cancel_on_drop) = (self.clone(), cancel.clone().drop_guard());
        if self.logins.run(None, async move { this.run_login(&plan, &cancel).await }).await? {
            return Ok(LoggedIn { resource });
        }
        Err(refused("the login was cancelled by a newer one"))
    }

    pub async fn import(self: &Arc<Self>, credentials: Credentials) -> Result<()> {
        let Slot { context, endpoint, .. } = &self.slot;
        let authority = Arc::new(Authority::ask_server(context, endpoint).await?.0);
        let credentials = Credentials { login_id: new_login_id(), ..credentials };
        self.slot.lock_and_adopt(&authority, credentials, Source::Import, &Scopes::new()).await
    }

    /// The web host's login that `callback` answers.
    pub fn take_pending(&self, callback: &Callback) -> Option<Pending> {
        let pending = self.web_logins.take(callback, self.slot.context.settings.login_timeout)?;
        // A new generation, so that the gate does not repeat the error that carried this login's URL.
        self.slot.change(|_| {});
        Some(pending)
    }

    pub fn forget(&self) {
        self.web_logins.clear();
        self.slot.change(|token| *token = None);
    }

    /// Looks in the store the first time. Then renews a token that is about to expire, or saves one
    /// that could not be saved. A failure does not stop the request: the server may take the token
    /// or need none, and otherwise its 401 leads to another try.
    async fn prepare(self: &Arc<Self>) {
        let restore = || async {
            let this = self.clone();
            // In a task, so that a panic in the caller's store is only an error.
            if let Err(error) = run_to_end(async move { this.slot.restore().await }).await {
                tracing::warn!(%error, "could not look for a stored token");
            }
        };
        self.restored.get_or_init(restore).await;

        let State { generation, token: Some(token), .. } = self.slot.state() else { return };
        let can_renew = token.authority.is_some() || token.credentials.refresh_token.is_some();
        let is_due = token.credentials.is_expiring() && !token.early_renewal_failed.load(Relaxed);
        let cause = if is_due && can_renew {
            Cause::Expiring
        } else if token.unsaved.load(Relaxed) {
            Cause::Unsaved
        } else {
            return;
        };
        let outcome = self.renew(Need { generation, cause, challenge: Challenge::default() }).await;
        if cause == Cause::Expiring {
            token.early_renewal_failed.store(!matches!(outcome, Ok(Next::Retry)), Relaxed);
        }
        if let Err(error) = outcome {
            tracing::warn!(%error, "could not keep the credentials up to date");
        }
    }

    /// What to do about a 401 or 403 for a request that carried the credentials `sent`.
    fn diagnose(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        sent: &HeaderMap,
        refusals: u32,
    ) -> Diagnosis {
        let challenge = Challenge::parse(headers);
        if self.slot.nonce.update(headers) && challenge.new_nonce && sent.contains_key(DPOP) {
            return Diagnosis::Retry;
        }
        if status == StatusCode::FORBIDDEN && !challenge.insufficient_scope {
            return Diagnosis::GiveUp;
        }
        let State { generation, token, .. } = self.slot.state();
        if token.as_ref().map(|token| &token.header) != sent.get(AUTHORIZATION) {
            return Diagnosis::Retry;
        }
        let cause =
            token.map_or(Some(Cause::Refused), |token| self.cause(&token, &challenge, refusals));
        cause.map_or(Diagnosis::GiveUp, |cause| {
            Diagnosis::Renew(Need { generation, cause, challenge })
        })
    }

    /// Why `token` was refused, or `None` if a new one would be refused too.
    fn cause(&self, token: &Token, challenge: &Challenge, refusals: u32) -> Option<Cause> {
        if challenge.insufficient_scope {
            // If neither the challenge nor the caller names scopes, the resource's metadata may.
            let are_unknown =
                challenge.scopes.is_empty() && self.slot.context.settings.scopes.is_none();
            return (are_unknown || !challenge.scopes.is_subset(&token.scopes))
                .then_some(Cause::MoreScopes);
        }
        let never_worked = refusals > 0 && !token.accepted.load(Relaxed);
        match token.source {
            Source::Grant if never_worked => None,
            Source::Refresh if never_worked => Some(Cause::RefreshRefused),
            _ => Some(Cause::Refused),
        }
    }

    async fn renew(self: &Arc<Self>, need: Need) -> Result<Next> {
        let (this, key) = (self.clone(), Some(need.clone()));
        self.renewals.run(key, async move { renew(&this.slot, &this.grant, need).await }).await
    }

    async fn run_login(&self, plan: &Arc<Plan>, cancel: &CancellationToken) -> Result<bool> {
        let (context, Plan { authority, scopes, purpose }) = (&*self.slot.context, &**plan);
        if let Some(token) = self.slot.state().token.filter(|_| *purpose == Purpose::Replace) {
            token.scopes_retried.store(true, Relaxed);
        }
        match &self.grant {
            Grant::Interactive(login) => prompt(&self.slot, &**login, plan, cancel).await,
            Grant::Web(default) => {
                let redirect_uri = context.settings.redirect_uri.as_ref().unwrap_or(default);
                let url = self.web_logins.page(context, plan, redirect_uri).await?;
                let message = format!("the user must log in at {}", origin(&url));
                Err(refused(message).with_detail(LoginRequired(url)))
            }
            Grant::Machine(machine) => {
                let new = machine::obtain(machine, &context.settings, authority, scopes).await?;
                let new = plan.label(new);
                self.slot.lock_and_adopt(authority, new, Source::Grant, scopes).await.map(|()| true)
            }
        }
    }

    /// Returns the token that cancels later logins.
    fn cancel_earlier_logins(&self) -> CancellationToken {
        let mut current = lock(&self.cancel_logins);
        std::mem::take(&mut *current).cancel();
        current.clone()
    }
}

enum Diagnosis {
    /// The credentials or the nonce have changed since the request was sent.
    Retry,
    GiveUp,
    Renew(Need),
}

/// The process may end right after a session's DELETE, before a new refresh token could be saved.
fn is_closing(attempt: &Attempt<'_>) -> bool {
    attempt.method == Method::DELETE
}
