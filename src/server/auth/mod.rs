//! Who a caller has proved to be, and the secrets by which the server knows.

#[cfg(feature = "oauth")]
pub mod jwt;
#[cfg(feature = "oauth")]
pub mod resource;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::Extensions;
use sha2::{Digest, Sha256};

use crate::error::{BoxError, Error, ErrorKind, Result};

/// An authenticated caller. Sessions, tasks and signed input rounds belong to its name.
///
/// It comes from [`bearer_token`](super::ServerOptions::bearer_token),
/// [`verify_bearer`](super::ServerOptions::verify_bearer) or `protected_resource`. If none is set,
/// a layer of your own can put one into the extensions of the HTTP request.
#[derive(Debug, Clone)]
pub struct Identity {
    name: Arc<str>,
    details: Arc<Extensions>,
}

impl Identity {
    /// The name should be unique, and the same from one token of a user's to the next.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), details: Arc::default() }
    }

    /// Attaches a value, such as a token's scopes, for [`detail`](Self::detail) to find.
    #[must_use]
    pub fn with_detail(mut self, detail: impl Clone + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.details).insert(detail);
        self
    }

    /// Who this is.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The attached value of this type.
    pub fn detail<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.details.get()
    }
}

pub type Verify =
    dyn Fn(String) -> BoxFuture<'static, Result<Option<Identity>, BoxError>> + Send + Sync;

/// A server's tokens and keys.
#[derive(Clone, Default)]
pub struct Secrets {
    /// By hash, so that the time of a look-up tells nothing about a token.
    tokens: HashMap<[u8; 32], Identity>,
    pub verify: Option<Arc<Verify>>,
    #[cfg(feature = "oauth")]
    pub resource: Option<Arc<resource::ProtectedResource>>,
    /// The first signs `requestState`, and all verify it.
    pub state_keys: Vec<Vec<u8>>,
}

impl Secrets {
    /// A token that was read from a file often ends in a line break, which no header can hold.
    pub fn add_token(&mut self, token: &str, identity: Identity) {
        self.tokens.insert(Sha256::digest(token.trim()).into(), identity);
    }

    pub fn requires_token(&self) -> bool {
        #[cfg(feature = "oauth")]
        if self.resource.is_some() {
            return true;
        }
        self.verify.is_some() || !self.tokens.is_empty()
    }

    pub async fn identify(&self, token: &str) -> Result<Option<Identity>, BoxError> {
        match (self.tokens.get(&<[u8; 32]>::from(Sha256::digest(token))), &self.verify) {
            (None, Some(verify)) => verify(token.to_owned()).await,
            (known, _) => Ok(known.cloned()),
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// An id that cannot be guessed, since whoever has a session's or a task's id may use it.
pub fn random_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("no random numbers: {cause}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
