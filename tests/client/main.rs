//! The client, tested through its public API against scripted servers.

mod mock;
mod peer;

mod cache;
mod calls;
mod changes;
mod headers;
mod input;
mod lifecycle;
mod negotiation;
mod paging;
#[cfg(unix)]
mod processes;
mod recovery;
mod secrets;
mod sessions;
mod tasks;
mod tolerance;
mod transports;
mod writing;
