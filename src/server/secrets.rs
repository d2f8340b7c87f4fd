//! A server's tokens and keys.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use sha2::{Digest, Sha256};

use super::identity::Identity;
use crate::error::BoxError;

pub type Verify =
    dyn Fn(String) -> BoxFuture<'static, Result<Option<Identity>, BoxError>> + Send + Sync;

#[derive(Clone, Default)]
pub struct Secrets {
    /// By hash, so that the time of a look-up tells nothing about a token.
    tokens: HashMap<[u8; 32], Identity>,
    pub verify: Option<Arc<Verify>>,
    #[cfg(feature = "oauth")]
    pub resource: Option<Arc<super::auth::ProtectedResource>>,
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
