//! Who the client is to an authorization server, and how it proves that.

mod form;
mod jwt;

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oauth2::ClientSecret;
use url::Url;
use url::form_urlencoded::byte_serialize;

use crate::error::Result;
use crate::oauth::store::Registration;
pub(crate) use form::{Form, Refusal, with_advice};
#[cfg(feature = "server")]
pub(crate) use jwt::check_provider;
pub(crate) use jwt::{DPOP, Nonce, Signer, secret_header};

pub(crate) const BASIC: &str = "client_secret_basic";
pub(crate) const POST: &str = "client_secret_post";
pub(crate) const NONE: &str = "none";

/// A client that you registered with the authorization server beforehand.
#[derive(Clone)]
pub struct RegisteredClient {
    pub(crate) id: String,
    proof: Proof,
    /// Set if the client registered itself.
    pub(crate) registration: Option<Registration>,
}

#[derive(Clone)]
enum Proof {
    None,
    Secret(ClientSecret, Option<SecretMethod>),
    Key { signer: Box<Signer>, names_endpoint: bool },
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
        let signer = Box::new(Signer::from_pem(pem, algorithm)?);
        Ok(Self { proof: Proof::Key { signer, names_endpoint: false }, ..Self::public(id) })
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
        if let Proof::Key { signer, .. } = &mut self.proof {
            signer.header.kid = Some(key_id.into());
        }
        self
    }

    /// Gives the JWT the URL that it is sent to as its audience, as Okta requires. The default is
    /// the issuer, because a provider could name another's endpoint and use the JWT there. So use
    /// this key with one provider only.
    #[must_use]
    pub fn endpoint_as_audience(mut self, use_endpoint: bool) -> Self {
        if let Proof::Key { names_endpoint, .. } = &mut self.proof {
            *names_endpoint = use_endpoint;
        }
        self
    }

    pub(crate) fn is_public(&self) -> bool {
        matches!(self.proof, Proof::None)
    }

    /// A client that registered itself with a server that takes the `offered` methods.
    pub(crate) fn dynamic(id: String, registration: Registration, offered: &[String]) -> Self {
        let agreed = registration.token_endpoint_auth_method.as_deref();
        let proof = match (registration.client_secret.clone(), agreed) {
            (None, _) => Proof::None,
            (Some(secret), None) => Proof::Secret(secret, None),
            // Figma agrees to `none`, yet issues a secret and offers only methods that need it.
            (Some(secret), Some(NONE)) => match preferred([NONE, POST, BASIC], offered) {
                Some(POST) => Proof::Secret(secret, Some(SecretMethod::Post)),
                Some(BASIC) => Proof::Secret(secret, Some(SecretMethod::Basic)),
                _ => Proof::None,
            },
            (Some(secret), Some(POST)) => Proof::Secret(secret, Some(SecretMethod::Post)),
            (Some(secret), Some(_)) => Proof::Secret(secret, Some(SecretMethod::Basic)),
        };
        Self { id, proof, registration: Some(registration) }
    }

    /// Adds the client's proof to a token request, for a server that takes the `offered` methods.
    pub(crate) fn authenticate(
        &self,
        form: &mut Form,
        issuer: &str,
        endpoint: &Url,
        offered: &[String],
    ) -> Result<()> {
        match &self.proof {
            Proof::None => {}
            Proof::Key { signer, names_endpoint } => {
                let audience = if *names_endpoint { endpoint.as_str() } else { issuer };
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                form.set("client_assertion_type", kind);
                form.set_secret("client_assertion", &signer.client_assertion(&self.id, audience)?);
            }
            Proof::Secret(secret, chosen) => {
                let secret = secret.secret();
                match (chosen, preferred([BASIC, POST, NONE], offered)) {
                    // Some servers hand a secret to every client that registers, and take none.
                    (None, Some(NONE)) if self.registration.is_some() => {}
                    (Some(SecretMethod::Post), _) | (None, Some(POST)) => {
                        form.set_secret("client_secret", secret);
                    }
                    _ => {
                        let encode =
                            |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
                        let pair =
                            STANDARD.encode(format!("{}:{}", encode(&self.id), encode(secret)));
                        form.hide(secret);
                        form.hide(&pair);
                        form.authorization = Some(format!("Basic {pair}"));
                        return Ok(());
                    }
                }
            }
        }
        form.set("client_id", &self.id);
        Ok(())
    }
}

/// The first of `ours` that the server offers.
pub(crate) fn preferred(ours: [&'static str; 3], offered: &[String]) -> Option<&'static str> {
    ours.into_iter().find(|method| offered.iter().any(|offer| offer == method))
}

impl fmt::Debug for RegisteredClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegisteredClient").field("id", &self.id).finish_non_exhaustive()
    }
}
