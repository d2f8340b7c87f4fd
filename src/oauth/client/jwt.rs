//! Signed JWTs: client assertions (RFC 7523) and DPoP proofs (RFC 9449).

use std::fmt;
use std::sync::Mutex;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use jsonwebtoken::crypto::CryptoProvider;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use oauth2::CsrfToken;
use serde_json::{Value, json};
use url::{Position, Url};

use crate::error::{Error, Result};
use crate::oauth::error::{invalid, refused};
use crate::oauth::store::unix_time;
use crate::util::lock;

pub(crate) const DPOP: HeaderName = HeaderName::from_static("dpop");

/// A private key, with the header of the JWTs that it signs.
#[derive(Clone)]
pub(crate) struct Signer {
    pub header: Header,
    key: EncodingKey,
}

impl Signer {
    pub fn from_pem(pem: &str, algorithm: &str) -> Result<Self> {
        use Algorithm::*;
        check_provider()?;
        let unknown = || invalid("the signing algorithm must be one like ES256, RS256 or EdDSA");
        let algorithm = algorithm.parse().map_err(|_| unknown())?;
        let key = match algorithm {
            ES256 | ES384 => EncodingKey::from_ec_pem(pem.as_bytes()),
            RS256 | RS384 | RS512 | PS256 | PS384 | PS512 => {
                EncodingKey::from_rsa_pem(pem.as_bytes())
            }
            EdDSA => EncodingKey::from_ed_pem(pem.as_bytes()),
            _ => return Err(unknown()),
        };
        let signer = Self { header: Header::new(algorithm), key: key.map_err(unusable)? };
        // Only signing shows whether the key fits the algorithm.
        signer.sign(json!({}))?;
        Ok(signer)
    }

    /// Makes a P-256 key for DPoP, in the form in which it is stored.
    pub fn generate_dpop_key() -> Result<String> {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).map_err(unusable)?;
        Ok(URL_SAFE_NO_PAD.encode(key.to_pkcs8v1().map_err(unusable)?))
    }

    pub fn from_dpop_key(stored: &str) -> Result<Self> {
        check_provider()?;
        let key = EncodingKey::from_ec_der(&URL_SAFE_NO_PAD.decode(stored).map_err(unusable)?);
        let mut header = Header::new(Algorithm::ES256);
        header.typ = Some("dpop+jwt".into());
        header.jwk = Some(Jwk::from_encoding_key(&key, Algorithm::ES256).map_err(unusable)?);
        Ok(Self { header, key })
    }

    pub fn client_assertion(&self, client_id: &str, audience: &str) -> Result<String> {
        self.sign(
            json!({"iss": client_id, "sub": client_id, "aud": audience, "exp": unix_time() + 300}),
        )
    }

    #[expect(clippy::indexing_slicing, reason = "it only adds to an object of our own")]
    pub fn dpop_proof(
        &self,
        method: &Method,
        url: &Url,
        nonce: &Nonce,
        access_token: Option<&str>,
    ) -> Result<HeaderValue> {
        let target =
            format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]);
        let mut claims = json!({"htm": method.as_str(), "htu": target});
        if let Some(nonce) = lock(&nonce.0).as_deref() {
            claims["nonce"] = nonce.into();
        }
        if let Some(token) = access_token {
            claims["ath"] = URL_SAFE_NO_PAD.encode(digest(&SHA256, token.as_bytes())).into();
        }
        secret_header(&self.sign(claims)?)
    }

    #[expect(clippy::indexing_slicing, reason = "it only adds to an object of our own")]
    fn sign(&self, mut claims: Value) -> Result<String> {
        claims["iat"] = unix_time().into();
        claims["jti"] = CsrfToken::new_random().into_secret().into();
        jsonwebtoken::encode(&self.header, &claims, &self.key).map_err(unusable)
    }
}

/// Without a provider, jsonwebtoken panics.
pub(crate) fn check_provider() -> Result<()> {
    CryptoProvider::try_get_default().map(drop).ok_or_else(|| {
        invalid("jsonwebtoken has two backends; pick one with `CryptoProvider::install_default`")
    })
}

fn unusable(error: impl fmt::Display) -> Error {
    invalid(format!("the private key cannot be used: {error}"))
}

pub(crate) fn secret_header(text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text)
        .map_err(|_| refused("the token holds characters that a header cannot carry"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// The DPoP nonce that one server last handed out.
#[derive(Default)]
pub(crate) struct Nonce(Mutex<Option<String>>);

impl Nonce {
    /// Returns whether the response had one.
    pub fn update(&self, response: &HeaderMap) -> bool {
        let nonce = response.get("dpop-nonce").and_then(|nonce| nonce.to_str().ok());
        nonce.map(|nonce| lock(&self.0).replace(nonce.to_owned())).is_some()
    }
}
