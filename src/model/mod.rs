//! From MCP tools to a model and back, as plain JSON. Nothing here talks to a model's API.
//!
//! | To | See |
//! | --- | --- |
//! | offer the tools of a client or hub, and run the model's calls | [`Toolbox`] |
//! | convert a list of tools, and see what was repaired | [`Definitions`] |
//! | find tools in a list by words | [`Search`] |

mod calls;
mod catalog;
mod definitions;
mod media;
mod messages;
mod names;
mod provider;
mod repair;
mod reply;
mod schema;
mod search;
mod search_mode;
mod source;
mod text;
mod toolbox;
mod turn;

pub use definitions::{Definition, Definitions};
pub use provider::Provider;
pub use repair::{Repair, RepairKind};
pub use search::Search;
pub use source::ToolSource;
pub use toolbox::Toolbox;
pub use turn::{Outcome, Turn};
