//! The `server` feature, through its public API.
#![cfg(feature = "server")]

mod backend;
mod http;
mod message;
mod pending;
mod pipe;
mod raw;
mod registry;
mod request;
mod support;
