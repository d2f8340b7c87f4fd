//! `OAuth`, the value that a caller sets up and gives to a transport.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use reqwest::ClientBuilder;
use tokio_util::sync::DropGuard;
use url::Url;

use super::client::RegisteredClient;
use super::context::{Context, Settings};
use super::error::invalid;
use super::grant::{
    Callback, DeviceCode, IdentityProvider, JwtRequest, JwtSource, Machine, parse_redirect,
    unknown_state,
};
use super::login::{LoggedIn, Login, LoginStatus, Paste, say};
use super::options::Options;
use super::scopes::split_scopes;
use super::session::{Grant, LoggedOut, Session, remove_credentials, revoke_all, run_to_end};
use super::store::{Credentials, TokenStore};
use crate::error::{BoxError, Result, excerpt};
use crate::transport::{Attempt, Authorizer, HttpStack, Verdict};
use crate::util::lock;

/// Parameters of the login page that the checks of a login depend on.
const RESERVED_PARAMETERS: [&str; 7] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "response_type",
    "scope",
    "state",
];

/// One identity's access to protected servers. Give it to an HTTP transport as its `authorizer`.
///
/// Clones share their tokens and logins, and may serve any number of transports and servers: each
/// token goes only to the server that it was issued for.
///
/// A setter returns a new value, and clones of the old one keep the old settings. If the old value
/// has a token or a login under way, the new one shares its store and can finish its logins.
/// Otherwise they share nothing but a [`store`](Self::store) that you have set, so an unused value
/// can be a template for many users.
///
/// ```no_run
/// use mcp_dial::oauth::{OAuth, RegisteredClient};
/// use mcp_dial::{Client, Http};
///
/// # async fn run(secret: String) -> mcp_dial::Result<()> {
/// let oauth = OAuth::client_credentials(RegisteredClient::with_secret("nightly-report", secret))
///     .issuer("https://auth.example.com")
///     .scopes(["reports:read"]);
/// let client = Client::connect(Http::new("https://mcp.example.com/mcp")?.authorizer(oauth)).await?;
/// # Ok(()) }
/// ```
///
/// # Errors and limits
///
/// | `ErrorKind` | Meaning |
/// | --- | --- |
/// | `Unauthorized` | A login is needed, was denied or timed out; a server refused; or a check above failed |
/// | `Connect` | The authorization server could not be reached or is failing, or a JWT callback timed out, so try later |
/// | `Io` | The store failed. A token that could not be saved stays in use, and later calls try to save it |
///
/// A failure is shared with the calls that need the same thing within the next second.
///
/// | Limit | Default |
/// | --- | --- |
/// | `login_timeout` | 5 min |
/// | `request_timeout`: one HTTP request, one JWT callback, or one use of the store (four times as long for its lock) | 30 s |
/// | Refusals of one request that are acted on, step-ups included (fixed) | 5 |
/// | `Retry-After`: the longest that a call waits out; tries; the longest that is honoured (all fixed) | 5 s; 3; 1 h |
/// | One answer; redirects of metadata; the token file (all fixed) | 1 MiB; 3; 16 MiB |
///
/// After a `Retry-After` on a 408, 429 or 5xx, that origin gets no authorization request until the
/// time is up. A longer pause than a call waits out fails the call, with the rest in
/// `Error::retry_after`. Closing a client starts no refresh.
///
/// # Faults that need no setting
///
/// | In | Accepted |
/// | --- | --- |
/// | Metadata, registrations and tokens | A number or boolean as a string, a list as a string, and a string as a list. A member that cannot be read counts as absent. |
/// | A challenge | Values with no quotes or with single quotes, and missing commas |
/// | Resource metadata | Several `resource`s, of which one must pass the check below |
/// | A registration | A secret with no method; or with `none`, if the server offers only methods that need a secret |
/// | A token response | A form in place of JSON, any 2xx status, any `token_type`, commas between scopes, and an error with status 200 |
#[derive(Clone)]
pub struct OAuth(Arc<OAuthInner>);

struct OAuthInner {
    grant: Grant,
    context: Arc<Context>,
    sessions: Mutex<HashMap<Url, Arc<Session>>>,
    /// The values that setters made this one from, while they had a login under way.
    predecessors: Vec<OAuth>,
    _end_logins: DropGuard,
}

impl OAuth {
    /// Acts for a person, whom `login` takes through the login page while the call waits.
    pub fn interactive(login: impl Login) -> Self {
        Self::new(Grant::Interactive(Arc::new(login), None), None)
    }

