//! Calls that outlive their request, in both dialects.

pub mod job;
pub mod methods;
mod run;
pub mod store;
