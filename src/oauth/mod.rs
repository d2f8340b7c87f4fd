#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/guide/login.md")]

mod authorizer;
mod client;
mod context;
mod discovery;
mod error;
mod grant;
mod http;
mod login;
mod options;
mod scopes;
mod session;
mod store;

pub use authorizer::OAuth;
pub use client::{RegisteredClient, SecretMethod};
#[cfg(feature = "server")]
pub(crate) use discovery::IssuerKeys;
pub use grant::{DeviceCode, IdentityProvider, JwtRequest};
pub use login::{Browser, LoggedIn, Login, LoginRequest, LoginRequired, LoginStatus, Paste};
pub use options::Options;
pub use session::LoggedOut;
#[cfg(feature = "keyring")]
pub use store::KeyringStore;
pub use store::{Credentials, FileStore, MemoryStore, StoreKey, TokenStore};
