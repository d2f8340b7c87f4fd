//! The flat client API, with a module for each group of operations.

mod answered;
mod builder;
mod cache;
mod call;
#[expect(clippy::module_inception)]
mod client;
mod handlers;
mod input;
mod items;
mod listen;
mod listeners;
mod listings;
mod notifications;
#[cfg(feature = "validate")]
mod output_schema;
mod requests;
mod results;
mod scope;
mod state;
mod steps;
mod task_notices;
mod tasks;
mod tool_index;
mod tools;
mod watch;

pub use self::builder::ClientBuilder;
pub use self::call::Call;
pub use self::client::Client;
pub use self::handlers::{Context, ElicitationHandler, Origin, RootsHandler, SamplingHandler};
pub use self::items::Items;
pub use self::listen::ListenGuard;
pub use self::notifications::{Lagged, Notifications};
pub use self::steps::watch::Change;
pub use self::tasks::TaskHandle;
pub use self::watch::Watch;
