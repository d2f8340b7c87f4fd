//! From MCP tools to a model and back, as plain JSON. Nothing here talks to a model's API.
//!
//! | To | See |
//! | --- | --- |
//! | offer the tools of a client or hub, and run the model's calls | [`Toolbox`] |
//! | combine sources of tools, or let a model read resources | [`ToolSource`], [`ResourceTools`] |
//! | show a streamed response as it comes | [`ResponseStream`] |
//! | give a model a prompt or a resource, or answer a sampling request | [`Converter`] |
//! | convert a list of tools, and see what was repaired | [`Definitions`] |
//! | find tools in a list by words | [`Search`] |

mod catalog;
mod converter;
mod definitions;
mod json;
mod media;
mod messages;
mod names;
mod provider;
mod repair;
mod resources;
mod response;
mod sampling;
mod schedule;
mod schema;
mod search;
mod search_mode;
mod shown;
mod source;
mod stream;
mod text;
mod toolbox;
mod turn;

pub use converter::Converter;
pub use definitions::{Definition, Definitions};
pub use provider::Provider;
pub use repair::{Repair, RepairKind};
pub use resources::ResourceTools;
pub use response::Stop;
pub use search::Search;
pub use source::{Combined, ToolSource};
pub use stream::ResponseStream;
pub use toolbox::Toolbox;
pub use turn::{Outcome, Reply, Status, ToolCall, Turn};
