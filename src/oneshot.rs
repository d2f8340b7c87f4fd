//! One bounded call.
