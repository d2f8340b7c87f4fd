//! Where credentials are kept.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::credentials::{Credentials, StoreKey};
use crate::error::BoxError;
use crate::util::lock;

/// Keeps credentials, for instance in a keychain or a database.
///
/// A key does not tell one person from another, so a host with many users gives each a store. The
/// text of an error is shown to the caller and should hold no secret.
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
pub struct MemoryStore(Arc<Mutex<HashMap<StoreKey, Slot>>>);

#[derive(Debug, Default)]
struct Slot {
    credentials: Option<Credentials>,
    lock: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryStore {
    /// Makes an empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn slot<T>(&self, key: &StoreKey, visit: impl FnOnce(&mut Slot) -> T) -> T {
        visit(lock(&self.0).entry(key.clone()).or_default())
    }
}

#[async_trait]
impl TokenStore for MemoryStore {
    async fn load(&self, key: &StoreKey) -> Result<Option<Credentials>, BoxError> {
        Ok(self.slot(key, |slot| slot.credentials.clone()))
    }

    async fn save(&self, key: &StoreKey, credentials: &Credentials) -> Result<(), BoxError> {
        self.slot(key, |slot| slot.credentials = Some(credentials.clone()));
        Ok(())
    }

    async fn remove(&self, key: &StoreKey) -> Result<(), BoxError> {
        self.slot(key, |slot| slot.credentials = None);
        Ok(())
    }

    async fn keys(&self) -> Result<Vec<StoreKey>, BoxError> {
        let slots = lock(&self.0);
        let filled = slots.iter().filter(|(_, slot)| slot.credentials.is_some());
        Ok(filled.map(|(key, _)| key.clone()).collect())
    }

    async fn lock(&self, key: &StoreKey) -> Result<Box<dyn Send>, BoxError> {
        Ok(Box::new(self.slot(key, |slot| slot.lock.clone()).lock_owned().await))
    }
}
