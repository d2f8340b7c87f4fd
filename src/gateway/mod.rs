//! A hub as the backend of a server. It uses only the server's public API.

mod callers;
mod changes;
mod forward;
#[expect(clippy::module_inception)]
mod gateway;
mod log;
mod mailbox;
mod options;
mod relay;
mod view;

pub use gateway::Gateway;
pub use options::GatewayOptions;
