//! Messages as bytes: envelopes, line framing and the headers that mirror a request.

mod decode;
mod encode;
mod envelope;
pub(crate) mod headers;
pub(crate) mod json;
mod lines;
pub(crate) mod mapped;
pub(crate) mod progress;
mod response;
pub(crate) mod secrets;

pub(crate) use decode::{decode, decode_lenient, keep};
pub(crate) use encode::{Members, entries, notification, reply, request};
pub(crate) use envelope::{Message, classify, each_message};
pub(crate) use json::size::check_decoded_size;
#[cfg(feature = "server")]
pub(crate) use json::size::decoded_size;
pub(crate) use lines::{Line, LineReader};
pub use response::Response;
pub(crate) use response::ResultType;
pub(crate) use secrets::Secrets;
