//! What one caller sees of the servers, and where its requests go.

use std::sync::Arc;

use super::callers::{Callers, OwnConnections};
use super::mailbox::{Mailbox, Upstreams};
use super::options::GatewayOptions;
use super::relay::for_caller;
use crate::Client;
use crate::error::excerpt;
use crate::hub::{Hub, Index, Item, Lease, Listing, Named, Snapshot, State, Use};
use crate::protocol::{Prompt, RpcError, Tool};
use crate::server::Caller;
use crate::server::error::{invalid_params, not_found};

/// What all callers have in common.
pub struct GatewayState {
    pub options: GatewayOptions,
    pub upstreams: Upstreams,
}

pub struct View {
    pub common: Arc<GatewayState>,
    pub caller: Caller,
    /// Absent where the caller has the hub's own connections.
    pub own: Option<(Arc<OwnConnections>, Arc<Callers>)>,
    /// Keeps the caller from being idle.
    pub in_use: Option<Use>,
}

/// A server that is ready for a request.
pub struct Target {
    pub server: Arc<str>,
    pub lease: Lease,
    pub hub: Hub,
    pub mailbox: Arc<Mailbox>,
    /// Absent if the connection is the hub's own.
    pub own: Option<Arc<OwnConnections>>,
    pub is_modern: bool,
    pub is_attended: bool,
}

/// How to find a tool, or a prompt, in a listing.
pub struct Kind<T> {
    name: &'static str,
    index: fn(&Listing) -> &Index<T>,
    is_allowed: fn(&View, &str, &T) -> bool,
}

pub const TOOL: Kind<Tool> = Kind {
    name: "tool",
    index: |listing| &listing.tools,
    is_allowed: |view, server, tool| view.common.options.allows_tool(&view.caller, server, tool),
};

pub const PROMPT: Kind<Prompt> =
    Kind { name: "prompt", index: |listing| &listing.prompts, is_allowed: |_, _, _| true };

impl<T> Kind<T> {
    fn missing(&self, name: &str) -> RpcError {
        invalid_params(format!("there is no {} {:?}", self.name, excerpt(name)))
    }
}

impl Target {
    pub fn client(&self) -> &Client {
        self.lease.client()
    }
}

impl View {
    /// The servers that the caller may use, with what the hub offers of each.
    pub fn listings(&self) -> Vec<(Arc<str>, Listing)> {
        let mut listings = self.common.upstreams.hub.listings();
        listings.retain(|(server, _)| self.allows(server));
        if let Some((own, _)) = &self.own {
            for (server, listing) in &mut listings {
                if let Some(own) = own.upstreams.hub.snapshot(server).filter(|own| own.has_client) {
                    *listing = own.listing;
                }
            }
        }
        listings
    }

    /// The tools or the prompts, under the names by which the caller knows them.
    pub fn all<T: Item>(&self, kind: &Kind<T>) -> Vec<T> {
        let mut items = Vec::new();
        for (server, listing) in self.listings() {
            let all = (kind.index)(&listing).iter();
            let allowed = all.filter(|named| (kind.is_allowed)(self, &server, &named.item));
            if self.is_kept(&server) {
                let free = allowed.filter(|named| self.owner(named.item.name()).is_none());
                items.extend(free.map(|named| named.item.clone()));
            } else {
                items.extend(allowed.map(|named| named.merged()));
            }
        }
        items
    }

    /// The server that has a tool or a prompt, or that may have it once it is ready.
    pub fn server_of<T: Item>(&self, kind: &Kind<T>, name: &str) -> Result<Arc<str>, RpcError> {
        let server = self.owner(name).or_else(|| self.common.options.keep_names.clone());
        let server = server.filter(|server| self.allows(server));
        let may_have_it = |server: &Arc<str>| {
            self.look_up(kind, self.lister(server), server, name).is_some_and(|(found, state)| {
                found.is_some() || !matches!(state, State::Ready | State::Idle | State::Disabled)
            })
        };
        server.filter(may_have_it).ok_or_else(|| kind.missing(name))
    }

    /// The definition that a server has on the connection that the request will use.
    pub fn find<T: Item>(
        &self,
        kind: &Kind<T>,
        target: &Target,
        name: &str,
    ) -> Result<Arc<Named<T>>, RpcError> {
        let upstreams = target.own.as_ref().map_or(&self.common.upstreams, |own| &own.upstreams);
        let found = self.look_up(kind, upstreams, &target.server, name);
        found.and_then(|(found, _)| found).ok_or_else(|| kind.missing(name))
    }

