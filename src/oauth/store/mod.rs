//! Where credentials are kept.

mod credentials;
mod file;
#[cfg(feature = "keyring")]
mod keyring;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use crate::error::BoxError;
use crate::util::lock;
pub use credentials::{Credentials, StoreKey};
pub(crate) use credentials::{Registration, new_login_id, unix_time};
pub use file::FileStore;
#[cfg(feature = "keyring")]
pub use keyring::KeyringStore;

/// Keeps credentials, for instance in a keychain or a database.
///
/// A key does not tell one person from another, so a host with many users gives each a store. An
/// error reaches the caller, in the message and as the `source`, so it must hold no secret.
#[async_trait]
pub trait TokenStore: Send + Sync + 'static {
    /// What was last saved under `key`.
    async fn load(&self, key: &StoreKey) -> Result<Option<Credentials>, BoxError>;

    /// Replaces what is under `key`.
    async fn save(&self, key: &StoreKey, credentials: &Credentials) -> Result<(), BoxError>;

    /// Forgets what is under `key`, if anything.
    async fn remove(&self, key: &StoreKey) -> Result<(), BoxError>;

    /// The keys that have credentials, in any order. They are read before the first request to
    /// a server, and to log out. Leave out a key that does not deserialize: a later release wrote it.
    async fn keys(&self) -> Result<Vec<StoreKey>, BoxError>;

    /// Waits until nobody else holds `key`, and holds it until the returned value is dropped.
    ///
    /// It is held from loading a refresh token to saving its successor, since a token that is
    /// spent twice may end the login. The other methods are called while it is held. A store with
    /// a single user can return `Box::new(())`.
    async fn lock(&self, key: &StoreKey) -> Result<Box<dyn Send>, BoxError>;
}

/// Keeps credentials until the process ends. This is the default. Clones share their contents.
#[derive(Debug, Clone, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<StoreKey, MemoryEntry>>>);

#[derive(Debug, Default)]
struct MemoryEntry {
    credentials: Option<Credentials>,
    lock: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryStore {
    /// Makes an empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn with_entry<T>(&self, key: &StoreKey, visit: impl FnOnce(&mut MemoryEntry) -> T) -> T {
        visit(lock(&self.0).entry(key.clone()).or_default())
    }
}

#[async_trait]
impl TokenStore for MemoryStore {
    async fn load(&self, key: &StoreKey) -> Result<Option<Credentials>, BoxError> {
        Ok(self.with_entry(key, |entry| entry.credentials.clone()))
    }

    async fn save(&self, key: &StoreKey, credentials: &Credentials) -> Result<(), BoxError> {
        self.with_entry(key, |entry| entry.credentials = Some(credentials.clone()));
        Ok(())
    }

    async fn remove(&self, key: &StoreKey) -> Result<(), BoxError> {
        self.with_entry(key, |entry| entry.credentials = None);
        Ok(())
    }

    async fn keys(&self) -> Result<Vec<StoreKey>, BoxError> {
        let entries = lock(&self.0);
        let filled = entries.iter().filter(|(_, entry)| entry.credentials.is_some());
        Ok(filled.map(|(key, _)| key.clone()).collect())
    }

    async fn lock(&self, key: &StoreKey) -> Result<Box<dyn Send>, BoxError> {
        Ok(Box::new(self.with_entry(key, |entry| entry.lock.clone()).lock_owned().await))
    }
}
