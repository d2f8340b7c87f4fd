//! How a login page is shown to a person, and the public types of a login.

mod browser;
mod paste;

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use url::Url;

use crate::error::{BoxError, Result};
use crate::oauth::context::Context;
use crate::oauth::grant::{LoginPlan, PendingLogin};
use crate::util::lock;
pub use browser::Browser;
pub use paste::Paste;
pub(crate) use paste::say;

/// Takes a person through the login page. [`Browser`](crate::oauth::Browser) and [`Paste`](crate::oauth::Paste)
/// implement it.
///
/// ```no_run
/// use mcp_dial::BoxError;
/// use mcp_dial::oauth::{Login, LoginRequest};
///
/// # async fn show_until(_: &str, _: &str) -> Result<String, BoxError> { Ok(String::new()) }
/// /// Shows the page in a window of the application.
/// struct WebView;
///
/// #[async_trait::async_trait]
/// impl Login for WebView {
///     async fn log_in(&self, request: &LoginRequest<'_>) -> Result<String, BoxError> {
///         let redirect_uri = request.redirect_uri().unwrap_or("http://127.0.0.1:8765/callback");
///         let page = request.authorization_url(redirect_uri).await?;
///         show_until(page.as_str(), redirect_uri).await
///     }
/// }
/// ```
#[async_trait]
pub trait Login: Send + Sync + 'static {
    /// Shows the page at [`LoginRequest::authorization_url`], and returns the URL that the browser
    /// was sent back to, with its query. The library checks it. The future is dropped when the
    /// login's time is up, or the login is cancelled. An error reaches the caller, in the message
    /// and as the `source`, so it must not hold that URL.
    async fn log_in(&self, request: &LoginRequest<'_>) -> Result<String, BoxError>;
}

/// A login that a server asks for.
pub struct LoginRequest<'a> {
    context: &'a Context,
    plan: &'a Arc<LoginPlan>,
    started: Mutex<Option<PendingLogin>>,
}

impl<'a> LoginRequest<'a> {
    pub(crate) fn new(context: &'a Context, plan: &'a Arc<LoginPlan>) -> Self {
        Self { context, plan, started: Mutex::default() }
    }

    /// The MCP server that the login is for.
    pub fn resource(&self) -> &str {
        &self.plan.authority.key.resource
    }

    /// The redirect URI that [`OAuth::redirect_uri`](crate::oauth::OAuth::redirect_uri) has set for this
    /// provider, if any. Port 0 stands for a port of your choice.
    pub fn redirect_uri(&self) -> Option<&str> {
        self.context.settings.redirect_uri.as_deref()
    }

    /// The redirect URI with which the client registered itself for an earlier login, if any. A
    /// login that can use it again needs no new registration.
    pub(crate) async fn registered_redirect_uri(&self) -> Result<Option<String>> {
        let stored = self.context.load(&self.plan.authority.key).await?;
        Ok(stored.and_then(|stored| stored.registration?.redirect_uri))
    }

    /// The page to show. It ends by sending the browser to `redirect_uri`, with which the client
    /// is registered if need be. That must use HTTPS, or HTTP on loopback.
    pub async fn authorization_url(&self, redirect_uri: &str) -> Result<Url> {
        let pending = PendingLogin::start(self.context, self.plan, redirect_uri).await?;
        Ok(lock(&self.started).insert(pending).url.clone())
    }

    /// The login whose page was last asked for.
    pub(crate) fn take_started(&self) -> Option<PendingLogin> {
        lock(&self.started).take()
    }
}

impl fmt::Debug for LoginRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoginRequest").field("resource", &self.resource()).finish_non_exhaustive()
    }
}

/// The [detail](crate::Error::detail) of the error that a call gives under
/// [`OAuth::web`](crate::oauth::OAuth::web) until the user has logged in.
#[derive(Debug, Clone)]
pub struct LoginRequired(pub(super) Url);

impl LoginRequired {
    /// Where to send the user's browser.
    pub fn url(&self) -> &Url {
        &self.0
    }
}

/// A login that was completed.
#[derive(Debug, Clone)]
pub struct LoggedIn {
    pub(crate) resource: String,
}

impl LoggedIn {
    /// The MCP server that the login was for.
    pub fn resource(&self) -> &str {
        &self.resource
    }
}

/// Whether a server would let this identity in. [`OAuth::status`](crate::oauth::OAuth::status) gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LoginStatus {
    /// There is no token, and the server answers without one. It may still offer a login.
    NotNeeded,
    /// The server takes the token.
    LoggedIn,
    /// The server wants a token, and only a login can get one.
    NeedsLogin,
}
