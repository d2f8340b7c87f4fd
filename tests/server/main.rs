//! The `server` feature, through its public API.

mod calls;
mod definitions;
mod http;
mod input;
mod pipe;
mod registry;
mod shutdown;
mod support;
mod tasks;
