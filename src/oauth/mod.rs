//! Authorization for protected HTTP servers.
//!
//! Give a transport an [`OAuth`] and connect as usual. The server's first 401 sets off discovery,
//! registration and the login, and tokens are renewed from then on. A later run sends the stored
//! token with its first request.
//!
//! ```no_run
//! use mcp_dial::oauth::{Browser, FileStore, OAuth};
//! use mcp_dial::{Client, Http};
//!
//! # async fn run() -> mcp_dial::Result<()> {
//! let oauth = OAuth::interactive(Browser::new()).store(FileStore::new("tokens.json"));
//! let client = Client::connect(Http::new("https://mcp.example.com/mcp")?.authorizer(oauth)).await?;
//! # Ok(()) }
//! ```

mod address;
mod authorizer;
mod browser;
mod challenge;
mod client;
mod context;
mod credentials;
mod device;
mod device_code;
mod discovery;
mod document;
mod errors;
mod fetch;
mod file_store;
mod form;
mod gate;
mod grant;
mod identity;
#[cfg(feature = "server")]
mod issuer_keys;
mod jose;
#[cfg(feature = "keyring")]
mod keyring_store;
mod login;
mod logout;
mod machine;
mod metadata;
mod network;
mod options;
mod paste;
mod pending;
mod plan;
mod probe;
mod prompt;
mod redirect;
mod refusal;
mod registration;
mod renewal;
mod retry_after;
mod scopes;
mod session;
mod settings;
mod slot;
mod store;
mod token;
mod web;

pub use authorizer::OAuth;
pub use browser::Browser;
pub use client::{RegisteredClient, SecretMethod};
pub use credentials::{Credentials, StoreKey};
pub use device_code::DeviceCode;
pub use file_store::FileStore;
pub use identity::{IdentityProvider, JwtRequest};
#[cfg(feature = "server")]
pub(crate) use issuer_keys::IssuerKeys;
#[cfg(feature = "keyring")]
pub use keyring_store::KeyringStore;
pub use login::{LoggedIn, Login, LoginRequest, LoginRequired, LoginStatus};
pub use logout::LoggedOut;
pub use options::Options;
pub use paste::Paste;
pub use store::{MemoryStore, TokenStore};
