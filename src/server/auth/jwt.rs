//! Checks an access token that is a JWT, and holds what it says.

use std::fmt;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation};
use serde_json::Value;

use super::keys::{KeySet, Keys};
use super::resource::Rejection::{self, Invalid, Unchecked};
use crate::protocol::JsonObject;

/// How far the issuer's clock may be ahead of ours, in seconds.
const CLOCK_SKEW: u64 = 60;

/// What a caller's token says. It is the [detail](crate::server::Identity::detail) of an identity
/// that a [`ProtectedResource`](super::ProtectedResource) has let in.
#[derive(Clone)]
pub struct Claims(JsonObject);

impl Claims {
    /// The user or program that the token is for (`sub`).
    pub fn subject(&self) -> &str {
        self.get("sub").and_then(Value::as_str).unwrap_or_default()
    }

    /// Whether this is among the token's scopes, which are in `scope` or `scp`.
    pub fn has_scope(&self, scope: &str) -> bool {
        ["scope", "scp"].into_iter().any(|name| match self.get(name) {
            Some(Value::String(scopes)) => scopes.split_whitespace().any(|it| it == scope),
            Some(Value::Array(scopes)) => scopes.iter().any(|it| it == scope),
            _ => false,
        })
    }

    /// Any claim, such as `email` or `groups`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }
}

/// Leaves out all but the subject, since claims may be personal.
impl fmt::Debug for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claims").field("subject", &self.subject()).finish_non_exhaustive()
    }
}

pub async fn verify(token: &str, keys: &Keys, audiences: &[String]) -> Result<Claims, Rejection> {
    // A shared secret proves nothing here: the issuer's keys are public.
    let header = jsonwebtoken::decode_header(token).ok();
    let header = header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac);
    let header = header.ok_or(Invalid("the token is not a JWT with a public-key signature"))?;

    let known = keys.current().await.map_err(Unchecked)?;
    let mut claims = decode(token, &header, &known, audiences);
    if claims.is_none() && !known.has_id(header.kid.as_deref()) {
        claims = decode(token, &header, &*keys.latest().await.map_err(Unchecked)?, audiences);
    }
    let claims = claims.ok_or(Invalid("none of the issuer's keys has signed the token"))??;
    if claims.subject().is_empty() {
        return Err(Invalid("the token has no subject"));
    }
    // Whoever stole such a token could otherwise use it without its key (RFC 9449, section 7.2).
    if claims.get("cnf").is_some() {
        return Err(Invalid("the token is bound to a key, and this server takes bearer tokens"));
    }
    Ok(claims)
}

/// `None` if no key has signed it.
fn decode(
    token: &str,
    header: &Header,
    keys: &KeySet,
    audiences: &[String],
) -> Option<Result<Claims, Rejection>> {
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["iss", "aud", "exp"]);
    validation.set_issuer(&[&keys.issuer]);
    validation.set_audience(audiences);
    validation.validate_nbf = true;
    // These two cancel out for `exp`, so that only `nbf` has leeway.
    (validation.leeway, validation.reject_tokens_expiring_in_less_than) = (CLOCK_SKEW, CLOCK_SKEW);

    keys.for_header(header).find_map(|key| {
        let error = match jsonwebtoken::decode(token, key, &validation) {
            Ok(token) => return Some(Ok(Claims(token.claims))),
            Err(error) => error,
        };
        Some(Err(Invalid(match error.kind() {
            ErrorKind::InvalidSignature => return None,
            ErrorKind::ExpiredSignature => "the token has expired",
            ErrorKind::ImmatureSignature => "the token is not valid yet",
            ErrorKind::InvalidIssuer => "the token is from another issuer",
            ErrorKind::InvalidAudience => "the token is for another audience",
            ErrorKind::MissingRequiredClaim(_) => "the token lacks one of iss, aud and exp",
            _ => "the token is malformed",
        })))
    })
}