    /// The server that has a resource or a template. A URI that none lists, such as that of a link
    /// in a result, goes to the only one that it can belong to.
    pub fn resource_server(&self, uri: &str) -> Result<Arc<str>, RpcError> {
        let listings = self.listings();
        let ranks = Vec::from_iter(listings.iter().map(|(_, listing)| rank(listing, uri)));
        let best = ranks.iter().max().copied().unwrap_or_default();
        let mut servers = listings
            .iter()
            .zip(ranks)
            .filter(|(_, rank)| *rank == best)
            .map(|(offered, _)| &offered.0);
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

    /// The connections that take the caller's requests to a server.
    pub fn upstreams(&self, server: &str) -> &Upstreams {
        self.own_for(server).map_or(&self.common.upstreams, |(own, _)| &own.upstreams)
    }

    /// Those that a server's lists come from: the hub's, until the caller has used the server.
    pub fn lister(&self, server: &str) -> &Upstreams {
        let own = self.own.as_ref().map(|(own, _)| &own.upstreams);
        own.filter(|upstreams| upstreams.hub.client(server).is_ok())
            .unwrap_or(&self.common.upstreams)
    }

    /// Starts the connection for the caller's requests to a server if need be, and waits for it.
    pub async fn target(&self, server: Arc<str>) -> Result<Target, RpcError> {
        let own = self.own_for(&server);
        own.iter().try_for_each(|(own, callers)| callers.connect(own, &server))?;
        let own = own.map(|(own, _)| own.clone());
        let Upstreams { hub, mailbox } =
            own.as_ref().map_or(&self.common.upstreams, |own| &own.upstreams);
        let (hub, mailbox) = (hub.clone(), mailbox.clone());
        let lease = hub.lease(&server).await.map_err(|error| for_caller(&server, &error))?;
        let is_modern =
            lease.client().protocol_version().is_some_and(|version| version.is_modern());
        let is_attended = self.common.options.is_attended;
        Ok(Target { server, lease, hub, mailbox, own, is_modern, is_attended })
    }

    fn own_for(&self, server: &str) -> Option<&(Arc<OwnConnections>, Arc<Callers>)> {
        let entry = self.common.upstreams.hub.snapshot(server)?.entry;
        let is_shared = self.common.options.shares(server, entry.as_deref());
        self.own.as_ref().filter(|_| !is_shared)
    }

    fn allows(&self, server: &str) -> bool {
        self.common.options.allows_server(&self.caller, server)
    }

    fn is_kept(&self, server: &str) -> bool {
        self.common.options.keep_names.as_deref() == Some(server)
    }

    /// The server whose prefix a name has. The one that keeps its names cannot take such a name.
    fn owner(&self, name: &str) -> Option<Arc<str>> {
        self.common.upstreams.hub.owner(name).filter(|server| !self.is_kept(server))
    }

    fn look_up<T: Item>(
        &self,
        kind: &Kind<T>,
        upstreams: &Upstreams,
        server: &str,
        name: &str,
    ) -> Option<(Option<Arc<Named<T>>>, State)> {
        let Snapshot { state, listing, .. } = upstreams.hub.snapshot(server)?;
        let index = (kind.index)(&listing);
        let found = if self.is_kept(server) { index.get_unmerged(name) } else { index.get(name) };
        Some((found.filter(|named| (kind.is_allowed)(self, server, &named.item)).cloned(), state))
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
    let resources = &listing.resources;
    let is_template = resources.templates.iter().any(|template| template.uri_template == uri);
    let shows = |tool: &Tool| {
        tool.meta
            .as_ref()
            .and_then(|meta| meta.get("ui")?.get("resourceUri"))
            .is_some_and(|named_uri| named_uri == uri)
    };
    match is_template.then_some(usize::MAX).or_else(|| resources.rank(uri)) {
        Some(rank) => Claim::Lists(rank),
        None if listing.tools.as_sent().any(shows) => Claim::Names,
        None if resources.listed.is_empty() && resources.templates.is_empty() => Claim::None,
        None => Claim::HasResources,
    }
}
