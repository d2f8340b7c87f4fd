//! Many servers behind one list of tools.

pub(crate) mod apply;
pub(crate) mod builder;
pub(crate) mod calls;
pub(crate) mod catalogue;
pub(crate) mod closing;
pub(crate) mod editor;
pub(crate) mod events;
pub(crate) mod filter;
pub(crate) mod follow;
pub(crate) mod handle;
pub(crate) mod index;
pub(crate) mod listing;
pub(crate) mod lists;
#[cfg(feature = "oauth")]
pub(crate) mod logins;
pub(crate) mod names;
pub(crate) mod pins;
pub(crate) mod policy;
pub(crate) mod reporter;
pub(crate) mod settings;
pub(crate) mod shared;
pub(crate) mod signals;
pub(crate) mod state;
pub(crate) mod supervise;
pub(crate) mod table;
pub(crate) mod usage;

#[cfg(feature = "server")]
pub use crate::gateway::{Gateway, GatewayOptions};
pub use apply::Applied;
pub use builder::HubBuilder;
pub use events::{Event, Events, ToolChange, ToolChangeKind};
pub use filter::Filter;
pub use handle::Hub;
pub use index::Route;
pub use pins::{Fingerprint, Pins};
pub use policy::Withheld;
pub use state::State;
pub use usage::Lease;
