//! Authorization for protected HTTP servers.
//!
//! Give a transport an [`OAuth`] and connect as usual. The server's first 401 sets off discovery,
//! registration and the login, and tokens are renewed from then on.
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
mod credentials;
mod discovery;
mod fetch;
mod file_store;
mod gate;
mod grant;
mod jose;
mod login;
mod pending;
mod redirect;
mod registration;
mod renewal;
mod session;
mod settings;
mod store;
mod token;

pub use authorizer::OAuth;
pub use browser::Browser;
pub use credentials::{Credentials, StoreKey};
pub use file_store::FileStore;
pub use grant::{IdentityProvider, JwtRequest};
pub use login::{LoggedIn, Login, LoginRequest, LoginRequired};
pub use registration::{RegisteredClient, SecretMethod};
pub use store::{MemoryStore, TokenStore};

use crate::error::{Error, ErrorKind};

/// Authorization cannot go on, and trying again will not change that.
fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unauthorized, message)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

type Scopes = std::collections::BTreeSet<String>;

fn split_scopes(text: &str) -> Scopes {
    text.split_whitespace().map(str::to_owned).collect()
}

fn join_scopes(scopes: &Scopes) -> Option<String> {
    (!scopes.is_empty()).then(|| Vec::from_iter(scopes.iter().map(String::as_str)).join(" "))
}

fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
