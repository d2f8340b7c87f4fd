//! The JWTs that stand in for a login: a workload's, or an employee's from single sign-on.

use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::address::{Target, origin};
use super::client::RegisteredClient;
use super::credentials::StoreKey;
use super::errors::{invalid, refused, unavailable};
use super::fetch::Fetcher;
use super::form::Form;
use super::retry_after::retrying;
use super::scopes::Scopes;
use crate::error::{BoxError, ErrorKind, Result};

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

    pub async fn get(&self, fetcher: &Fetcher, key: &StoreKey) -> Result<String> {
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

    /// Trades the ID token for a grant that only the issuer `audience` will take (an ID-JAG).
    pub(super) async fn exchange(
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
