//! A client for the [Model Context Protocol](https://modelcontextprotocol.io): one
//! [`Client`] for every transport and every revision from 2024-11-05 to 2026-07-28.
//!
//! ```no_run
//! use mcp_dial::{Client, json};
//!
//! #[tokio::main]
//! async fn main() -> mcp_dial::Result<()> {
//!     let client = Client::connect("http://127.0.0.1:8080/mcp").await?;
//!     for tool in client.list_tools().await? {
//!         println!("{}", tool.name);
//!     }
//!     let result = client.call_tool("echo", json!({"text": "hi"})).await?;
//!     println!("{}", result.text());
//!     client.close().await
//! }
//! ```
//!
//! **New here? Read the [`guide`].**
//!
//! | To | See |
//! | --- | --- |
//! | start a program, or send a token | [`Stdio`], [`Http`], and the rest of [`transport`] |
//! | set limits, or answer input requests | [`ClientBuilder`] |
//! | get progress, time out or cancel | [`Call`] |
//! | follow changes | [`Client::watch`], [`Client::on_notification`] |
//! | approve, log or rewrite requests | [`ClientBuilder::intercept`] |
//! | know whether a failed call ran | [`Error`] |
//! | make one quick call from a CLI | [`OneShot`] |
//!
//! Searching these docs for an mcp-go name, such as `CallTool`, finds its counterpart.
//!
//! # Features
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `rustls`, `http2`, `gzip`, `cookies` (default) | HTTPS, HTTP/2, compressed responses and cookies |
//! | `socks`, `system-proxy` | SOCKS proxies, and the proxy settings of macOS and Windows |
//! | `oauth` | logging in to protected servers |
//! | `keyring` | keeping their tokens under a key in the system's keychain |
//! | `config` | reading `mcpServers` files |
//! | `hub` | many servers behind one tool list |
//! | `model` | tools for a model's API: definitions, calls, results and search |
//! | `skills` | a server's skills, checked as they are read |
//! | `blocking` | the client without async |
//! | `server` | a server, which is also a fake for tests |
//! | `record` | recording a session, and replaying it in tests |
//! | `validate` | checking results against a tool's `outputSchema` |
//! | `opentelemetry` | sending the trace context along |
//!
//! The crates whose types appear in this API are re-exported, here or in `server`, so their
//! versions need no matching. The exceptions are `serde` 1 and `tokio` 1: depend on those yourself.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(docsrs, doc(auto_cfg(hide(target_family = "wasm"))))]
// The guide links to the modules of these features.
#![cfg_attr(
    not(all(
        feature = "hub",
        feature = "model",
        feature = "oauth",
        feature = "record",
        feature = "server"
    )),
    allow(rustdoc::broken_intra_doc_links)
)]
// Nothing that a peer sends may cause a panic.
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing))]
// What only child processes use is left to the linker to remove.
#![cfg_attr(target_family = "wasm", allow(dead_code, unused_imports))]

#[cfg(all(
    target_family = "wasm",
    any(
        feature = "blocking",
        feature = "config",
        feature = "oauth",
        feature = "record",
        feature = "server",
        feature = "socks",
        feature = "system-proxy"
    )
))]
compile_error!(
    "on WebAssembly, mcp-dial has no threads, files, processes or sockets, so turn off its features \
     blocking, config, hub, keyring, oauth, record, server, socks and system-proxy"
);

#[cfg(feature = "blocking")]
#[cfg(not(target_family = "wasm"))]
pub mod blocking;
#[cfg(feature = "config")]
#[cfg(not(target_family = "wasm"))]
pub mod config;
#[cfg(any(feature = "hub", feature = "oauth", feature = "record"))]
#[cfg(not(target_family = "wasm"))]
pub mod files;
#[cfg(any(doc, doctest))]
pub mod guide;
#[cfg(feature = "hub")]
#[cfg(not(target_family = "wasm"))]
pub mod hub;
pub mod intercept;
#[cfg(feature = "model")]
pub mod model;
#[cfg(feature = "oauth")]
#[cfg(not(target_family = "wasm"))]
pub mod oauth;
#[cfg(not(target_family = "wasm"))]
pub mod oneshot;
pub mod protocol;
#[cfg(feature = "record")]
#[cfg(not(target_family = "wasm"))]
pub mod record;
#[cfg(feature = "server")]
#[cfg(not(target_family = "wasm"))]
pub mod server;
#[cfg(feature = "skills")]
pub mod skills;
pub mod transport;

mod backoff;
mod client;
mod connection;
mod error;
#[cfg(all(feature = "hub", feature = "server"))]
#[cfg(not(target_family = "wasm"))]
mod gateway;
mod runtime;
mod trace;
#[cfg(any(feature = "hub", feature = "server"))]
#[cfg(not(target_family = "wasm"))]
mod uri_template;
mod util;
#[cfg(feature = "validate")]
mod validator;
mod wire;

pub use async_trait::async_trait;
pub use client::{
    Call, Change, Client, ClientBuilder, Context, ElicitationHandler, Items, Lagged, ListenGuard,
    Notifications, Origin, RootsHandler, SamplingHandler, TaskHandle, Watch,
};
#[cfg(feature = "config")]
#[cfg(not(target_family = "wasm"))]
pub use config::Config;
pub use error::{BoxError, Error, ErrorKind, Result};
#[cfg(feature = "hub")]
#[cfg(not(target_family = "wasm"))]
pub use hub::Hub;
#[cfg(not(target_family = "wasm"))]
pub use oneshot::OneShot;
pub use serde_json::json;
pub use transport::{Http, InProcess, Io, Sse, StreamableHttp};
pub use {bytes, futures, http, http_body, serde_json, url};
#[cfg(not(target_family = "wasm"))]
pub use {reqwest, transport::Stdio};