    /// Acts for a person at a terminal with no browser, as over SSH. It prints a device code to
    /// stderr where the provider offers one, and otherwise logs in by [`Paste`].
    pub fn headless() -> Self {
        Self::interactive(Paste::new()).on_device_code(|code| say(&code.to_string()))
    }

    /// Acts for a user of a web host. A call that needs a login fails at once, with a
    /// [`LoginRequired`](super::LoginRequired) as the error's detail. Send the user to its URL, and
    /// call [`finish_login`](Self::finish_login) when they come back to `redirect_uri`.
    pub fn web(redirect_uri: &str) -> Result<Self> {
        parse_redirect(redirect_uri)?;
        Ok(Self::new(Grant::Web(redirect_uri.to_owned()), None))
    }

    /// Acts for the client itself, with no person. `client` needs a secret or a private key.
    pub fn client_credentials(client: RegisteredClient) -> Self {
        Self::new(Grant::Machine(Machine::ClientCredentials), Some(client))
    }

    /// Acts for a workload whose platform gives it a JWT (the JWT bearer grant). `jwt` is called
    /// for each new token.
    pub fn workload<F>(jwt: impl Fn(JwtRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Self::new(Grant::Machine(Machine::Workload(JwtSource::new(jwt))), None)
    }

    /// Acts for a person who is signed in to `provider`, with no further login
    /// (enterprise-managed authorization). `client` is your registration with the MCP server's
    /// authorization server.
    pub fn enterprise(client: RegisteredClient, provider: IdentityProvider) -> Self {
        let grant = Grant::Machine(Machine::Enterprise(Arc::new(provider)));
        Self::new(grant, Some(client))
    }

    /// Uses a client that you registered, instead of a metadata document or dynamic registration.
    /// Set [`issuer`](Self::issuer) with it.
    #[must_use]
    pub fn client(self, client: RegisteredClient) -> Self {
        self.edit(|settings| settings.client = Some(client))
    }

    /// Uses the client ID metadata document that you host at this HTTPS URL, with the servers that
    /// take one.
    pub fn client_metadata_url(self, url: &str) -> Result<Self> {
        if !Url::parse(url).is_ok_and(|url| url.scheme() == "https" && url.path() != "/") {
            return Err(invalid("a client metadata URL uses HTTPS and has a path"));
        }
        Ok(self.edit(|settings| settings.metadata_url = Some(url.to_owned())))
    }

    /// The name that the login page shows for a client that registers itself.
    #[must_use]
    pub fn client_name(self, name: impl Into<String>) -> Self {
        self.edit(|settings| settings.client_name = name.into())
    }

    /// Deals with this authorization server only. Without it, a registered client's secret or a
    /// workload's JWT goes to the first one that an MCP server names, and then to no other for as
    /// long as the store has a token from that one.
    ///
    /// A public client is tied to a stored issuer for each server alone, since unrelated providers
    /// may use the same id. To move to another issuer, set it here.
    #[must_use]
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        self.edit(|settings| settings.issuer = Some(issuer.into()))
    }

