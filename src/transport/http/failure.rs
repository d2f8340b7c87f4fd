//! Turns the error of an HTTP stack into ours. Only the innermost cause is quoted, since the outer
//! ones tend to repeat the URL.

use super::address::Address;
use crate::error::{BoxError, Error, ErrorKind};
use crate::wire::Secrets;

/// The request got no response.
pub(super) fn network_error(cause: BoxError, to: &Address, secrets: &Secrets) -> Error {
    let cause = match cause.downcast::<Error>() {
        Ok(ours) => return *ours,
        Err(cause) => cause,
    };
    let (origin, kind) = (to.origin(), kind_of(&cause));
    let what = match kind {
        ErrorKind::Connect => format!("cannot connect to {origin}"),
        ErrorKind::InvalidInput => format!("cannot use {origin}"),
        ErrorKind::Timeout => format!("{origin} did not answer"),
        _ => format!("the connection to {origin} broke"),
    };
    let words = innermost_words(cause).replace(&to.uri.to_string(), &origin);
    let error = Error::new(kind, format!("{what}: {}", secrets.redact(&words)));
    if kind == ErrorKind::Connect && to.url.scheme() == "https" && !cfg!(feature = "rustls") {
        return error.and("https needs the `rustls` feature");
    }
    error
}

/// The response's body ended early, so its request has reached the server.
pub(super) fn broken_body(cause: BoxError, secrets: &Secrets) -> Error {
    let timed_out = kind_of(&cause) == ErrorKind::Timeout;
    let kind = if timed_out { ErrorKind::Timeout } else { ErrorKind::ConnectionLost };
    Error::new(kind, format!("the response broke off: {}", secrets.redact(&innermost_words(cause))))
}

fn kind_of(cause: &BoxError) -> ErrorKind {
    match cause.downcast_ref::<reqwest::Error>() {
        Some(cause) if cause.is_connect() => ErrorKind::Connect,
        Some(cause) if cause.is_builder() => ErrorKind::InvalidInput,
        // The system's own timeout is how TCP reports a peer that has gone.
        Some(cause) if cause.is_timeout() && !innermost(cause).is::<std::io::Error>() => {
            ErrorKind::Timeout
        }
        _ => ErrorKind::ConnectionLost,
    }
}

fn innermost_words(cause: BoxError) -> String {
    match cause.downcast::<reqwest::Error>() {
        Ok(cause) => innermost(&cause.without_url()).to_string(),
        Err(cause) => innermost(&*cause).to_string(),
    }
}

fn innermost<'a>(
    cause: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause)
}
