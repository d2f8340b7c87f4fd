//! The authorization code flow: the part of OAuth that needs a person.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use url::Url;

use super::address::origin;
use super::credentials::Credentials;
use super::grant::Prompt;
use super::pending::{Pending, Plan};
use super::redirect::{Callback, unknown_state};
use super::refused;
use super::session::{Session, Source};
use super::settings::Context;
use super::token::{Exchange, Form};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::util::lock;

/// How many unfinished logins of a web host are remembered for one server.
const MAX_PENDING: usize = 8;

/// Takes a person through the login page. [`Browser`](super::Browser) is one.
///
/// ```no_run
/// use mcp_dial::BoxError;
/// use mcp_dial::oauth::{Login, LoginRequest};
/// use tokio::io::{AsyncBufReadExt, BufReader, stdin};
///
/// /// For a machine with no browser.
/// struct Paste;
///
/// #[async_trait::async_trait]
/// impl Login for Paste {
///     async fn log_in(&self, request: &LoginRequest<'_>) -> Result<String, BoxError> {
///         let url = request.authorization_url("http://127.0.0.1:8765/callback").await?;
///         eprintln!("Open {url} anywhere, then paste the address that you end up at:");
///         Ok(BufReader::new(stdin()).lines().next_line().await?.ok_or("no answer")?)
///     }
/// }
/// ```
#[async_trait]
pub trait Login: Send + Sync + 'static {
    /// Shows the page at [`LoginRequest::authorization_url`], and returns the URL that the browser
    /// was sent back to, with its query. The library checks it. The future is dropped when the
    /// login's time is up.
    async fn log_in(&self, request: &LoginRequest<'_>) -> Result<String, BoxError>;
}

/// A login that a server asks for.
pub struct LoginRequest<'a> {
    context: &'a Context,
    plan: &'a Arc<Plan>,
    started: Mutex<Option<Pending>>,
}

impl LoginRequest<'_> {
    /// The MCP server that the login is for.
    pub fn resource(&self) -> &str {
        &self.plan.authority.key.resource
    }

    /// The page to show. It ends by sending the browser to `redirect_uri`, with which the client
    /// is registered if need be. That must use HTTPS, or HTTP on loopback.
    pub async fn authorization_url(&self, redirect_uri: &str) -> Result<Url> {
        let pending = Pending::start(self.context, self.plan, redirect_uri).await?;
        Ok(lock(&self.started).insert(pending).url.clone())
    }
}

impl fmt::Debug for LoginRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoginRequest").field("resource", &self.resource()).finish_non_exhaustive()
    }
}

/// The [detail](Error::detail) of the error that a call gives under
/// [`OAuth::web`](super::OAuth::web) until the user has logged in.
#[derive(Debug, Clone)]
pub struct LoginRequired(Url);

impl LoginRequired {
    /// Where to send the user's browser.
    pub fn url(&self) -> &Url {
        &self.0
    }
}

/// A login that [`OAuth::finish_login`](super::OAuth::finish_login) has completed.
#[derive(Debug, Clone)]
pub struct LoggedIn {
    resource: String,
}

impl LoggedIn {
    /// The MCP server that the login was for.
    pub fn resource(&self) -> &str {
        &self.resource
    }
}

impl Session {
    pub(super) async fn log_in(self: Arc<Self>, epoch: u64, plan: Arc<Plan>) -> Result<()> {
        let state = self.state();
        if state.epoch != epoch {
            return Ok(());
        }
        if let Some(held) = state.held.filter(|_| plan.replaces) {
            held.scopes_passed_on.store(true, Relaxed);
        }
        match &plan.prompt {
            Prompt::Login(login) => self.prompt(&**login, &plan).await,
            Prompt::Web { redirect_uri } => {
                let url = self.defer(&plan, redirect_uri).await?;
                let message = format!("the user must log in at {}", origin(&url));
                Err(refused(message).with_detail(LoginRequired(url)))
            }
        }
    }

    async fn prompt(&self, login: &dyn Login, plan: &Arc<Plan>) -> Result<()> {
        let (context, mut alive) = (&*self.context, self.context.alive.clone());
        let request = LoginRequest { context, plan, started: Mutex::default() };
        let limit = context.settings.login_timeout;
        let callback = tokio::select! {
            callback = login.log_in(&request) => callback.map_err(|error| match error.downcast() {
                Ok(ours) => *ours,
                Err(error) => Error::caused_by(ErrorKind::Unauthorized, "the login failed", &*error),
            })?,
            () = tokio::time::sleep(limit) => {
                return Err(refused(format!("the login was not completed in {limit:?} (login_timeout)")));
            }
            _ = alive.changed() => return Err(Error::closed()),
        };
        let pending = lock(&request.started).take().ok_or_else(unknown_state)?;
        self.finish(pending, &Callback::parse(&callback)).await.map(drop)
    }

    /// Hands out the same page for as long as there is ample time to complete it.
    async fn defer(&self, plan: &Arc<Plan>, redirect_uri: &str) -> Result<Url> {
        let settings = &self.context.settings;
        let serves = |pending: &&Pending| {
            pending.plan.authority.key == plan.authority.key
                && pending.plan.scopes.is_superset(&plan.scopes)
                && pending.since.elapsed() < settings.login_timeout / 2
        };
        if let Some(pending) = lock(&self.pending).iter().find(serves) {
            return Ok(pending.url.clone());
        }
        let new = Pending::start(&self.context, plan, redirect_uri).await?;
        let url = new.url.clone();
        let mut pending = lock(&self.pending);
        pending.truncate(MAX_PENDING - 1);
        pending.insert(0, new);
        Ok(url)
    }

    /// The deferred login that `callback` answers. Each can be taken once.
    pub(super) fn take_pending(&self, callback: &Callback) -> Option<Pending> {
        let mut pending = lock(&self.pending);
        pending.retain(|it| it.since.elapsed() < self.context.settings.login_timeout);
        let index = pending.iter().position(|it| callback.state() == Some(it.state.secret()))?;
        // Whatever comes of it, the error that carried its URL must not be given out again.
        self.change(|_| {});
        Some(pending.remove(index))
    }

    pub(super) async fn finish(&self, pending: Pending, callback: &Callback) -> Result<LoggedIn> {
        let (context, Plan { authority, scopes, .. }) = (&self.context, &*pending.plan);
        pending.verify(callback)?;
        let _turn = context.lock(&authority.key).await?;

        let mut form = Form::new("authorization_code");
        form.add_secret("code", callback.code()?);
        form.add_secret("code_verifier", pending.verifier.secret());
        form.add("redirect_uri", &pending.redirect_uri);
        let extra = context.load(&authority.key).await?.map(|old| old.extra).unwrap_or_default();
        let client = Some(&pending.client);
        let exchange = Exchange { settings: &context.settings, authority, client };
        let new = Credentials { extra, ..exchange.redeem(form, scopes).await? };
        self.adopt(authority, new, Source::Grant, scopes).await?;
        Ok(LoggedIn { resource: authority.key.resource.clone() })
    }
}
