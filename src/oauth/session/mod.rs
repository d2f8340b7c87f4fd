//! Decides, for one MCP server, when to renew its token and when to log in.

mod login;
mod logout;
mod renewal;
mod token;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, Method, StatusCode};
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use url::Url;

use crate::error::{Result, excerpt};
use crate::oauth::client::DPOP;
use crate::oauth::context::Context;
use crate::oauth::discovery::{Challenge, Probe};
use crate::oauth::error::refused;
use crate::oauth::grant::{Machine, PendingLogin, ShowDeviceCode};
use crate::oauth::http::origin;
use crate::oauth::login::{Login, LoginStatus};
use crate::oauth::scopes::join_scopes;
use crate::transport::{Attempt, Verdict};
use crate::util::lock;
pub use logout::LoggedOut;
pub(crate) use logout::{remove_credentials, revoke_all};
use renewal::{Cause, Need, Next, renew};
use token::{ActiveToken, Source, Token, TokenState};

/// As many requests as a transport makes before it gives up.
const MAX_PROBES: u32 = 5;
/// Refusals of requests that left together arrive a little apart. The late ones get the outcome
/// of the first, instead of opening a second login page after the user has said no.
const REUSE_WINDOW: Duration = Duration::from_secs(1);

/// The kinds of identity, which differ in how they get a first token.
#[derive(Clone)]
pub(crate) enum Grant {
    /// A person, who logs in while calls wait: by device code if one can be shown, or by the `Login`.
    Interactive(Arc<dyn Login>, Option<Arc<ShowDeviceCode>>),
    /// A person, whom a web host sends to the page. The browser comes back to this URI.
    Web(String),
    Machine(Machine),
}

impl Grant {
    /// As it is stored, to keep one kind of identity from using another's tokens. A person is the
    /// same identity whether they logged in by redirect or by device code.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Interactive(..) | Self::Web(_) => "authorization_code",
            Self::Machine(Machine::ClientCredentials) => "client_credentials",
            Self::Machine(Machine::Workload(_)) => "workload",
            Self::Machine(Machine::Enterprise(_)) => "enterprise",
        }
    }
}

/// One identity's authorization at one MCP server.
pub(crate) struct Session {
    pub active: ActiveToken,
    grant: Grant,
    restored: OnceCell<()>,
    /// A web host's unfinished logins, newest first.
    web_logins: Mutex<Vec<PendingLogin>>,
    /// Renewals do not queue behind logins, so that they go on while a login waits for a person.
    renewals: SingleFlight<Need, Next>,
    /// The outcome is `false` for a login that was cancelled.
    logins: SingleFlight<Need, bool>,
    /// Cancels the logins that have been asked for so far.
    cancel_logins: Mutex<CancellationToken>,
}

impl Session {
    pub fn new(context: Arc<Context>, grant: Grant, endpoint: Url) -> Self {
        Self {
            active: ActiveToken::new(context, endpoint),
            grant,
            restored: OnceCell::new(),
            web_logins: Mutex::default(),
            renewals: SingleFlight::new(),
            logins: SingleFlight::new(),
            cancel_logins: Mutex::default(),
        }
    }

    pub async fn authorize(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<HeaderMap> {
        if !is_closing(attempt) {
            self.prepare().await;
        }
        self.active.headers(attempt.method, attempt.url)
    }

    /// Notes a response that is no refusal, to a request with the credentials `sent`.
    pub fn observe(&self, headers: &HeaderMap, sent: &HeaderMap) {
        self.active.nonce.update(headers);
        if let Some(token) = self.active.state().token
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
        let limit = self.active.context.settings.fetcher.timeout;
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
            let is_needed = this.active.state().generation == generation;
            if is_needed { this.run_login(&plan, &cancel).await } else { Ok(true) }
        };
        // After a cancelled login, the request is refused again and waits for the one that follows.
        self.logins.run(Some(need), login).await.map(|_| true)
    }

    /// Does what a transport would do, and stops where a login would start.
    pub async fn status(self: &Arc<Self>) -> Result<LoginStatus> {
        let (active, fetcher) = (&self.active, &self.active.context.settings.fetcher);
        self.prepare().await;
        for refusals in 0..MAX_PROBES {
            let probe =
                Probe::send(fetcher, &active.endpoint, |method, url| active.headers(method, url))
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
                        origin(&active.endpoint),
                        probe.status
                    )));
                }
                Next::GiveUp | Next::LogIn(_) => break,
            }
        }
        Ok(LoginStatus::NeedsLogin)
    }

    pub fn forget(&self) {
        lock(&self.web_logins).clear();
        self.active.change(|token| *token = None);
    }

    /// Looks in the store the first time. Then renews a token that is about to expire, or saves one
    /// that could not be saved. A failure does not stop the request: the server may take the token
    /// or need none, and otherwise its 401 leads to another try.
    async fn prepare(self: &Arc<Self>) {
        let restore = || async {
            let this = self.clone();
            // In a task, so that a panic in the caller's store is only an error.
            if let Err(error) = run_to_end(async move { this.active.restore().await }).await {
                tracing::warn!(%error, "could not look for a stored token");
            }
        };
        self.restored.get_or_init(restore).await;

        let TokenState { generation, token: Some(token), .. } = self.active.state() else { return };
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
        if self.active.nonce.update(headers) && challenge.new_nonce && sent.contains_key(DPOP) {
            return Diagnosis::Retry;
        }
        if status == StatusCode::FORBIDDEN && !challenge.insufficient_scope {
            return Diagnosis::GiveUp;
        }
        let TokenState { generation, token, .. } = self.active.state();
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
                challenge.scopes.is_empty() && self.active.context.settings.scopes.is_none();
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
        self.renewals.run(key, async move { renew(&this.active, &this.grant, need).await }).await
    }
}

enum Diagnosis {
    /// The credentials or the nonce have changed since the request was sent.
    Retry,
    GiveUp,
    Renew(Need),
}

/// A session's DELETE starts no renewal: the process may end before a new refresh token is saved.
fn is_closing(attempt: &Attempt<'_>) -> bool {
    attempt.method == Method::DELETE
}

/// Runs one piece of work at a time, so that many callers share one renewal or one login.
struct SingleFlight<K, T>(Arc<tokio::sync::Mutex<Option<Finished<K, T>>>>);

struct Finished<K, T> {
    key: Option<K>,
    ended: Instant,
    result: Result<T>,
}

impl<K: PartialEq + Send + 'static, T: Clone + Send + 'static> SingleFlight<K, T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn is_running(&self) -> bool {
        self.0.try_lock().is_err()
    }

    /// Returns once the work that is running has ended.
    async fn idle(&self) {
        drop(self.0.lock().await);
    }

    /// Runs `work`, unless work for the same `key` has just ended, or any work failed while this
    /// caller was waiting. Work with no key always runs.
    async fn run(
        &self,
        key: Option<K>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let asked = Instant::now();
        let mut last = self.0.clone().lock_owned().await;
        if let Some(last) = &*last
            && key.is_some()
            && (last.key == key && last.ended + REUSE_WINDOW > asked
                || last.result.is_err() && last.ended > asked)
        {
            return last.result.clone();
        }
        run_to_end(async move {
            let result = work.await;
            *last = Some(Finished { key, ended: Instant::now(), result: result.clone() });
            result
        })
        .await
    }
}

/// Runs `work` even if the caller is dropped. A code or a refresh token works only once, so the
/// tokens that it brings must be saved.
pub(crate) async fn run_to_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::spawn(work.in_current_span()).await;
    outcome.unwrap_or_else(|error| Err(refused(format!("authorization broke off: {error}"))))
}
