//! The client, tested through its public API against scripted servers.

mod mock;
mod peer;

mod cache;
mod calls;
mod changes;
mod forms;
mod headers;
#[cfg(feature = "cookies")]
mod identity;
mod input;
mod intercept;
mod lifecycle;
mod liveness;
mod negotiation;
mod paging;
#[cfg(unix)]
mod processes;
#[cfg(feature = "record")]
mod record;
mod recovery;
mod restarts;
mod seams;
mod secrets;
mod sessions;
mod shapes;
mod streams;
mod tasks;
mod tolerance;
mod transports;
mod waits;
mod writing;
