//! A hub as the backend of a server.

mod callers;
mod changes;
mod errors;
mod forward;
mod handle;
mod mailbox;
mod options;
mod own;
mod refresh;
mod relay;
mod view;
mod visits;

pub use handle::Gateway;
pub use options::GatewayOptions;
