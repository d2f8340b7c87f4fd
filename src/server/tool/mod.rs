//! One tool: its definition, what its handler sees, and how that handler is run.

mod call;
mod definition;
mod results;
mod run;
mod schema;

pub use call::ToolCall;
pub use definition::ToolDefinition;
pub(super) use definition::describes_object;
pub(super) use results::settle;
pub use results::{ToolResult, error_result, error_result_with_cause, json_result, text_result};
pub(super) use run::{Entry, Event, Missing, Question, Report, Running, Step};
pub use schema::{JsonSchema, JsonSchemaProperty};