    /// Asks for these scopes, in place of those that the server's metadata suggests. What a
    /// refusal asks for is added.
    #[must_use]
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let scopes = split_scopes(scopes);
        self.edit(|settings| settings.scopes = Some(scopes))
    }

    /// Keeps credentials here instead of in memory. The new value has only the tokens in `store`,
    /// and none of this value's logins.
    #[must_use]
    pub fn store(self, store: impl TokenStore) -> Self {
        let settings = Settings { store: Some(Arc::new(store)), ..self.0.context.settings.clone() };
        Self::from_parts(self.0.grant.clone(), settings, Vec::new())
    }

    /// Binds tokens to a key (DPoP) wherever the authorization server offers it. By default that
    /// is done only for an MCP server that requires it.
    #[must_use]
    pub fn prefer_dpop(self, prefer: bool) -> Self {
        self.edit(|settings| settings.prefer_dpop = prefer)
    }

    /// Lets a public server's metadata point at private addresses and at this machine, for every
    /// server that this value is used with. Off by default. A server on an intranet does not need
    /// it. Link-local addresses, where clouds serve their credentials, stay refused.
    #[must_use]
    pub fn allow_private_addresses(self, allow: bool) -> Self {
        self.edit(|settings| settings.allow_private = allow)
    }

    /// How long a person has to log in. The default is 5 minutes.
    #[must_use]
    pub fn login_timeout(self, limit: Duration) -> Self {
        self.edit(|settings| settings.login_timeout = limit)
    }

    /// The limit on each request for metadata, a registration or a token, on each callback for a
    /// JWT, and on each use of the store. The default is 30 seconds.
    #[must_use]
    pub fn request_timeout(self, limit: Duration) -> Self {
        self.edit(|settings| settings.fetcher.timeout = limit)
    }

    /// Adjusts the HTTP client of those requests, to set a proxy or trust a certificate. Its
    /// redirect policy and resolver stay the library's, since they check where a request may go.
    ///
    /// Callbacks run in the order added. The transport's own `configure_reqwest` does not reach
    /// these requests.
    #[must_use]
    pub fn configure_reqwest(
        self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.edit(|settings| settings.fetcher.network.configure.push(Arc::new(configure)))
    }

    /// Sends those requests through your own HTTP stack, to which `configure_reqwest` does not apply.
    ///
    /// The library still checks each URL: its scheme, and its host if that is an IP address or
    /// `localhost`. **The rest is then up to `stack`**: it must follow no redirect, verify
    /// certificates, and refuse a name that resolves to a private, loopback or link-local address
    /// where a server's metadata should not reach one.
    #[must_use]
    pub fn http_stack(self, stack: impl HttpStack) -> Self {
        self.edit(|settings| settings.fetcher.network.stack = Some(Arc::new(stack)))
    }

    /// Logs in by device code (RFC 8628) where the provider offers that to this client, and through
    /// the [`Login`] elsewhere. `show` tells the user what to do, and should be brief. It is for
    /// [`interactive`](Self::interactive) only.
    #[must_use]
    pub fn on_device_code(self, show: impl Fn(&DeviceCode) + Send + Sync + 'static) -> Self {
        let Grant::Interactive(login, _) = &self.0.grant else { return self };
        self.derive(Grant::Interactive(login.clone(), Some(Arc::new(show))), |_| {})
    }

    /// Uses PKCE with S256 although the provider's metadata lists no PKCE method, as Entra ID's and
    /// Cognito's do not. **This waives a check**: if the provider ignores PKCE, a stolen code can be
    /// redeemed. Set it on a value that serves only that provider.
    ///
    /// Metadata that lists only other methods is still refused.
    #[must_use]
    pub fn assume_pkce(self, assume: bool) -> Self {
        self.edit(|settings| settings.assume_pkce = assume)
    }

    /// Lets the provider's metadata name exactly this issuer, in place of the one that the MCP server
    /// names. **This waives a check** against one provider posing as another. Set it on a value that
    /// serves only that provider. [`issuer`](Self::issuer) still takes the name that the MCP server
    /// gives.
    #[must_use]
    pub fn accept_issuer(self, issuer: impl Into<String>) -> Self {
        self.edit(|settings| settings.accept_issuer = Some(issuer.into()))
    }

    /// Whether to send the `resource` parameter (RFC 8707), which Entra ID refuses. On by default.
    /// Without it, the provider decides which servers a token is good for.
    #[must_use]
    pub fn resource(self, send: bool) -> Self {
        self.edit(|settings| settings.send_resource = send)
    }

    /// Adds parameters to the login page's URL and to the request for a device code, such as Google's
    /// `access_type=offline`. They may replace `prompt` and `resource`, which an empty value leaves
    /// out. The library's other parameters, such as `state` and `scope`, are refused.
    pub fn parameters(
        self,
        parameters: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        let added: Vec<(String, String)> =
            parameters.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        if let Some((name, _)) =
            added.iter().find(|(name, _)| RESERVED_PARAMETERS.contains(&&**name))
        {
            return Err(invalid(format!(
                "`parameters` cannot set `{name}`, which the login sets itself"
            )));
        }
        Ok(self.edit(|settings| settings.parameters.extend(added)))
    }

    /// Whether a login asks for the scope `offline_access` where the provider lists it. On by
    /// default. Some providers list it and refuse it to most clients.
    #[must_use]
    pub fn offline_access(self, ask: bool) -> Self {
        self.edit(|settings| settings.offline_access = ask)
    }

    /// Sets the URI that the browser returns to, in place of the one that the [`Login`] or
    /// [`web`](Self::web) has. It is sent exactly as written, but port 0 stands for a free port.
    pub fn redirect_uri(self, uri: &str) -> Result<Self> {
        parse_redirect(uri)?;
        Ok(self.edit(|settings| settings.redirect_uri = Some(uri.to_owned())))
    }

    /// Applies the `oauth` object of a config entry. What it leaves out stays as it is.
    pub fn options(mut self, options: &Options) -> Result<Self> {
        for key in options.unknown_keys() {
            tracing::warn!("`{}` is not an OAuth setting, and is ignored", excerpt(key));
        }
        // A variable that is not set expands to an empty string.
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        match (given(&options.client_id), given(&options.client_secret)) {
            (Some(id), Some(secret)) => {
                self = self.client(RegisteredClient::with_secret(id, secret))
            }
            (Some(id), None) => self = self.client(RegisteredClient::public(id)),
            (None, Some(_)) => return Err(invalid("`clientSecret` needs a `clientId`")),
            (None, None) => {}
        }
        if let Some(url) = given(&options.client_metadata_url) {
            self = self.client_metadata_url(&url)?;
        }
        let port = options.callback_port.filter(|_| !matches!(self.0.grant, Grant::Web(_)));
        let at_port = port.map(|port| format!("http://localhost:{port}/callback"));
        if let Some(uri) = given(&options.redirect_uri).or(at_port) {
            self = self.redirect_uri(&uri)?;
        }
        if !options.scopes.is_empty() {
            self = self.scopes(&options.scopes);
        }
        Ok(self.parameters(&options.parameters)?.edit(|settings| {
            if let Some(method) = options.secret_method {
                settings.client = settings.client.take().map(|client| client.secret_method(method));
            }
            settings.issuer = given(&options.issuer).or(settings.issuer.take());
            settings.allow_private =
                options.allow_private_addresses.unwrap_or(settings.allow_private);
            settings.assume_pkce = options.assume_pkce.unwrap_or(settings.assume_pkce);
            settings.accept_issuer =
                given(&options.accept_issuer).or(settings.accept_issuer.take());
            settings.send_resource = options.resource.unwrap_or(settings.send_resource);
            settings.offline_access = options.offline_access.unwrap_or(settings.offline_access);
        }))
    }

    /// Asks the MCP server at `url` whether it lets this identity in, with a `tools/list` request.
    /// It renews the token if need be, and never starts a login.
    ///
    /// The request carries none of a transport's own headers, such as an API key.
    pub async fn status(&self, url: &str) -> Result<LoginStatus> {
        self.session(&parse_endpoint(url)?).status().await
    }

    /// Logs in to the MCP server at `url` now, also if there is a token or the server lets anyone in.
    /// The old token stays until this succeeds. If the server has refused that token for lack of a
    /// scope, this asks for that scope and the token's own.
    ///
    /// It takes the place of a login that is under way, and dropping the future cancels it. Under
    /// [`web`](Self::web) it fails with a [`LoginRequired`](super::LoginRequired), as a call does.
    pub async fn log_in(&self, url: &str) -> Result<LoggedIn> {
        self.session(&parse_endpoint(url)?).log_in().await
    }

    /// Completes a login that this value or a clone began under [`web`](Self::web). `callback` is
    /// the URL that the browser came back to, or its path and query. Calls work from then on.
    pub async fn finish_login(&self, callback: &str) -> Result<LoggedIn> {
        let callback = Callback::parse(callback);
        let (login, session) = (self.sessions().into_iter())
            .find_map(|session| Some((session.take_web_login(&callback)?, session)))
            .ok_or_else(unknown_state)?;
        run_to_end(async move { session.finish_login(login, &callback).await }).await
    }

    /// Stores tokens that you got elsewhere for the MCP server at `url`, and uses them from now on.
    /// It asks the server for its issuer, which will get the refresh token. Set
    /// [`issuer`](Self::issuer) if you know it.
    pub async fn import(&self, url: &str, credentials: Credentials) -> Result<()> {
        self.session(&parse_endpoint(url)?).import(credentials).await
    }

    /// Forgets this identity's credentials for the MCP server at `url`, and then revokes them where
    /// the provider offers that (RFC 7009). A failed revocation is no error: see [`LoggedOut`].
    pub async fn log_out_of(&self, url: &str) -> Result<LoggedOut> {
        self.remove_and_revoke(Some(parse_endpoint(url)?)).await
    }

    /// Does what [`log_out_of`](Self::log_out_of) does for every server, also those that an earlier
    /// run left in the store. It waits for renewals that are under way. A page that a [`Login`] is
    /// showing can still be completed.
    pub async fn log_out(&self) -> Result<LoggedOut> {
        self.remove_and_revoke(None).await
    }

    /// Like [`log_out`](Self::log_out), but sends no request: **the tokens stay valid** for
    /// whoever has a copy.
    pub async fn forget_tokens(&self) -> Result<()> {
        remove_credentials(&self.0.context, None, || self.sessions()).await.map(drop)
    }

    async fn remove_and_revoke(&self, endpoint: Option<Url>) -> Result<LoggedOut> {
        let this = self.clone();
        run_to_end(async move {
            let context = &this.0.context;
            let removed =
                remove_credentials(context, endpoint.as_ref(), || this.sessions()).await?;
            Ok(revoke_all(context, removed).await)
        })
        .await
    }

    fn new(grant: Grant, client: Option<RegisteredClient>) -> Self {
        Self::from_parts(grant, Settings::new(client), Vec::new())
    }

    fn from_parts(grant: Grant, settings: Settings, predecessors: Vec<Self>) -> Self {
        let context = Arc::new(Context::new(settings, grant.name()));
        let (sessions, _end_logins) = (Mutex::default(), context.dropped.clone().drop_guard());
        Self(Arc::new(OAuthInner { grant, context, sessions, predecessors, _end_logins }))
    }

    fn edit(self, edit: impl FnOnce(&mut Settings)) -> Self {
        self.derive(self.0.grant.clone(), edit)
    }

    /// A value with other settings, which keeps the tokens and the logins that this one has now.
    fn derive(&self, grant: Grant, edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.0.context.settings.clone();
        edit(&mut settings);
        // Logins are checked first, since one that ends meanwhile leaves a token.
        let predecessors: Vec<_> = (self.0.predecessors.iter().chain([self]))
            .filter(|oauth| lock(&oauth.0.sessions).values().any(|session| session.is_logging_in()))
            .cloned()
            .collect();
        let has_token = |session: &Arc<Session>| session.active.state().token.is_some();
        if !predecessors.is_empty() || self.sessions().iter().any(has_token) {
            settings.store = Some(self.0.context.store.clone());
        }
        Self::from_parts(grant, settings, predecessors)
    }

    /// This value's sessions, and those of its predecessors.
    fn sessions(&self) -> Vec<Arc<Session>> {
        let of = |oauth: &Self| Vec::from_iter(lock(&oauth.0.sessions).values().cloned());
        self.0.predecessors.iter().chain([self]).flat_map(of).collect()
    }

    fn session(&self, endpoint: &Url) -> Arc<Session> {
        let mut sessions = lock(&self.0.sessions);
        sessions.get(endpoint).cloned().unwrap_or_else(|| {
            let OAuthInner { context, grant, .. } = &*self.0;
            let session = Arc::new(Session::new(context.clone(), grant.clone(), endpoint.clone()));
            sessions.insert(endpoint.clone(), session.clone());
            session
        })
    }
}

