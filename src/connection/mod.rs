//! One logical connection to a server, across negotiations, losses and restarts.

mod call;
mod channel;
mod cleanup;
#[expect(clippy::module_inception)]
mod connection;
mod era;
mod exchange;
mod handshake;
mod in_flight;
mod inbound;
mod link;
mod liveness;
mod negotiate;
mod observer;
mod personal;
mod progress;
mod request;
mod restart;
mod settings;
mod state;
mod stateless;
mod subscriptions;
mod time;

pub(crate) use self::call::{CallOptions, CallState, LinkId};
pub(crate) use self::connection::{Connection, StaleCursor};
pub(crate) use self::inbound::Host;
pub(crate) use self::link::Link;
pub(crate) use self::observer::OnMessage;
pub(crate) use self::personal::Personal;
pub(crate) use self::progress::ProgressRoute;
pub(crate) use self::request::{Effect, Expects, Request, Tap};
pub(crate) use self::settings::Settings;
pub(crate) use self::subscriptions::AT_ONCE;
