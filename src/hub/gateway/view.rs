//! What one caller sees of the servers, and where its requests go.

use std::sync::Arc;
use std::time::Duration;

use super::errors::for_caller;
use super::options::GatewayOptions;
use super::sessions::Held;
use super::traffic::Traffic;
use super::upstreams::Upstreams;
use crate::Client;
use crate::error::excerpt;
use crate::hub::index::{Index, Item, Named};
use crate::hub::listing::Listing;
use crate::hub::state::State;
use crate::hub::table::Source;
use crate::hub::usage::Lease;
use crate::protocol::{Prompt, RpcError, Tool};
use crate::server::Caller;
use crate::server::errors::{invalid_params, not_found};
use crate::util::lock;

/// What all callers have in common.
pub struct Common {
    pub options: GatewayOptions,
    pub upstreams: Upstreams,
}

pub struct View {
    pub common: Arc<Common>,
    pub caller: Caller,
    pub held: Option<Held>,
}

/// A server that is ready for a request.
pub struct Target {
    pub server: Arc<str>,
    pub lease: Lease,
    pub request_timeout: Option<Duration>,
    pub traffic: Arc<Traffic>,
    pub is_modern: bool,
}

impl Target {
    pub fn client(&self) -> &Client {
        self.lease.client()
    }
}

impl View {
    /// The servers that the caller may use, with what the hub offers of each.
    pub fn listings(&self) -> Vec<(Arc<str>, Listing)> {
        let mut listings = lock(&self.common.upstreams.hub.shared.table).listings();
        listings.retain(|(server, _)| self.allows(server));
        for (server, listing) in listings.iter_mut().filter(|_| self.held.is_some()) {
            let table = lock(&self.upstreams(server).hub.shared.table);
            *listing =
                table.slots.get(server).map(|it| it.offer.listing.clone()).unwrap_or_default();
        }
        listings
    }

    pub fn tools(&self) -> Vec<Tool> {
        let allows =
            |server: &str, tool: &Tool| self.common.options.allows_tool(&self.caller, server, tool);
        self.named(|listing| &listing.tools, allows)
    }

    pub fn prompts(&self) -> Vec<Prompt> {
        self.named(|listing| &listing.prompts, |_, _| true)
    }

    pub async fn tool(&self, name: &str) -> Result<(Target, Arc<Named<Tool>>), RpcError> {
        let allows =
            |server: &str, tool: &Tool| self.common.options.allows_tool(&self.caller, server, tool);
        self.find(name, "tool", |listing| &listing.tools, allows).await
    }

    pub async fn prompt(&self, name: &str) -> Result<(Target, Arc<Named<Prompt>>), RpcError> {
        self.find(name, "prompt", |listing| &listing.prompts, |_, _| true).await
    }

    /// The server that has a resource or a template. A URI that none lists, such as that of a link
    /// in a result, goes to the only one that it can belong to.
    pub fn resource_server(&self, uri: &str) -> Result<Arc<str>, RpcError> {
        let listings = self.listings();
        let ranks = Vec::from_iter(listings.iter().map(|(_, listing)| rank(listing, uri)));
        let best = ranks.iter().max().copied().unwrap_or_default();
        let mut servers =
            listings.iter().zip(ranks).filter(|(_, rank)| *rank == best).map(|(it, _)| &it.0);
        match (servers.next(), servers.next(), best) {
            (Some(server), None, _) => Ok(server.clone()),
            (Some(one), Some(other), Claim::Lists(_)) => {
                Err(invalid_params(format!("both {one:?} and {other:?} have this resource")))
            }
            _ => self.kept().cloned().ok_or_else(|| not_found(uri)),
        }
    }

    /// The server that keeps its names, if the caller may use it.
    pub fn kept(&self) -> Option<&Arc<str>> {
        self.common.options.keep_names.as_ref().filter(|server| self.allows(server))
    }

    /// Waits for a server that is starting, and starts one that is idle.
    pub async fn target(&self, server: Arc<str>) -> Result<Target, RpcError> {
        let Upstreams { hub, traffic } = self.upstreams(&server);
        let lease = hub.lease(&server).await.map_err(|error| for_caller(&server, &error))?;
        let table = lock(&hub.shared.table);
        let request_timeout =
            table.slots.get(&server).and_then(|it| it.source.options()?.request_timeout);
        drop(table);
        let is_modern = lease.client().protocol_version().is_some_and(|it| it.is_modern());
        Ok(Target { server, lease, request_timeout, traffic: traffic.clone(), is_modern })
    }

