//! Turns the error of an HTTP stack into ours. Only the innermost cause is quoted, since the outer
//! ones tend to repeat the URL.

use std::io;

use super::default::classify;
use crate::error::{BoxError, Error, ErrorKind};
use crate::transport::http::address::Address;
use crate::wire::Secrets;

/// The request got no response.
pub fn network_error(cause: BoxError, to: &Address, secrets: &Secrets) -> Error {
    let cause = match cause.downcast::<Error>() {
        Ok(ours) => return *ours,
        Err(cause) => cause,
    };
    let (origin, (kind, cause)) = (to.origin(), classify(cause));
    let what = match kind {
        ErrorKind::Connect => format!("cannot connect to {origin}"),
        ErrorKind::InvalidInput => format!("cannot use {origin}"),
        ErrorKind::Timeout => format!("{origin} did not answer"),
        _ => format!("the connection to {origin} broke"),
    };
    let blank = |text: &str| secrets.redact(&text.replace(&to.uri.to_string(), &origin));
    let error = Error::caused_by(kind, what, blanked(cause, blank));
    if kind == ErrorKind::Connect && to.url.scheme() == "https" && !cfg!(feature = "rustls") {
        return error.and("https needs the `rustls` feature");
    }
    error
}

/// The response's body ended early, so its request has reached the server.
pub fn broken_body(cause: BoxError, secrets: &Secrets) -> Error {
    let (kind, cause) = classify(cause);
    let kind = if kind == ErrorKind::Timeout { kind } else { ErrorKind::ConnectionLost };
    Error::caused_by(kind, "the response broke off", blanked(cause, |text| secrets.redact(text)))
}

/// A copy of the innermost cause, with its kind and without its secrets.
fn blanked(cause: BoxError, blank: impl Fn(&str) -> String) -> io::Error {
    let cause = innermost(&*cause);
    let kind = cause.downcast_ref().map_or(io::ErrorKind::Other, io::Error::kind);
    io::Error::new(kind, blank(&cause.to_string()))
}

pub(super) fn innermost<'a>(
    cause: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause)
}
