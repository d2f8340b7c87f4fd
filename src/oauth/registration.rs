//! Who the client is to an authorization server, and how it proves that.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;
use oauth2::ClientSecret;
use serde::Deserialize;
use serde_json::json;
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::credentials::{Credentials, Registration};
use super::discovery::Authority;
use super::jose::Signer;
use super::settings::Settings;
use super::token::{Form, Refusal};
use super::{Scopes, join_scopes, refused, unix_time};
use crate::error::{Result, excerpt};
use crate::transport::is_loopback;

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";
const NONE: &str = "none";

/// A client that you registered with the authorization server beforehand.
#[derive(Clone)]
pub struct RegisteredClient {
    pub(super) id: String,
    proof: Proof,
    /// Set if the client registered itself.
    pub(super) registration: Option<Registration>,
}

#[derive(Clone)]
enum Proof {
    None,
    Secret(ClientSecret, Option<SecretMethod>),
    Key(Box<Signer>),
}

/// How a client's secret is sent to a token endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SecretMethod {
    /// In the `Authorization` header (`client_secret_basic`).
    Basic,
    /// In the request's body (`client_secret_post`).
    Post,
}

impl RegisteredClient {
    /// A client with no secret.
    pub fn public(id: impl Into<String>) -> Self {
        Self { id: id.into(), proof: Proof::None, registration: None }
    }

    /// A client with a secret, which is sent by HTTP Basic unless the server offers only the body.
    pub fn with_secret(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { proof: Proof::Secret(ClientSecret::new(secret.into()), None), ..Self::public(id) }
    }

    /// A client that signs a JWT (`private_key_jwt`). `pem` is a PKCS #8 key, or PKCS #1 for RSA.
    /// `algorithm` is `ES256`, `ES384`, `EdDSA`, or `RS` or `PS` with 256, 384 or 512.
    pub fn with_private_key(id: impl Into<String>, pem: &str, algorithm: &str) -> Result<Self> {
        let proof = Proof::Key(Box::new(Signer::from_pem(pem, algorithm)?));
        Ok(Self { proof, ..Self::public(id) })
    }

    /// Sends the secret in this way, whatever the server's metadata offers.
    #[must_use]
    pub fn secret_method(mut self, method: SecretMethod) -> Self {
        if let Proof::Secret(_, chosen) = &mut self.proof {
            *chosen = Some(method);
        }
        self
    }

    /// Names the private key (`kid`), for a server that knows several.
    #[must_use]
    pub fn key_id(mut self, key_id: impl Into<String>) -> Self {
        if let Proof::Key(signer) = &mut self.proof {
            signer.header.kid = Some(key_id.into());
        }
        self
    }

    pub(super) fn is_public(&self) -> bool {
        matches!(self.proof, Proof::None)
    }

    fn dynamic(id: String, registration: Registration) -> Self {
        let agreed = registration.token_endpoint_auth_method.as_deref();
        let proof = match (registration.client_secret.clone(), agreed) {
            (None, _) | (_, Some(NONE)) => Proof::None,
            (Some(secret), Some(POST)) => Proof::Secret(secret, Some(SecretMethod::Post)),
            (Some(secret), agreed) => Proof::Secret(secret, agreed.and(Some(SecretMethod::Basic))),
        };
        Self { id, proof, registration: Some(registration) }
    }

    /// The client that `credentials` were issued to.
    pub(super) fn holding(credentials: &Credentials, settings: &Settings) -> Option<Self> {
        settings.client.clone().or_else(|| {
            let id = credentials.client_id.clone()?;
            Some(match credentials.registration.clone() {
                Some(registration) => Self::dynamic(id, registration),
                None => Self::public(id),
            })
        })
    }

    /// The client that needs no registration with this server, if there is one.
    pub(super) fn configured(settings: &Settings, authority: &Authority) -> Option<Self> {
        let takes_documents = authority.metadata.client_id_metadata_document_supported;
        let document = settings.metadata_url.as_ref().filter(|_| takes_documents);
        settings.client.clone().or_else(|| document.map(Self::public))
    }

