//! The steps that a request of the caller's takes. `path.rs` puts them in order.

mod cached;
mod intercepted;
pub(super) mod listing;
mod path;
mod rounds;
mod subscribe;
pub(super) mod task;
pub(super) mod tool;
pub(super) mod watch;

pub(super) use path::{Plan, perform};
