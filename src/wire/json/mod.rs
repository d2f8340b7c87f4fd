//! Scanners that look into JSON text without decoding it.

#[cfg(feature = "server")]
pub(crate) mod raw;
#[cfg(feature = "server")]
mod scan;
pub(crate) mod size;
pub(crate) mod strings;