    /// A client that was added to the hub cannot be made again, so all callers share it.
    pub fn upstreams(&self, server: &str) -> &Upstreams {
        let shared = &self.common.upstreams;
        let is_client = || {
            let table = lock(&shared.hub.shared.table);
            table.slots.get(server).is_some_and(|slot| matches!(slot.source, Source::Client(..)))
        };
        self.held.as_ref().filter(|_| !is_client()).map_or(shared, |held| &held.own.upstreams)
    }

    fn allows(&self, server: &str) -> bool {
        self.common.options.allows_server(&self.caller, server)
    }

    fn is_kept(&self, server: &str) -> bool {
        self.common.options.keep_names.as_deref() == Some(server)
    }

    /// The server whose prefix a name has. The one that keeps its names cannot take such a name.
    fn owner(&self, name: &str) -> Option<Arc<str>> {
        let table = lock(&self.common.upstreams.hub.shared.table);
        table.owner(name).map(|(server, _)| server.clone()).filter(|it| !self.is_kept(it))
    }

    fn named<T: Item>(
        &self,
        index: fn(&Listing) -> &Index<T>,
        allows: impl Fn(&str, &T) -> bool,
    ) -> Vec<T> {
        let mut items = Vec::new();
        for (server, listing) in self.listings() {
            let allowed = index(&listing).iter().filter(|named| allows(&server, &named.item));
            if self.is_kept(&server) {
                let free = allowed.filter(|named| self.owner(named.item.name()).is_none());
                items.extend(free.map(|named| named.item.clone()));
            } else {
                items.extend(allowed.map(|named| named.merged()));
            }
        }
        items
    }

    async fn find<T: Item>(
        &self,
        name: &str,
        kind: &str,
        index: fn(&Listing) -> &Index<T>,
        allows: impl Fn(&str, &T) -> bool,
    ) -> Result<(Target, Arc<Named<T>>), RpcError> {
        let missing = || invalid_params(format!("there is no {kind} {:?}", excerpt(name)));
        let server = self.owner(name).or_else(|| self.common.options.keep_names.clone());
        let server = server.filter(|server| self.allows(server)).ok_or_else(missing)?;
        let look_up = |server: &str| {
            let table = lock(&self.upstreams(server).hub.shared.table);
            let slot = table.slots.get(server)?;
            let index = index(&slot.offer.listing);
            let found =
                if self.is_kept(server) { index.get_unmerged(name) } else { index.get(name) };
            let (found, state) = (found.cloned(), slot.state.clone());
            drop(table);
            Some((found.filter(|named| allows(server, &named.item)), state))
        };
        let (found, state) = look_up(&server).ok_or_else(missing)?;
        if found.is_none() && matches!(state, State::Ready | State::Idle | State::Disabled) {
            return Err(missing());
        }
        let target = self.target(server).await?;
        // A server that has started meanwhile may have other definitions.
        let found = look_up(&target.server).and_then(|(found, _)| found);
        Ok((target, found.ok_or_else(missing)?))
    }
}

/// How strongly a server lays claim to a URI.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    #[default]
    None,
    HasResources,
    /// A tool names it as its user interface (MCP Apps).
    Names,
    Lists(usize),
}

fn rank(listing: &Listing, uri: &str) -> Claim {
    /// Matching a template takes memory in proportion to the URI.
    const LONGEST_MATCHED: usize = 64 * 1024;

    let resources = &listing.resources;
    let matched = || resources.rank(Some(uri).filter(|uri| uri.len() <= LONGEST_MATCHED)?);
    let is_template = resources.templates.iter().any(|template| template.uri_template == uri);
    let shows = |tool: &Tool| {
        tool.meta
            .as_ref()
            .and_then(|meta| meta.get("ui")?.get("resourceUri"))
            .is_some_and(|it| it == uri)
    };
    match is_template.then_some(usize::MAX).or_else(matched) {
        Some(rank) => Claim::Lists(rank),
        None if listing.tools.as_sent().any(shows) => Claim::Names,
        None if resources.listed.is_empty() && resources.templates.is_empty() => Claim::None,
        None => Claim::HasResources,
    }
}
