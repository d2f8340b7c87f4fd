//! What a request is served with: the server's backend, settings and state, and its client's link.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use crate::protocol::{Implementation, RpcError, method};
use crate::server::backend::Backend;
use crate::server::error::internal_error;
use crate::server::message::budget::{Budget, Permit};
use crate::server::message::output::Outlet;
use crate::server::message::revisions::{self, Modern};
use crate::server::options::{ServerOptions, millis};
use crate::server::pending::job::Owner;
use crate::server::pending::rounds::PausedCalls;
use crate::server::pending::tasks::Tasks;
use crate::server::pending::{Lifetime, Shutdown};
use crate::server::registry::Registry;
use crate::server::request::Request;
use crate::server::request::caller::Peer;
use crate::server::request::paging::list_member;
use crate::server::session::Session;
use crate::trace::Attributes;

/// A result as JSON text in the caller's revision, or an error.
pub type Outcome = Result<String, RpcError>;

/// A way in to the server, and the way back. A pipe has one link, and so has each POST.
pub struct Link {
    pub core: ServerCore,
    /// The peer's session, or one that ends with this link's requests.
    pub session: Arc<Session>,
    pub peer: Peer,
    pub outlet: Outlet,
    pub lifetime: Lifetime,
    /// Whether the client came by HTTP, and so may be one of many strangers.
    pub remote: bool,
}

impl Link {
    pub fn take_permit(&self) -> Result<Permit, RpcError> {
        let held = if self.remote { self.session.permits_held() } else { 0 };
        Permit::take(&self.core.shared.budget, self.core.options.max_requests, held)
    }

    /// The transport, as spans and metrics name it.
    pub fn network(&self) -> Attributes {
        match self.remote {
            true => {
                vec![("network.transport", json!("tcp")), ("network.protocol.name", json!("http"))]
            }
            false => vec![("network.transport", json!("pipe"))],
        }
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

/// The backend and settings that a transport serves with.
#[derive(Clone)]
pub struct ServerCore {
    pub backend: Arc<dyn Backend>,
    pub audience: Audience,
    pub options: Arc<ServerOptions>,
    pub shared: Arc<ServerState>,
}

/// For whom the backend's answers hold.
#[derive(Clone)]
pub enum Audience {
    Everyone,
    /// The backend may answer each caller differently.
    EachCaller,
    /// The registry was chosen for one HTTP request. There are no sessions.
    Chosen(Registry),
}

/// What all transports of a server share.
#[derive(Default)]
pub struct ServerState {
    pub info: Implementation,
    /// `info` as JSON, since every 2026-07-28 result has it.
    pub encoded_info: String,
    pub budget: Arc<Budget>,
    pub tasks: Tasks,
    pub paused: PausedCalls,
    pub shutdown: Shutdown,
}

impl ServerCore {
    pub fn new(info: Implementation, backend: impl Backend, audience: Audience) -> Self {
        let shared =
            ServerState { encoded_info: json!(info).to_string(), info, ..ServerState::default() };
        Self {
            backend: Arc::new(backend),
            audience,
            options: Arc::default(),
            shared: shared.into(),
        }
    }

    pub fn chosen_registry(&self) -> Option<&Registry> {
        match &self.audience {
            Audience::Chosen(registry) => Some(registry),
            Audience::Everyone | Audience::EachCaller => None,
        }
    }

    pub async fn shutdown(&self) {
        self.shared.shutdown.run(self.options.shutdown_timeout).await;
        self.shared.tasks.clear();
        self.shared.paused.clear();
    }
}
