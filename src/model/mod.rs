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

mod converter;
mod definitions;
mod json;
mod messages;
mod provider;
mod response;
mod schema;
mod search;
mod stream;
mod toolbox;

pub use self::converter::Converter;
pub use self::definitions::{Definition, Definitions};
pub use self::provider::Provider;
pub use self::response::Stop;
pub use self::schema::{Repair, RepairKind};
pub use self::search::Search;
pub use self::stream::ResponseStream;
pub use self::toolbox::Toolbox;
pub use self::toolbox::resources::ResourceTools;
pub use self::toolbox::source::{Combined, ToolSource};
pub use self::toolbox::turn::{Outcome, Reply, Status, ToolCall, Turn};
