//! A session's logins: with a person who waits, through a web host, or by a machine grant.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use tokio_util::sync::CancellationToken;
use url::Url;

use super::renewal::{select_scopes, take_wanted_scopes};
use super::token::{ActiveToken, Source};
use super::{Grant, Session};
use crate::error::{Error, ErrorKind, Result};
use crate::oauth::context::Context;
use crate::oauth::discovery::Authority;
use crate::oauth::error::refused;
use crate::oauth::grant::{
    Callback, LoginPlan, PendingLogin, Purpose, ShowDeviceCode, log_in_by_device_code,
    unknown_state,
};
use crate::oauth::http::origin;
use crate::oauth::login::{LoggedIn, Login, LoginRequest, LoginRequired};
use crate::oauth::scopes::Scopes;
use crate::oauth::store::{Credentials, new_login_id};
use crate::util::lock;

const MAX_WEB_LOGINS: usize = 8;

/// What a person's login ends with.
enum Answer {
    Device(Credentials),
    Redirect(PendingLogin, Callback),
}

impl Session {
    /// Logs in whether or not there is a token, in place of any login that is under way.
    pub async fn log_in(self: &Arc<Self>) -> Result<LoggedIn> {
        let context = &self.active.context;
        let (authority, challenge) = Authority::ask_server(context, &self.active.endpoint).await?;
        let wanted = take_wanted_scopes(context, &authority.key).await?;
        let scopes = select_scopes(context, &authority, &challenge, &wanted);
        let (resource, purpose) = (authority.key.resource.clone(), Purpose::Explicit);
        let plan = Arc::new(match self.grant {
            Grant::Machine(_) => LoginPlan { authority: authority.into(), scopes, purpose },
            _ => LoginPlan::new(&context.settings, authority.into(), scopes, purpose),
        });

        let cancel = self.cancel_earlier_logins().child_token();
        let (this, _cancel_on_drop) = (self.clone(), cancel.clone().drop_guard());
        if self.logins.run(None, async move { this.run_login(&plan, &cancel).await }).await? {
            return Ok(LoggedIn { resource });
        }
        Err(refused("the login was cancelled by a newer one"))
    }

    pub async fn import(self: &Arc<Self>, credentials: Credentials) -> Result<()> {
        let ActiveToken { context, endpoint, .. } = &self.active;
        let authority = Arc::new(Authority::ask_server(context, endpoint).await?.0);
        let credentials = Credentials { login_id: new_login_id(), ..credentials };
        self.active.lock_and_adopt(&authority, credentials, Source::Import, &Scopes::new()).await
    }

    /// Takes the web host's login that `callback` answers. Each can be taken once.
    pub fn take_web_login(&self, callback: &Callback) -> Option<PendingLogin> {
        let mut logins = self.web_logins();
        let index = logins.iter().position(|login| login.is_answered_by(callback))?;
        // A new generation, so that `logins` does not repeat the error that carried this login's URL.
        self.active.change(|_| {});
        Some(logins.remove(index))
    }

    /// Trades the code in `callback` for tokens, and puts them to use.
    pub async fn finish_login(&self, login: PendingLogin, callback: &Callback) -> Result<LoggedIn> {
        let (context, LoginPlan { authority, scopes, .. }) = (&self.active.context, &*login.plan);
        // A code works only once, so the store must be locked and readable before it is spent.
        let _lock = context.lock(&authority.key).await?;
        let old = context.load(&authority.key).await?;
        let new = login.redeem(&context.settings, callback).await?.replacing(old);
        self.active.adopt(authority, login.plan.label(new), Source::Grant, scopes).await?;
        Ok(LoggedIn { resource: authority.key.resource.clone() })
    }

    pub fn is_logging_in(&self) -> bool {
        self.logins.is_running() || !self.web_logins().is_empty()
    }