/// The error does not repeat the URL, which may hold a key.
fn parse_endpoint(url: &str) -> Result<Url> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| invalid("invalid URL; a server's URL looks like https://example.com/mcp"))
}

#[async_trait]
impl Authorizer for OAuth {
    async fn authorize(&self, attempt: &Attempt<'_>) -> Result<HeaderMap> {
        self.session(attempt.endpoint).authorize(attempt).await
    }

    async fn challenged(&self, attempt: &Attempt<'_>, verdict: &Verdict<'_>) -> Result<bool> {
        self.session(attempt.endpoint).challenged(attempt, verdict).await
    }

    fn observe(&self, attempt: &Attempt<'_>, verdict: &Verdict<'_>) {
        self.session(attempt.endpoint).observe(verdict.headers, verdict.sent);
    }

    fn generation(&self, endpoint: &Url) -> u64 {
        self.session(endpoint).active.state().generation
    }

    fn identity(&self, server: &Url) -> u64 {
        self.session(server).active.state().identity
    }

    async fn settle(&self, endpoint: &Url) {
        self.session(endpoint).settle().await;
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = &self.0.context.settings;
        f.debug_struct("OAuth")
            .field("grant", &self.0.grant.name())
            .field("client", &settings.client)
            .field("issuer", &settings.issuer)
            .finish_non_exhaustive()
    }
}
