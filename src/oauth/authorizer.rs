//! The value that a caller sets up and gives to a transport.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use reqwest::ClientBuilder;
use tokio::sync::watch;
use url::Url;

use super::gate::to_the_end;
use super::grant::{Grant, IdentityProvider, JwtRequest, JwtSource, Machine, Prompt};
use super::login::{LoggedIn, Login};
use super::redirect::{Callback, parse_redirect, unknown_state};
use super::registration::RegisteredClient;
use super::session::Session;
use super::settings::{Context, Settings};
use super::store::TokenStore;
use super::{invalid, split_scopes};
use crate::error::{BoxError, Result};
use crate::transport::{Attempt, Authorizer, Verdict};
use crate::util::lock;

/// One identity's access to protected servers. Give it to an HTTP transport as its `authorizer`.
///
/// Clones share their tokens and logins, and may serve any number of transports and servers: each
/// token goes only to the server that it was issued for. A setter gives a new value that shares
/// nothing with the old but a [`store`](Self::store) that you set.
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
#[derive(Clone)]
pub struct OAuth(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    sessions: Mutex<HashMap<Url, Arc<Session>>>,
    _alive: watch::Sender<()>,
}

impl OAuth {
    /// Acts for a person, whom `login` takes through the login page while the call waits.
    pub fn interactive(login: impl Login) -> Self {
        Self::with(Settings::new(Grant::User(Prompt::Login(Arc::new(login))), None))
    }

    /// Acts for a user of a web host. A call that needs a login fails at once, with a
    /// [`LoginRequired`](super::LoginRequired) as the error's detail. Send the user to its URL, and
    /// call [`finish_login`](Self::finish_login) when they come back to `redirect_uri`.
    pub fn web(redirect_uri: &str) -> Result<Self> {
        parse_redirect(redirect_uri)?;
        let prompt = Prompt::Web { redirect_uri: redirect_uri.to_owned() };
        Ok(Self::with(Settings::new(Grant::User(prompt), None)))
    }

    /// Acts for the client itself, with no person. `client` needs a secret or a private key.
    pub fn client_credentials(client: RegisteredClient) -> Self {
        Self::with(Settings::new(Grant::Machine(Machine::ClientCredentials), Some(client)))
    }

    /// Acts for a workload whose platform gives it a JWT (the JWT bearer grant). `jwt` is called
    /// for each new token.
    pub fn workload<F>(jwt: impl Fn(JwtRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Self::with(Settings::new(Grant::Machine(Machine::Workload(JwtSource::new(jwt))), None))
    }

    /// Acts for a person who is signed in to `provider`, with no further login
    /// (enterprise-managed authorization). `client` is your registration with the MCP server's
    /// authorization server.
    pub fn enterprise(client: RegisteredClient, provider: IdentityProvider) -> Self {
        let grant = Grant::Machine(Machine::Enterprise(Arc::new(provider)));
        Self::with(Settings::new(grant, Some(client)))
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
    /// workload's JWT goes to the first one that an MCP server names, and then to no other.
    #[must_use]
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        self.edit(|settings| settings.issuer = Some(issuer.into()))
    }

    /// Asks for these scopes, in place of those that the server's metadata suggests. What a
    /// refusal asks for is added.
    #[must_use]
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let scopes = scopes.into_iter().flat_map(|scope| split_scopes(scope.as_ref())).collect();
        self.edit(|settings| settings.scopes = Some(scopes))
    }

    /// Keeps credentials here instead of in memory.
    #[must_use]
    pub fn store(self, store: impl TokenStore) -> Self {
        self.edit(|settings| settings.store = Some(Arc::new(store)))
    }

    /// Binds tokens to a key (DPoP) wherever the authorization server offers it. By default that
    /// is done only for an MCP server that requires it.
    #[must_use]
    pub fn prefer_dpop(self, prefer: bool) -> Self {
        self.edit(|settings| settings.prefer_dpop = prefer)
    }

    /// Lets a server's metadata point at private addresses, as on an intranet. Off by default.
    ///
    /// This lifts the whole address check, for every server that this value is used with. It
    /// opens loopback and link-local addresses too, where clouds serve their credentials.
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
    /// Callbacks run in the order added. The transport's own `configure_client` does not reach
    /// these requests.
    #[must_use]
    pub fn configure_client(
        self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.edit(|settings| settings.fetcher.configure.push(Arc::new(configure)))
    }

    /// Completes a login that this value or a clone began under [`web`](Self::web). `callback` is
    /// the URL that the browser came back to, or its path and query. Calls work from then on.
    pub async fn finish_login(&self, callback: &str) -> Result<LoggedIn> {
        let callback = Callback::parse(callback);
        let (pending, session) = (self.sessions().into_iter())
            .find_map(|session| Some((session.take_pending(&callback)?, session)))
            .ok_or_else(unknown_state)?;
        to_the_end(async move { session.finish(pending, &callback).await }).await
    }

    /// Forgets this identity's credentials for every server, also those that an earlier run left
    /// in the store. It waits for renewals that are under way, and revokes nothing. A page that a
    /// [`Login`] is showing can still be completed.
    pub async fn log_out(&self) -> Result<()> {
        self.0.context.log_out(|| self.sessions().iter().for_each(|session| session.forget())).await
    }

    fn with(settings: Settings) -> Self {
        let (_alive, alive) = watch::channel(());
        let context = Arc::new(Context::new(settings, alive));
        Self(Arc::new(Shared { context, sessions: Mutex::default(), _alive }))
    }

    fn edit(self, edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.0.context.settings.clone();
        edit(&mut settings);
        Self::with(settings)
    }

    fn sessions(&self) -> Vec<Arc<Session>> {
        lock(&self.0.sessions).values().cloned().collect()
    }

    fn session(&self, endpoint: &Url) -> Arc<Session> {
        let mut sessions = lock(&self.0.sessions);
        sessions.get(endpoint).cloned().unwrap_or_else(|| {
            let session = Arc::new(Session::new(self.0.context.clone(), endpoint.clone()));
            sessions.insert(endpoint.clone(), session.clone());
            session
        })
    }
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
        self.session(attempt.endpoint).observe(verdict);
    }

    fn generation(&self, endpoint: &Url) -> u64 {
        self.session(endpoint).state().epoch
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = &self.0.context.settings;
        f.debug_struct("OAuth")
            .field("grant", &settings.grant.name())
            .field("client", &settings.client)
            .field("issuer", &settings.issuer)
            .finish_non_exhaustive()
    }
}
