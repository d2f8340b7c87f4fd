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

mod client;
mod connection;
mod error;
mod util;
mod wire;

pub use async_trait::async_trait;
pub use client::{
    Call, Change, Client, ClientBuilder, Context, ElicitationHandler, Items, Lagged, ListenGuard,
    Notifications, Origin, RootsHandler, SamplingHandler, TaskHandle, Watch,
};
#[cfg(feature = "config")]
pub use config::Config;
pub use error::{BoxError, Error, ErrorKind, Result};
#[cfg(feature = "hub")]
pub use hub::Hub;
pub use oneshot::OneShot;
pub use serde_json::json;
pub use transport::{Http, InProcess, Io, Sse, Stdio, StreamableHttp};
pub use {bytes, futures, http, reqwest, serde_json, url};
