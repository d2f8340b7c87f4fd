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

mod auth;
mod backend;
mod dispatch;
pub mod error;
mod http;
mod message;
mod options;
mod pending;
mod pipe;
mod registry;
mod request;
#[expect(clippy::module_inception)]
mod server;
mod session;

pub use auth::Identity;
#[cfg(feature = "oauth")]
pub use auth::{jwt::Claims, resource::ProtectedResource};
pub use backend::{Backend, Description};
pub use http::service::{ResponseBody, StreamableHttpService, streamable_http_handler};
pub use options::ServerOptions;
pub use registry::Registry;
pub use registry::handler::{HandlerResult, protocol_error};
pub use registry::prompt::{PromptCall, PromptDefinition, text_prompt};
pub use registry::resource::{ResourceCall, ResourceDefinition, ResourceTemplateDefinition};
pub use registry::schema::{JsonSchema, JsonSchemaProperty};
pub use registry::tool::{
    ToolCall, ToolResult, error_result, error_result_with_cause, json_result, text_result,
};
pub use registry::tool_definition::ToolDefinition;
pub use request::Request;
pub use request::caller::Caller;
pub use server::Server;
pub use session::Session;
pub use {schemars, tower_service};
