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
