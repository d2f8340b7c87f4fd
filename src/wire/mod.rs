//! Messages as bytes: envelopes, line framing and the headers that mirror a request.

mod decode;
mod encode;
mod envelope;
pub(crate) mod headers;
mod lines;

pub use decode::Response;
pub(crate) use decode::{ResultType, decode, decode_text, keep};
pub use encode::Outgoing;
pub(crate) use encode::{Members, notification, reply, request};
pub(crate) use envelope::{Message, classify, each_message};
pub(crate) use lines::{Line, LineReader};
