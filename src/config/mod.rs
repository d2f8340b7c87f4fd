//! The `config` feature.
