//! The `server` feature, through its public API.
#![cfg(feature = "server")]

mod access;
mod backend;
mod calls;
#[cfg(target_os = "linux")]
mod crowd;
mod definitions;
mod http;
mod input;
mod limits;
mod pipe;
mod prompts;
mod raw;
mod registry;
mod resources;
mod revisions;
mod schemas;
mod shutdown;
mod state;
mod support;
mod tasks;
