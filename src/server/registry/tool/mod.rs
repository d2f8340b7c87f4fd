//! One tool: its definition, what its handler sees, and what that returns.

pub mod call;
pub mod definition;
pub mod entry;
pub mod results;
pub mod schema;
