//! Many servers behind one list of tools.

mod apply;
mod builder;
mod calls;
mod catalogue;
mod closing;
mod editor;
mod events;
mod filter;
mod follow;
#[cfg(feature = "server")]
mod gateway;
mod handle;
mod index;
mod listing;
mod lists;
#[cfg(feature = "oauth")]
mod logins;
mod names;
mod pins;
mod policy;
mod reporter;
mod settings;
mod shared;
mod signals;
mod state;
mod supervise;
mod table;
mod usage;

pub use apply::Applied;
pub use builder::HubBuilder;
pub use events::{Event, Events, ToolChange, ToolChangeKind};
pub use filter::Filter;
#[cfg(feature = "server")]
pub use gateway::{Gateway, GatewayOptions};
pub use handle::Hub;
pub use index::Route;
pub use pins::{Fingerprint, Pins};
pub use policy::Withheld;
pub use state::State;
pub use usage::Lease;
