//! The HTTP transports, and what they share.

#[macro_use]
mod options;

mod address;
mod authorizer;
mod body;
#[cfg(feature = "cookies")]
mod cookies;
mod detect;
mod endpoint;
mod events;
mod reply;
mod socket;
mod sse;
mod stack;
mod streamable;

pub use authorizer::{Attempt, Authorizer, Verdict};
pub use detect::Http;
pub(crate) use reply::NoChallenge;
#[cfg(feature = "oauth")]
pub(crate) use reply::retry_after;
pub use sse::Sse;
#[cfg(all(feature = "oauth", not(target_family = "wasm")))]
pub(crate) use stack::default::{Configure, client_builder};
pub use stack::{HttpBody, HttpStack};
pub use streamable::StreamableHttp;
