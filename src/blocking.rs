//! The `blocking` feature.
