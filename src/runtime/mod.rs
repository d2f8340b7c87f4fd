//! Time and tasks: tokio's, or on WebAssembly those of the JavaScript host.

#[cfg(target_family = "wasm")]
mod web;

#[cfg(not(target_family = "wasm"))]
pub(crate) use {
    tokio::runtime::Handle,
    tokio::task::{AbortHandle, JoinHandle, spawn as spawn_detached},
    tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at},
    tokio_util::task::AbortOnDropHandle,
};

#[cfg(target_family = "wasm")]
pub(crate) use self::web::*;

#[cfg(not(target_family = "wasm"))]
pub(crate) fn wall_clock() -> std::time::SystemTime {
    std::time::SystemTime::now()
}

/// Runs `work` where it holds up no other task.
#[cfg(all(feature = "model", not(target_family = "wasm")))]
pub(crate) use tokio::task::spawn_blocking;
