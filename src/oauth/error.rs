//! The errors that all of OAuth gives.

use crate::error::{Error, ErrorKind};

/// Authorization cannot go on, and trying again will not change that.
pub(super) fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unauthorized, message)
}

/// A setting of the caller's is wrong.
pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// A server is unreachable or failing, so a later try may work.
pub(super) fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Connect, message)
}
