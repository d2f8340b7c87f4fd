//! The `server` feature.