    /// The client for a login, registered now unless `earlier` has one that still serves.
    pub(super) async fn for_login(
        settings: &Settings,
        authority: &Authority,
        earlier: Option<&Credentials>,
        redirect_uri: &str,
        scopes: &Scopes,
    ) -> Result<Self> {
        let serves = |client: &Self| {
            client.registration.as_ref().is_some_and(|registration| {
                registration.redirect_uri.as_deref() == Some(redirect_uri)
                    && registration.client_secret_expires_at.is_none_or(|end| end > unix_time())
            })
        };
        // A server may hold a client to the scopes that it registered with.
        let earlier = earlier.filter(|earlier| scopes.is_subset(&earlier.scopes));
        let known = earlier.and_then(|earlier| Self::holding(earlier, settings)).filter(serves);
        match Self::configured(settings, authority).or(known) {
            Some(client) => Ok(client),
            None => Self::register(settings, authority, redirect_uri, scopes).await,
        }
    }

    async fn register(
        settings: &Settings,
        authority: &Authority,
        redirect_uri: &str,
        scopes: &Scopes,
    ) -> Result<Self> {
        #[derive(Deserialize)]
        struct Registered {
            client_id: String,
            client_secret: Option<ClientSecret>,
            client_secret_expires_at: Option<u64>,
            token_endpoint_auth_method: Option<String>,
        }

        let issuer = excerpt(&authority.key.issuer);
        let advice = "register a client with it and pass that to `OAuth::client`";
        let Some(endpoint) = authority.registration_endpoint()? else {
            return Err(refused(format!("{issuer} does not let clients register")).and(advice));
        };
        let offered = &authority.metadata.token_endpoint_auth_methods_supported;
        let on_web =
            Url::parse(redirect_uri).is_ok_and(|u| u.scheme() == "https" && !is_loopback(&u));
        let method = preferred([NONE, BASIC, POST], offered).unwrap_or(NONE);
        let mut body = json!({
            "client_name": settings.client_name,
            "application_type": if on_web { "web" } else { "native" },
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if let (Some(scope), Some(body)) = (join_scopes(scopes), body.as_object_mut()) {
            body.insert("scope".into(), scope.into());
        }

        let (headers, body) = (HeaderMap::new(), body.to_string());
        let reply = settings.fetcher.post(&endpoint, headers, "application/json", body).await?;
        let Some(new) = reply.json::<Registered>().filter(|_| reply.status.is_success()) else {
            let refusal = Refusal::read(&reply, []);
            return Err(
                refused(format!("{issuer} did not register the client: {refusal}")).and(advice)
            );
        };
        let registration = Registration {
            client_secret: new.client_secret.filter(|secret| !secret.secret().is_empty()),
            client_secret_expires_at: new.client_secret_expires_at.filter(|&end| end != 0),
            token_endpoint_auth_method: new.token_endpoint_auth_method,
            redirect_uri: Some(redirect_uri.to_owned()),
            extra: Default::default(),
        };
        Ok(Self::dynamic(new.client_id, registration))
    }

    /// Adds the client's proof to a token request, for a server that takes the `offered` methods.
    pub(super) fn authenticate(
        &self,
        form: &mut Form,
        issuer: &str,
        offered: &[String],
    ) -> Result<()> {
        match &self.proof {
            Proof::None => {}
            Proof::Key(signer) => {
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                form.add("client_assertion_type", kind);
                form.add_secret("client_assertion", &signer.client_assertion(&self.id, issuer)?);
            }
            Proof::Secret(secret, chosen) => {
                let secret = secret.secret();
                match (chosen, preferred([BASIC, POST, NONE], offered)) {
                    // Some servers hand a secret to every client that registers, and take none.
                    (None, Some(NONE)) if self.registration.is_some() => {}
                    (Some(SecretMethod::Post), _) | (None, Some(POST)) => {
                        form.add_secret("client_secret", secret);
                    }
                    _ => {
                        let encode =
                            |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
                        let pair =
                            STANDARD.encode(format!("{}:{}", encode(&self.id), encode(secret)));
                        form.secrets.extend([secret.clone(), pair.clone()]);
                        form.authorization = Some(format!("Basic {pair}"));
                        return Ok(());
                    }
                }
            }
        }
        form.add("client_id", &self.id);
        Ok(())
    }
}

/// The first of `ours` that the server offers.
fn preferred(ours: [&'static str; 3], offered: &[String]) -> Option<&'static str> {
    ours.into_iter().find(|method| offered.iter().any(|it| it == method))
}

impl fmt::Debug for RegisteredClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegisteredClient").field("id", &self.id).finish_non_exhaustive()
    }
}
