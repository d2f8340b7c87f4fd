//! A way in to the server, and the way back for what its requests say.

use std::sync::Arc;

use serde::Serialize;

use super::budget::Slot;
use super::caller::Peer;
use super::core::{Audience, Core};
use super::errors::internal_error;
use super::options::millis;
use super::outlet::Outlet;
use super::paging::list_member;
use super::request::Request;
use super::revisions::{self, Modern};
use super::session::Session;
use super::shutdown::Lifetime;
use super::tasks::job::Owner;
use crate::protocol::{RpcError, method};

/// A result as JSON text in the caller's revision, or an error.
pub type Outcome = Result<String, RpcError>;

/// A pipe has one link, and so has each POST.
pub struct Link {
    pub core: Core,
    /// The peer's session, or one that ends with this link's requests.
    pub session: Arc<Session>,
    pub peer: Peer,
    pub outlet: Outlet,
    pub lifetime: Lifetime,
    /// Whether the client came by HTTP, and so may be one of many strangers.
    pub remote: bool,
}

impl Link {
    pub fn take_slot(&self) -> Result<Slot, RpcError> {
        let held = if self.remote { self.session.slots_held() } else { 0 };
        Slot::take(&self.core.shared.budget, self.core.options.max_requests, held)
    }

    pub fn owner(&self) -> Owner {
        Owner {
            identity: self.peer.identity.clone(),
            registry: self.core.chosen_registry().cloned(),
        }
    }

    /// Encodes a result of the server's own.
    pub fn result(&self, request: &Request, result: &impl Serialize) -> Outcome {
        let json = serde_json::to_string(result).map_err(internal_error)?;
        Ok(if request.caller().is_modern() { self.to_modern(request, &json).json } else { json })
    }

    pub fn empty_result(&self, request: &Request) -> Outcome {
        self.result(request, &serde_json::Map::new())
    }

    /// Adds the type, the server's name and, where the method needs them, the hints for caches.
    pub fn to_modern(&self, request: &Request, result: &str) -> Modern {
        let shared =
            matches!(self.core.audience, Audience::Everyone) && self.peer.identity.is_none();
        let hints = |ttl: u64, shared: bool| {
            let scope = if shared { r#""public""# } else { r#""private""# };
            vec![("ttlMs", ttl.to_string()), ("cacheScope", scope.to_owned())]
        };
        let defaults = match request.method() {
            method::DISCOVER => hints(0, shared),
            method::READ_RESOURCE => hints(0, false),
            list if list_member(list).is_some() => {
                hints(millis(self.core.options.list_ttl), shared)
            }
            _ => Vec::new(),
        };
        revisions::to_modern(result, &self.core.shared.encoded_info, &defaults)
    }
}