    /// Returns `false` if the login was cancelled.
    pub(super) async fn run_login(
        &self,
        plan: &Arc<LoginPlan>,
        cancel: &CancellationToken,
    ) -> Result<bool> {
        let (context, LoginPlan { authority, scopes, purpose }) = (&*self.active.context, &**plan);
        if let Some(token) = self.active.state().token.filter(|_| *purpose == Purpose::Replace) {
            token.scopes_retried.store(true, Relaxed);
        }
        match &self.grant {
            Grant::Interactive(login, show) => {
                self.wait_for_person(plan, ask(context, &**login, show.as_deref(), plan), cancel)
                    .await
            }
            Grant::Web(default) => {
                let redirect_uri = context.settings.redirect_uri.as_ref().unwrap_or(default);
                let url = self.web_page(plan, redirect_uri).await?;
                let message = format!("the user must log in at {}", origin(&url));
                Err(refused(message).with_detail(LoginRequired(url)))
            }
            Grant::Machine(machine) => {
                let new = machine.obtain(&context.settings, authority, scopes).await?;
                self.adopt_login(plan, new).await.map(|()| true)
            }
        }
    }

    /// Returns the token that cancels later logins.
    fn cancel_earlier_logins(&self) -> CancellationToken {
        let mut current = lock(&self.cancel_logins);
        std::mem::take(&mut *current).cancel();
        current.clone()
    }

    /// Cancelling and the time limit end only the wait for `answer`, and not the saving of tokens.
    async fn wait_for_person(
        &self,
        plan: &LoginPlan,
        answer: impl Future<Output = Result<Answer>>,
        cancel: &CancellationToken,
    ) -> Result<bool> {
        let context = &self.active.context;
        let limit = context.settings.login_timeout;
        let answer = tokio::select! {
            biased;
            () = context.dropped.cancelled() => return Err(Error::closed()),
            () = cancel.cancelled() => return Ok(false),
            answer = tokio::time::timeout(limit, answer) => answer.map_err(|_| {
                refused(format!("the login was not completed in {limit:?} (login_timeout)"))
            })??,
        };
        match answer {
            Answer::Device(new) => self.adopt_login(plan, new).await?,
            Answer::Redirect(login, callback) => drop(self.finish_login(login, &callback).await?),
        }
        Ok(true)
    }

    async fn adopt_login(&self, plan: &LoginPlan, new: Credentials) -> Result<()> {
        self.active
            .lock_and_adopt(&plan.authority, plan.label(new), Source::Grant, &plan.scopes)
            .await
    }

    /// The login page for a web host. It is the same one while there is ample time to complete it.
    async fn web_page(&self, plan: &Arc<LoginPlan>, redirect_uri: &str) -> Result<Url> {
        let context = &self.active.context;
        let is_step_up = |plan: &LoginPlan| matches!(plan.purpose, Purpose::StepUp(_));
        let fits = |login: &&PendingLogin| {
            login.plan.authority.key == plan.authority.key
                && login.plan.scopes.is_superset(&plan.scopes)
                && is_step_up(&login.plan) == is_step_up(plan)
                && login.since.elapsed() < context.settings.login_timeout / 2
        };
        if let Some(login) = self.web_logins().iter().find(fits) {
            return Ok(login.url.clone());
        }
        let new = PendingLogin::start(context, plan, redirect_uri).await?;
        let (url, mut logins) = (new.url.clone(), self.web_logins());
        logins.truncate(MAX_WEB_LOGINS - 1);
        logins.insert(0, new);
        Ok(url)
    }

    /// The web host's logins that have not timed out.
    fn web_logins(&self) -> MutexGuard<'_, Vec<PendingLogin>> {
        let mut logins = lock(&self.web_logins);
        logins.retain(|login| login.since.elapsed() < self.active.context.settings.login_timeout);
        logins
    }
}

async fn ask(
    context: &Context,
    login: &dyn Login,
    show_code: Option<&ShowDeviceCode>,
    plan: &Arc<LoginPlan>,
) -> Result<Answer> {
    if let Some(show) = show_code
        && let Some(credentials) = log_in_by_device_code(&context.settings, plan, show).await?
    {
        return Ok(Answer::Device(credentials));
    }
    let request = LoginRequest::new(context, plan);
    let callback = login.log_in(&request).await.map_err(|error| match error.downcast() {
        Ok(ours) => *ours,
        Err(error) => Error::caused_by(ErrorKind::Unauthorized, "the login failed", error),
    })?;
    let pending = request.take_started().ok_or_else(unknown_state)?;
    Ok(Answer::Redirect(pending, Callback::parse(&callback)))
}
