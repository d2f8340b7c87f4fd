//! A client for the Model Context Protocol.

#[cfg(feature = "blocking")]
pub mod blocking;
#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "hub")]
pub mod hub;
#[cfg(feature = "oauth")]
pub mod oauth;
pub mod oneshot;
pub mod protocol;
#[cfg(feature = "server")]
pub mod server;
pub mod transport;

mod error;
mod util;
mod wire;

pub use error::{BoxError, Error, ErrorKind, Result};
