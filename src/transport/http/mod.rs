//! The HTTP transports, and what they share.

#[macro_use]
mod options;

mod authorizer;
mod client;
mod detect;
mod endpoint;
mod events;
mod reply;
mod sse;
mod streamable;

pub use authorizer::{Attempt, Authorizer, Verdict};
pub use detect::Http;
pub use sse::Sse;
pub use streamable::StreamableHttp;
#[cfg(feature = "oauth")]
pub(crate) use {
    client::{client_builder, is_loopback},
    options::Configure,
};
