#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/guide/models.md")]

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
