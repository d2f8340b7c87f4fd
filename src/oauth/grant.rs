//! The ways to get a first token.

use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::address::{Target, origin};
use super::credentials::{Credentials, StoreKey};
use super::discovery::Authority;
use super::fetch::Fetcher;
use super::login::Login;
use super::registration::RegisteredClient;
use super::settings::Settings;
use super::token::{Exchange, Form};
use super::{Scopes, invalid, refused};
use crate::error::{BoxError, Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) enum Grant {
    User(Prompt),
    Machine(Machine),
}

/// How a person gets to the login page.
#[derive(Clone)]
pub(super) enum Prompt {
    Login(Arc<dyn Login>),
    Web { redirect_uri: String },
}

#[derive(Clone)]
pub(super) enum Machine {
    ClientCredentials,
    Workload(JwtSource),
    Enterprise(Arc<IdentityProvider>),
}

impl Grant {
    /// As it is stored, to keep one kind of identity from using another's tokens.
    pub fn name(&self) -> &'static str {
        match self {
            Self::User(_) => "authorization_code",
            Self::Machine(Machine::ClientCredentials) => "client_credentials",
            Self::Machine(Machine::Workload(_)) => "workload",
            Self::Machine(Machine::Enterprise(_)) => "enterprise",
        }
    }
}

impl Machine {
    pub async fn obtain(
        &self,
        settings: &Settings,
        authority: &Authority,
        scopes: &Scopes,
    ) -> Result<Credentials> {
        let fetcher = &settings.fetcher;
        let client = RegisteredClient::configured(settings, authority);
        let mut form = match self {
            Self::ClientCredentials if client.as_ref().is_none_or(RegisteredClient::is_public) => {
                return Err(invalid("client credentials need a secret or a private key"));
            }
            Self::ClientCredentials => Form::new("client_credentials"),
            Self::Workload(source) => jwt_bearer(&source.get(fetcher, authority).await?),
            Self::Enterprise(provider) => {
                jwt_bearer(&provider.vouch(fetcher, authority, scopes).await?)
            }
        };
        form.add_scopes(scopes);
        Exchange { settings, authority, client: client.as_ref() }.redeem(form, scopes).await
    }
}

fn jwt_bearer(assertion: &str) -> Form {
    let mut form = Form::new("urn:ietf:params:oauth:grant-type:jwt-bearer");
    form.add_secret("assertion", assertion);
    form
}

/// What the callback of a [workload](super::OAuth::workload) or an [`IdentityProvider`] is asked
/// for a JWT with.
#[derive(Debug, Clone)]
pub struct JwtRequest(StoreKey);

impl JwtRequest {
    /// The authorization server that the access token will come from.
    pub fn issuer(&self) -> &str {
        &self.0.issuer
    }

    /// The MCP server that the access token will be for.
    pub fn resource(&self) -> &str {
        &self.0.resource
    }
}

type Jwt = Result<String, BoxError>;

/// The caller's function that gives a JWT.
#[derive(Clone)]
pub(super) struct JwtSource(Arc<dyn Fn(JwtRequest) -> BoxFuture<'static, Jwt> + Send + Sync>);

impl JwtSource {
    pub fn new<F>(source: impl Fn(JwtRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Jwt> + Send + 'static,
    {
        Self(Arc::new(move |request| source(request).boxed()))
    }

    async fn get(&self, fetcher: &Fetcher, authority: &Authority) -> Result<String> {
        let (limit, request) = (fetcher.timeout, JwtRequest(authority.key.clone()));
        let jwt = tokio::time::timeout(limit, self.0(request)).await.map_err(|_| {
            let message = format!("got no identity token in {limit:?} (request_timeout)");
            Error::new(ErrorKind::Connect, message)
        })?;
        match jwt {
            // One that was read from a file may end in a line break.
            Ok(jwt) => Ok(jwt.trim().to_owned()),
            Err(error) => Err(refused(format!("could not get the identity token: {error}"))),
        }
    }
}

/// An organization's single sign-on, for [`OAuth::enterprise`](super::OAuth::enterprise).
#[derive(Clone)]
pub struct IdentityProvider {
    token_endpoint: Target,
    client: RegisteredClient,
    id_token: JwtSource,
}

impl IdentityProvider {
    /// `client` is your registration with the provider, and `id_token` gives the signed-in user's
    /// current OpenID Connect ID token. SAML assertions are not supported.
    pub fn new<F>(
        token_endpoint: &str,
        client: RegisteredClient,
        id_token: impl Fn(JwtRequest) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        let url = token_endpoint.parse();
        let url = url.map_err(|error| invalid(format!("the token endpoint is no URL: {error}")))?;
        let token_endpoint =
            Target::chosen(url, false).map_err(|error| error.with_kind(ErrorKind::InvalidInput))?;
        Ok(Self { token_endpoint, client, id_token: JwtSource::new(id_token) })
    }

    /// Trades the ID token for a grant that only `authority` will take (an ID-JAG).
    async fn vouch(
        &self,
        fetcher: &Fetcher,
        authority: &Authority,
        scopes: &Scopes,
    ) -> Result<String> {
        let mut form = Form::new("urn:ietf:params:oauth:grant-type:token-exchange");
        form.add("requested_token_type", "urn:ietf:params:oauth:token-type:id-jag");
        form.add("audience", &authority.key.issuer);
        form.add("resource", &authority.key.resource);
        form.add("subject_token_type", "urn:ietf:params:oauth:token-type:id_token");
        form.add_secret("subject_token", &self.id_token.get(fetcher, authority).await?);
        form.add_scopes(scopes);
        self.client.authenticate(&mut form, self.token_endpoint.url.as_str(), &[])?;
        Ok(form.send(fetcher, &self.token_endpoint, None).await?.access_token.into_secret())
    }
}

impl fmt::Debug for IdentityProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdentityProvider")
            .field("origin", &origin(&self.token_endpoint.url))
            .field("client", &self.client)
            .finish_non_exhaustive()
    }
}
