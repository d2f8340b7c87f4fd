//! The `oauth` feature.
