//! The HTTP transports, and what they share.

#[macro_use]
mod options;

mod address;
mod authorizer;
mod body;
#[cfg(feature = "cookies")]
mod cookies;
#[cfg_attr(target_family = "wasm", path = "fetch_stack.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "reqwest_stack.rs")]
mod default_stack;
mod detect;
mod endpoint;
mod events;
mod failure;
#[cfg(not(target_family = "wasm"))]
mod pool;
mod reply;
mod socket;
mod sse;
mod stack;
mod streamable;

pub use authorizer::{Attempt, Authorizer, Verdict};
#[cfg(all(feature = "oauth", not(target_family = "wasm")))]
pub(crate) use default_stack::{Configure, client_builder};
pub use detect::Http;
pub(crate) use reply::NoChallenge;
#[cfg(feature = "oauth")]
pub(crate) use reply::retry_after;
pub use sse::Sse;
pub use stack::{HttpBody, HttpStack};
pub use streamable::StreamableHttp;
