//! A small tool server: to offer a few tools, or to stand in for a real server in tests.
//!
//! A [`Server`] speaks every protocol revision over stdio, Streamable HTTP, legacy SSE and
//! in-process. A [`Registry`] is a set of tools without a server, and [`streamable_http_handler`]
//! serves a registry of its own to each caller.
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

mod caller;
mod frame;
mod handle;
mod http;
mod incoming;
mod lifecycle;
mod link;
mod listen;
mod mirrors;
mod options;
mod pipe;
mod questions;
mod random;
mod registry;
mod reports;
mod rounds;
mod session;
mod shutdown;
mod tasks;
mod tool;
mod tools;

pub use handle::Server;
pub use http::{ResponseBody, StreamableHttpService, streamable_http_handler};
pub use options::ServerOptions;
pub use registry::Registry;
pub use tool::{
    JsonSchema, JsonSchemaProperty, ToolCall, ToolDefinition, ToolResult, error_result,
    error_result_with_cause, json_result, text_result,
};
pub use {http_body, schemars, tower_service};
