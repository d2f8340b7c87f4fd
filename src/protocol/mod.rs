//! The protocol's data, for every revision from 2024-11-05 to 2026-07-28.
//!
//! One set of types serves all revisions: a field that only some of them have is optional. Each
//! object keeps the members that it has no field for in `extra`, and each enum has an `Other`
//! variant, so a value that is decoded and encoded again loses nothing, not even a digit. A `null`
//! counts as absent. A later release may give a field or a variant to what is now in `extra` or
//! `Other`.
//!
//! A block of content that cannot be read stays in its place, as [`Content::Unreadable`]. A
//! listing's entry or a descriptive member that cannot be read is left out with a warning in
//! `tracing`, and is kept in its object's `extra["mcp-dial/unreadable"]`, under the member's name.

#[macro_use]
pub(crate) mod json;

mod capabilities;
mod completion;
mod content;
mod elicitation;
mod form;
mod input;
mod jsonrpc;
pub(crate) mod keys;
mod lifecycle;
mod logging;
pub(crate) mod method;
mod notifications;
mod prompts;
mod resources;
mod roots;
mod sampling;
mod subscriptions;
mod tasks;
mod tools;
mod visibility;

pub use capabilities::*;
pub use completion::*;
pub use content::*;
pub use elicitation::*;
pub use form::{Choice, FieldKind, FormField};
pub use input::InputRequest;
pub(crate) use input::InputRequiredResult;
pub use json::{ExactObject, JsonObject, RawJson};
pub use jsonrpc::*;
pub use lifecycle::*;
pub use logging::*;
pub use notifications::*;
pub use prompts::*;
pub use resources::*;
pub(crate) use roots::ListRootsResult;
pub use roots::Root;
pub use sampling::*;
pub use subscriptions::*;
pub use tasks::*;
pub use tools::*;
pub use visibility::Visibility;
