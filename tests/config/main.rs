//! Config files: single entries, each host's dialect, and stacks of files.
#![cfg(feature = "config")]

#[cfg(all(unix, feature = "server"))]
#[path = "../common/mod.rs"]
mod common;
mod dialects;
mod entries;
#[cfg(all(feature = "hub", unix))]
mod hosts;
mod stacks;
