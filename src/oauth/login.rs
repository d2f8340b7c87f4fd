//! The authorization code flow: the part of OAuth that needs a person.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use tokio::time::Instant;
use url::Url;

use super::address::{is_secure, origin};
use super::credentials::Credentials;
use super::discovery::Authority;
use super::grant::Prompt;
use super::registration::RegisteredClient;
use super::renewal::Cause;
use super::session::{Session, Source};
use super::settings::Context;
use super::token::{Exchange, Form};
use super::{Scopes, invalid, refused};
use crate::error::{BoxError, Error, ErrorKind, Result, excerpt};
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

/// What a login will ask for, and of whom.
pub(super) struct Plan {
    prompt: Prompt,
    authority: Arc<Authority>,
    scopes: Scopes,
    /// Whether it replaces a dead token. Only one login asks for that token's scopes again, since
    /// one that the server has dropped would fail them all.
    replaces: bool,
}

impl Plan {
    pub fn new(prompt: &Prompt, authority: Arc<Authority>, mut scopes: Scopes, why: Cause) -> Self {
        // On its own it would take the place of the server's default scopes.
        if !scopes.is_empty() {
            scopes.extend(authority.metadata.scopes_supported.get("offline_access").cloned());
        }
        Self { prompt: prompt.clone(), authority, scopes, replaces: why != Cause::MoreScopes }
    }

    pub fn opens_a_page(&self) -> bool {
        matches!(self.prompt, Prompt::Login(_))
    }
}

/// A login whose page has been handed out.
pub(super) struct Pending {
    plan: Arc<Plan>,
    client: RegisteredClient,
    redirect_uri: String,
    url: Url,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
    since: Instant,
}

impl Pending {
    async fn start(context: &Context, plan: &Arc<Plan>, redirect_uri: &str) -> Result<Self> {
        let Plan { authority, scopes, .. } = &**plan;
        let redirect = parse_redirect(redirect_uri)?;
        let endpoint = AuthUrl::from_url(authority.authorization_endpoint()?);
        let earlier = claim_stored(context, plan).await?;
        let client = RegisteredClient::for_login(
            &context.settings,
            authority,
            earlier.as_ref(),
            redirect_uri,
            scopes,
        );
        let client = client.await?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(endpoint)
            .set_redirect_uri(redirect)
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", &authority.key.resource)
            .url();
        let (plan, redirect_uri) = (plan.clone(), redirect_uri.to_owned());
        Ok(Self { plan, client, redirect_uri, url, state, verifier, since: Instant::now() })
    }

    /// Checks who answered before believing anything else in the answer (RFC 9207).
    fn verify(&self, callback: &Callback) -> Result<()> {
        let authority = &self.plan.authority;
        if callback.state() != Some(self.state.secret()) {
            return Err(unknown_state());
        }
        let genuine = match callback.get("iss") {
            Some(issuer) => issuer == authority.key.issuer,
            None => !authority.metadata.authorization_response_iss_parameter_supported,
        };
        if !genuine {
            let issuer = excerpt(&authority.key.issuer);
            return Err(refused(format!("the login's answer does not name {issuer} as its `iss`")));
        }
        Ok(())
    }
}

/// The stored credentials, whose registration no other login will use until this one succeeds and
/// saves it again. A server that has forgotten a client says so only to the person at the page.
async fn claim_stored(context: &Context, plan: &Plan) -> Result<Option<Credentials>> {
    let key = &plan.authority.key;
    let _turn = context.lock(key).await?;
    let Some(stored) = context.load(key).await? else { return Ok(None) };
    let mut claimed = stored.clone();
    let registration = claimed.registration.as_mut().and_then(|it| it.redirect_uri.take());
    let had_scopes = plan.replaces && !std::mem::take(&mut claimed.scopes).is_empty();
    if registration.is_some() || had_scopes {
        context.save(key, &claimed).await?;
    }
    Ok(Some(stored))
}

pub(super) fn parse_redirect(uri: &str) -> Result<RedirectUrl> {
    let redirect = RedirectUrl::new(uri.to_owned())
        .map_err(|error| invalid(format!("the redirect URI is not valid: {error}")))?;
    let url = redirect.url();
    if url.fragment().is_some() || !is_secure(url) {
        return Err(invalid("a redirect URI has no fragment, and uses HTTPS or loopback"));
    }
    Ok(redirect)
}

pub(super) fn unknown_state() -> Error {
    refused("the answer's `state` is not that of a login under way, so it was discarded")
}

/// The query of a URL.
pub(super) struct Callback(HashMap<String, String>);

impl Callback {
    pub fn parse(url: &str) -> Self {
        let url = url.trim().split('#').next().unwrap_or_default();
        let query = url.split_once('?').map_or(url, |(_, query)| query);
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn state(&self) -> Option<&String> {
        self.0.get("state")
    }

    fn code(&self) -> Result<&str> {
        if let Some(error) = self.get("error") {
            let why = self.get("error_description").map(|why| format!(" ({why})"));
            let error = excerpt(&format!("{error}{}", why.unwrap_or_default()));
            return Err(refused(format!("the login was refused: {error}")));
        }
        self.get("code").ok_or_else(|| refused("the login's answer holds no code"))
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
