//! A hub as the backend of a server.

mod changes;
mod errors;
mod forward;
mod handle;
mod options;
mod refresh;
mod relay;
mod sessions;
mod traffic;
mod upstreams;
mod view;

pub use handle::Gateway;
pub use options::GatewayOptions;
