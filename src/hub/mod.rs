//! The `hub` feature.
