//! An MCP server: to offer tools, prompts and resources, or to stand in for a server in tests.
//!
//! A [`Server`] speaks every protocol revision over stdio, Streamable HTTP, legacy SSE and
//! in-process. A [`Registry`] holds what it offers, and [`streamable_http_handler`] serves a
//! registry of its own to each caller. A [`Backend`] answers requests as they come instead.
//!
//! ```
//! use mcp_dial::server::{JsonSchema, JsonSchemaProperty, Server, text_result};
//!
//! # #[tokio::main] async fn main() -> mcp_dial::Result<()> {
//! let server = Server::new("greeter", "1.0");
//! let schema = JsonSchema::new().required("name", JsonSchemaProperty::string());
//! server.add_tool_fn("greet", "Says hello.", schema, |call| async move {
//!     Ok(text_result(format!("Hello, {}!", call.arg_str_required("name")?)))
//! })?;
//!
//! let url = server.start_http("127.0.0.1:0").await?;
//! println!("serving {url}");
//! server.shutdown().await;
//! # Ok(()) }
//! ```

#[cfg(feature = "oauth")]
mod auth;
mod backend;
mod budget;
mod caller;
mod calls;
mod capabilities;
mod core;
mod dispatch;
pub(crate) mod errors;
mod events;
mod frame;
mod handle;
mod http;
mod identity;
mod in_progress;
mod incoming;
pub(crate) mod levels;
mod lifecycle;
mod link;
mod mirrors;
mod options;
mod outlet;
mod paging;
mod params;
mod paused;
mod pipe;
mod questions;
mod random;
mod registry;
mod request;
mod request_state;
mod revisions;
mod rounds;
mod running;
mod secrets;
mod session;
mod shutdown;
mod subscriptions;
mod tasks;

#[cfg(feature = "oauth")]
pub use auth::{Claims, ProtectedResource};
pub use backend::{Backend, Description};
pub use caller::Caller;
pub use handle::Server;
pub use http::body::ResponseBody;
pub use http::service::{StreamableHttpService, streamable_http_handler};
pub use identity::Identity;
pub use options::ServerOptions;
pub use registry::Registry;
pub use registry::handler::{HandlerResult, protocol_error};
pub use registry::prompt::{PromptCall, PromptDefinition, text_prompt};
pub use registry::resource::{ResourceCall, ResourceDefinition, ResourceTemplateDefinition};
pub use registry::tool::call::ToolCall;
pub use registry::tool::definition::ToolDefinition;
pub use registry::tool::results::{
    ToolResult, error_result, error_result_with_cause, json_result, text_result,
};
pub use registry::tool::schema::{JsonSchema, JsonSchemaProperty};
pub use request::Request;
pub use session::Session;
pub use {schemars, tower_service};
