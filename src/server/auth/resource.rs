//! What a protected server tells clients about its login, and which tokens it lets in.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::ClientBuilder;
use serde_json::{Value, json};
use url::Url;

use super::Identity;
use super::jwt::{self, Keys};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::oauth::IssuerKeys;
use crate::util::is_loopback;

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// Lets people log in to a server through your OAuth provider. Give it to
/// [`ServerOptions::protected_resource`](crate::server::ServerOptions::protected_resource). It
/// needs the features `server` and `oauth`.
///
/// The server publishes where to log in (RFC 9728), and takes the JWTs that the provider has signed
/// for it. It issues no tokens, so **the provider decides who gets in**. A token's subject is the
/// caller's [`Identity`], and its [`Claims`](crate::server::Claims) are that identity's detail.
///
/// ```
/// use mcp_dial::server::{ProtectedResource, Server, ServerOptions};
///
/// let resource = ProtectedResource::new("https://tools.example.com/mcp", "https://auth.example.com")?
///     .require_scopes(["tools"])?;
/// let options = ServerOptions::new().protected_resource(resource);
/// let server = Server::new("tools", "1.0").with_options(options);
/// # Ok::<(), mcp_dial::Error>(())
/// ```
#[derive(Clone)]
pub struct ProtectedResource {
    url: Url,
    audiences: Vec<String>,
    scopes: BTreeSet<String>,
    keys: Keys,
}

/// Why a token does not get in.
pub enum Rejection {
    /// With the reason, which holds nothing of the token.
    Invalid(&'static str),
    InsufficientScope,
    /// The issuer's keys could not be had, so the token may well be good.
    Unchecked(Error),
}

impl ProtectedResource {
    /// `url` is the server's own, as clients are given it, and the audience that tokens must have.
    /// `issuer` is the provider's, as in its tokens' `iss`. Both use HTTPS or loopback.
    pub fn new(url: &str, issuer: &str) -> Result<Self> {
        let is_fit = |url: &Url| {
            (url.scheme() == "https" || url.scheme() == "http" && is_loopback(url))
                && url.as_str() == format!("{}{}", url.origin().ascii_serialization(), url.path())
        };
        let url = Url::parse(url).ok().filter(is_fit).ok_or_else(|| {
            invalid(
                "a protected server's URL looks like https://example.com/mcp: it uses HTTPS or \
                 loopback, and has no user, query or fragment",
            )
        })?;
        // Clients and providers add or drop the last slash.
        let bare = url.as_str().trim_end_matches('/');
        let audiences = vec![bare.to_owned(), format!("{bare}/")];
        let keys = Keys::new(IssuerKeys::new(issuer)?);
        Ok(Self { url, audiences, scopes: BTreeSet::new(), keys })
    }

    /// Refuses a token that lacks one of these scopes, with status 403 and `insufficient_scope`.
    /// Clients are told to ask for them.
    pub fn require_scopes(
        mut self,
        scopes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        for scopes in scopes {
            for scope in scopes.as_ref().split_whitespace() {
                // RFC 6749's alphabet, which needs no escapes in a header.
                if !scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) {
                    return Err(invalid(format!("{:?} is not a valid scope", excerpt(scope))));
                }
                self.scopes.insert(scope.to_owned());
            }
        }
        Ok(self)
    }

    /// Also takes tokens for this audience, where the provider has a name of its own for the
    /// server, as Entra ID and Okta do. No other service may go by that name.
    #[must_use]
    pub fn accept_audience(mut self, audience: impl Into<String>) -> Self {
        self.audiences.push(audience.into());
        self
    }

    /// How long the issuer's keys are used before they are fetched again, which is how long a key
    /// that it has withdrawn still works. A new key is found at once. The default is 10 minutes.
    #[must_use]
    pub fn key_lifetime(mut self, lifetime: Duration) -> Self {
        self.keys.lifetime = lifetime;
        self
    }

    /// Adjusts the HTTP client that fetches the keys, to set a proxy or trust a certificate.
    #[must_use]
    pub fn configure_reqwest(
        mut self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.keys.source.configure_reqwest(Arc::new(configure));
        self
    }

    /// Fetches the issuer's keys now and not at the first token, so that a wrong issuer shows at
    /// the start. Clones share them.
    pub async fn fetch_keys(&self) -> Result<()> {
        self.keys.current().await.map(drop)
    }

    /// The path of the metadata. A [`StreamableHttpService`](crate::server::StreamableHttpService)
    /// serves it if your router sends this path there too.
    pub fn metadata_path(&self) -> String {
        format!("{WELL_KNOWN}{}", self.url.path().trim_end_matches('/'))
    }

    pub(in crate::server) fn domain(&self) -> Option<&str> {
        self.url.domain()
    }

    /// The metadata, if `path` asks for it. Some clients look only at the path of the whole origin.
    pub(in crate::server) fn metadata_at(&self, path: &str) -> Option<Value> {
        let rest = path.strip_prefix(WELL_KNOWN)?.trim_end_matches('/');
        if !rest.is_empty() && rest != self.url.path().trim_end_matches('/') {
            return None;
        }
        let url = self.url.as_str();
        let mut metadata = json!({
            "resource": if self.url.path() == "/" { url.trim_end_matches('/') } else { url },
            "authorization_servers": [self.keys.source.issuer],
            "bearer_methods_supported": ["header"],
        });
        if !self.scopes.is_empty() {
            metadata.as_object_mut()?.insert("scopes_supported".into(), json!(self.scopes));
        }
        Some(metadata)
    }

    /// The parameters of `WWW-Authenticate` that tell a client how to log in.
    pub(in crate::server) fn challenge(&self) -> Vec<(&'static str, String)> {
        let metadata = self.url.origin().ascii_serialization() + &self.metadata_path();
        let scopes = Vec::from_iter(self.scopes.iter().map(String::as_str)).join(" ");
        let scopes = Some(("scope", scopes)).filter(|_| !self.scopes.is_empty());
        [("resource_metadata", metadata)].into_iter().chain(scopes).collect()
    }

    pub(in crate::server) async fn identify(&self, token: &str) -> Result<Identity, Rejection> {
        let claims = jwt::verify(token, &self.keys, &self.audiences).await?;
        if !self.scopes.iter().all(|scope| claims.has_scope(scope)) {
            return Err(Rejection::InsufficientScope);
        }
        Ok(Identity::new(claims.subject()).with_detail(claims))
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

impl fmt::Debug for ProtectedResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProtectedResource")
            .field("url", &self.url.as_str())
            .field("issuer", &self.keys.source.issuer)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
