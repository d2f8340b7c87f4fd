//! Messages as bytes: envelopes, line framing and the headers that mirror a request.

mod decode;
mod encode;
mod envelope;
pub(crate) mod headers;
mod lines;
pub(crate) mod progress;
mod response;
pub(crate) mod secrets;
mod size;
pub(crate) mod strings;

pub(crate) use decode::{decode, decode_lenient, keep};
pub(crate) use encode::{Members, entries, notification, reply, request};
pub(crate) use envelope::{Message, classify, each_message};
pub(crate) use lines::{Line, LineReader};
pub use response::Response;
pub(crate) use response::ResultType;
pub(crate) use secrets::Secrets;
pub(crate) use size::check_decoded_size;
#[cfg(feature = "server")]
pub(crate) use size::decoded_size;
