#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/guide/server.md")]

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

/// The `tracing` target of the events for a server's refusals and a gateway's calls.
pub(crate) const ACCESS_LOG: &str = "mcp_dial::access";
