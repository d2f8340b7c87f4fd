//! The grants that need no person: client credentials, a workload's JWT, and single sign-on.

use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Exchange;
use super::registration::configured_client;
use crate::error::{BoxError, ErrorKind, Result};
use crate::oauth::client::{Form, RegisteredClient};
use crate::oauth::context::Settings;
use crate::oauth::discovery::Authority;
use crate::oauth::error::{invalid, refused, unavailable};
use crate::oauth::http::{Fetcher, Target, origin, retrying};
use crate::oauth::scopes::Scopes;
use crate::oauth::store::{Credentials, StoreKey};

/// The grants that need no person.
#[derive(Clone)]
pub(crate) enum Machine {
    ClientCredentials,
    Workload(JwtSource),
    Enterprise(Arc<IdentityProvider>),
}

impl Machine {
    pub async fn obtain(
        &self,
        settings: &Settings,
        authority: &Authority,
        scopes: &Scopes,
    ) -> Result<Credentials> {
        let (fetcher, key) = (&settings.fetcher, &authority.key);
        let client = configured_client(settings, authority);
        let mut form = match self {
            Self::ClientCredentials if client.as_ref().is_none_or(RegisteredClient::is_public) => {
                return Err(invalid("client credentials need a secret or a private key"));
            }
            Self::ClientCredentials => Form::grant("client_credentials"),
            Self::Workload(source) => jwt_bearer(&source.get(fetcher, key).await?),
            Self::Enterprise(provider) => {
                let audience = &authority.metadata.issuer;
                jwt_bearer(&provider.exchange(fetcher, key, audience, scopes).await?)
            }
        };
        form.set_scopes(scopes);
        Exchange { settings, authority, client: client.as_ref() }.redeem(form, scopes).await
    }
}

fn jwt_bearer(assertion: &str) -> Form {
    let mut form = Form::grant("urn:ietf:params:oauth:grant-type:jwt-bearer");
    form.set_secret("assertion", assertion);
    form
}

/// Tells the callback of a [workload](crate::oauth::OAuth::workload) or an [`IdentityProvider`] what its
/// JWT will be used for.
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
pub(crate) struct JwtSource(Arc<dyn Fn(JwtRequest) -> BoxFuture<'static, Jwt> + Send + Sync>);

impl JwtSource {
    pub fn new<F>(source: impl Fn(JwtRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Jwt> + Send + 'static,
    {
        Self(Arc::new(move |request| source(request).boxed()))
    }

    async fn get(&self, fetcher: &Fetcher, key: &StoreKey) -> Result<String> {
        let (limit, request) = (fetcher.timeout, JwtRequest(key.clone()));
        let jwt = tokio::time::timeout(limit, self.0(request)).await.map_err(|_| {
            unavailable(format!("got no identity token in {limit:?} (request_timeout)"))
        })?;
        match jwt {
            // One that was read from a file may end in a line break.
            Ok(jwt) => Ok(jwt.trim().to_owned()),
            Err(error) => Err(refused(format!("could not get the identity token: {error}"))),
        }
    }
}

/// An organization's single sign-on, for [`OAuth::enterprise`](crate::oauth::OAuth::enterprise).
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

    /// Trades the ID token for a grant that only the issuer `audience` will take (an ID-JAG).
    async fn exchange(
        &self,
        fetcher: &Fetcher,
        key: &StoreKey,
        audience: &str,
        scopes: &Scopes,
    ) -> Result<String> {
        let mut form = Form::grant("urn:ietf:params:oauth:grant-type:token-exchange");
        form.set("requested_token_type", "urn:ietf:params:oauth:token-type:id-jag");
        form.set("audience", audience);
        form.set("resource", &key.resource);
        form.set("subject_token_type", "urn:ietf:params:oauth:token-type:id_token");
        form.set_secret("subject_token", &self.id_token.get(fetcher, key).await?);
        form.set_scopes(scopes);
        let answer = retrying(|| async {
            let mut form = form.clone();
            let endpoint = &self.token_endpoint.url;
            self.client.authenticate(&mut form, endpoint.as_str(), endpoint, &[])?;
            form.send(fetcher, &self.token_endpoint, None, Some("access_token")).await
        });
        Ok(answer.await?.text("access_token").unwrap_or_default())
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
