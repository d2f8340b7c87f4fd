//! The library's private parsers, compiled from their source, and what must hold of them.

#![allow(dead_code, unused_imports)]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/transport/http/events.rs"]
mod events;
#[path = "../../src/protocol/mod.rs"]
mod protocol;
#[path = "../../src/transport/outgoing.rs"]
mod transport;
#[path = "../../src/wire/mod.rs"]
mod wire;

mod runtime {
    pub use tokio::time::{Instant, timeout_at};
}

#[warn(dead_code, unused_imports)]
pub mod checks {
    pub mod events;
    pub mod headers;
    pub mod messages;
}
