#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/guide/hub.md")]

mod builder;
mod calls;
mod catalogue;
mod events;
#[cfg(feature = "server")]
mod for_gateway;
#[expect(clippy::module_inception)]
mod hub;
mod lists;
mod policy;
mod servers;

pub use builder::HubBuilder;
pub use events::{Event, Events, ToolChange, ToolChangeKind};
pub use hub::Hub;
pub use lists::Route;
pub use policy::pins::{Fingerprint, Pins};
pub use policy::{Filter, Withheld};
pub use servers::Applied;
pub use servers::table::State;
pub use servers::usage::Lease;
// The types that the gateway needs beside the methods in `for_gateway`.
#[cfg(feature = "server")]
pub(crate) use {
    for_gateway::Snapshot,
    lists::{Index, Item, Listing, Named, fetch::List, same},
    servers::usage::{Usage, Use},
};

#[cfg(feature = "server")]
pub use crate::gateway::{Gateway, GatewayOptions};
