//! Chaos, soak, property and limit tests. `README.md` says how to run them at full size.

mod limits;
mod properties;
mod support;

#[cfg(target_os = "linux")]
mod chaos;
#[cfg(target_os = "linux")]
mod floods;
#[cfg(target_os = "linux")]
mod scaling;
#[cfg(target_os = "linux")]
mod soak;

// The SSE guard is private, so it is compiled from its source, with the modules that it names.
#[allow(dead_code)]
#[path = "../../src/error.rs"]
mod error;
#[allow(dead_code)]
#[path = "../../src/transport/http/events.rs"]
mod events;
#[allow(dead_code)]
#[path = "../../src/transport/outgoing.rs"]
mod transport;
use mcp_dial::protocol;
