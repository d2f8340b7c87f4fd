//! The token file, encrypted with a key in the system's keychain.
//!
//! The tokens themselves do not go into the keychain. Windows takes 2,560 bytes for each secret,
//! which one JWT can exceed, and no keychain can lock or replace several secrets at once.

use std::path::PathBuf;
use std::sync::Mutex;
use std::{fmt, io};

use async_trait::async_trait;
use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use keyring_core::Entry;
use oauth2::CsrfToken;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TokenStore;
use super::credentials::{Credentials, StoreKey};
use super::file::{Encoding, FileStore, damaged};
use crate::error::BoxError;
use crate::util::lock;

const VERSION: u64 = 1;

/// Keeps credentials in a file that is encrypted with a key in the system's keychain: Keychain
/// Services on macOS, the Credential Manager on Windows, and the Secret Service elsewhere.
///
/// Processes can share it, as they can a [`FileStore`]. A file that a `FileStore` wrote is read, and
/// is encrypted at its next change. Where there is no keychain, saving fails: nothing is ever
/// written unencrypted. If your program has set a default store in `keyring-core`, that one is used.
///
/// ```no_run
/// use mcp_dial::oauth::{Browser, KeyringStore, OAuth};
///
/// let oauth = OAuth::interactive(Browser::new()).store(KeyringStore::new("my-host", "tokens.json"));
/// ```
#[derive(Debug, Clone)]
pub struct KeyringStore(FileStore);

impl KeyringStore {
    /// Uses the file at `path`, and a key that the keychain lists under `service`, which is usually
    /// your program's name. Both are made when the first token is saved.
    pub fn new(service: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        let encrypted = Encrypted { service: service.into(), last_key: Mutex::default() };
        Self(FileStore::with_encoding(path.into(), encrypted))
    }
}

#[async_trait]
impl TokenStore for KeyringStore {
    async fn load(&self, key: &StoreKey) -> Result<Option<Credentials>, BoxError> {
        self.0.load(key).await
    }

    async fn save(&self, key: &StoreKey, credentials: &Credentials) -> Result<(), BoxError> {
        self.0.save(key, credentials).await
    }

    async fn remove(&self, key: &StoreKey) -> Result<(), BoxError> {
        self.0.remove(key).await
    }

    async fn keys(&self) -> Result<Vec<StoreKey>, BoxError> {
        self.0.keys().await
    }

    async fn lock(&self, key: &StoreKey) -> Result<Box<dyn Send>, BoxError> {
        self.0.lock(key).await
    }
}

/// The format of the file.
#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u64,
    /// The key's account in the keychain. It is random, so that two files never share a key.
    account: String,
    nonce: String,
    ciphertext: String,
}

impl Envelope {
    /// `None` for a file that is not encrypted.
    fn parse(file: &[u8]) -> io::Result<Option<Self>> {
        let value: Value = serde_json::from_slice(file).unwrap_or_default();
        match (value.get("ciphertext"), value.get("version").and_then(Value::as_u64)) {
            (None, _) => Ok(None),
            (_, Some(version)) if version != VERSION => Err(io::Error::other(format!(
                "the file has format version {version}, and this release reads version {VERSION}"
            ))),
            _ => Self::deserialize(value).map(Some).map_err(|_| damaged("a member is missing")),
        }
    }
}

struct Encrypted {
    service: String,
    /// An account and its key. macOS may ask the user each time that a key is read.
    last_key: Mutex<Option<(String, Vec<u8>)>>,
}

impl Encrypted {
    fn key(&self, account: &str) -> io::Result<RandomizedNonceKey> {
        let mut last = lock(&self.last_key);
        let key = match last.take().filter(|(known, _)| known == account) {
            Some((_, key)) => key,
            None => self.read_key(account)?,
        };
        let (_, key) = last.insert((account.to_owned(), key));
        RandomizedNonceKey::new(&AES_256_GCM, key).map_err(|_| wrong_key())
    }

    fn read_key(&self, account: &str) -> io::Result<Vec<u8>> {
        match self.entry(account)?.get_password() {
            Ok(key) => STANDARD.decode(key).map_err(|_| wrong_key()),
            Err(keyring_core::Error::NoEntry) => Err(io::Error::other(format!(
                "the keychain has no key for this file under `{}`; delete the file to log in anew",
                self.service
            ))),
            Err(error) => Err(keychain_error(&error)),
        }
    }

    /// Returns the new key's account.
    fn create_key(&self) -> io::Result<String> {
        let (account, mut key) = (format!("tokens-{}", CsrfToken::new_random().secret()), [0; 32]);
        aws_lc_rs::rand::fill(&mut key).map_err(io::Error::other)?;
        // As text, since KWallet keeps nothing else.
        let saved = self.entry(&account)?.set_password(&STANDARD.encode(key));
        saved.map(|()| account).map_err(|error| keychain_error(&error))
    }

    fn entry(&self, account: &str) -> io::Result<Entry> {
        // `store_status` makes the system's keychain the default, so the program's own comes first.
        if keyring_core::get_default_store().is_none() {
            keyring::Entry::store_status().as_ref().map_err(keychain_error)?;
        }
        Entry::new(&self.service, account).map_err(|error| keychain_error(&error))
    }
}

impl Encoding for Encrypted {
    fn decode(&self, file: &[u8]) -> io::Result<Vec<u8>> {
        let Some(envelope) = Envelope::parse(file)? else { return Ok(file.to_vec()) };
        let bytes = |text| STANDARD.decode(text).map_err(|_| damaged("no valid base64"));
        let nonce = Nonce::try_assume_unique_for_key(&bytes(&envelope.nonce)?);
        let (nonce, mut data) =
            (nonce.map_err(|_| damaged("no valid nonce"))?, bytes(&envelope.ciphertext)?);
        let json = self.key(&envelope.account)?.open_in_place(nonce, Aad::empty(), &mut data);
        json.map(|json| json.to_vec()).map_err(|_| wrong_key())
    }

    fn encode(&self, mut json: Vec<u8>, replaced: &[u8]) -> io::Result<Vec<u8>> {
        let account = match Envelope::parse(replaced)? {
            Some(envelope) => envelope.account,
            None => self.create_key()?,
        };
        let nonce = self.key(&account)?.seal_in_place_append_tag(Aad::empty(), &mut json);
        let nonce = STANDARD.encode(nonce.map_err(io::Error::other)?.as_ref());
        let envelope =
            Envelope { version: VERSION, account, nonce, ciphertext: STANDARD.encode(json) };
        Ok(serde_json::to_vec_pretty(&envelope)?)
    }
}

fn wrong_key() -> io::Error {
    damaged("its key does not decrypt it")
}

fn keychain_error(error: &keyring_core::Error) -> io::Error {
    io::Error::other(format!("the system's keychain cannot be used: {error}"))
}

impl fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encrypted").field("service", &self.service).finish_non_exhaustive()
    }
}
