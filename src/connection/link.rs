use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use http::{HeaderValue, StatusCode};
use tokio_util::sync::CancellationToken;

use super::call::LinkId;
use super::era::Era;
use super::handshake::Handshake;
use super::settings::Settings;
use super::stateless::Stateless;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    InitializeResult, ProtocolVersion, RpcError, SubscriptionFilter, keys, method,
};
use crate::runtime::AbortOnDropHandle;
use crate::transport::{Properties, Transport};
use crate::wire::{Members, headers};

/// A protocol version that has been settled with the server, on one start of the transport.
pub(crate) struct Link {
    pub id: LinkId,
    pub era: &'static dyn Era,
    pub version: ProtocolVersion,
    /// Absent after a resume, which asks the server nothing.
    pub server: Option<Arc<InitializeResult>>,
    pub(super) version_header: HeaderValue,
    pub(super) stamp: Members,
    pub(super) generation: u64,
    /// Whether the server keeps anything for this client, so that a new start could help.
    pub(super) is_stateful: bool,
    pub(super) session: Option<Box<SessionHealth>>,
    /// Sends the end of the handshake, which may outlast the wait for it.
    pub(super) initialized: Option<AbortOnDropHandle<()>>,
    has_served: AtomicBool,
    has_run_a_tool: AtomicBool,
    #[cfg(feature = "opentelemetry")]
    duration: Option<crate::trace::otel::Stopwatch>,
}

/// What an HTTP server keeps for a link, and can lose.
pub(super) struct SessionHealth {
    /// If not, it is the stream of HTTP+SSE.
    pub has_id: bool,
    pub gone: CancellationToken,
    /// Locked while a check is under way.
    pub last_check: tokio::sync::Mutex<Option<SessionCheck>>,
}

/// A ping that was sent to see whether the session is still there.
pub(super) struct SessionCheck {
    pub id: i64,
    /// `None` if the server gave none.
    pub answer: Option<Result<()>>,
}

impl Link {
    pub(super) fn new(version: ProtocolVersion, generation: u64, settings: &Settings) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let era: &dyn Era = if version.is_modern() { &Stateless } else { &Handshake };
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            era,
            server: None,
            version_header: headers::encode(version.as_str()),
            stamp: era.stamp(&version, settings),
            version,
            generation,
            is_stateful: false,
            session: None,
            initialized: None,
            has_served: AtomicBool::new(false),
            has_run_a_tool: AtomicBool::new(false),
            #[cfg(feature = "opentelemetry")]
            duration: None,
        }
    }

    pub(super) fn note_transport(&mut self, transport: &dyn Transport) {
        let (properties, has_id) = (transport.properties(), transport.session_id().is_some());
        self.is_stateful = has_id || !properties.cancels_by_drop;
        self.session = (self.is_stateful && properties.carries_headers).then(|| {
            let (gone, last_check) = Default::default();
            Box::new(SessionHealth { has_id, gone, last_check })
        });
        #[cfg(feature = "opentelemetry")]
        if !self.version.is_modern() {
            use crate::trace::{Side, network, otel::Stopwatch};
            let network = network(transport.location());
            self.duration = Some(Stopwatch::session(Side::Client, &self.version, network));
        }
    }

    pub(super) fn note_success(&self, method: &str) {
        self.has_served.store(true, Relaxed);
        if method == method::CALL_TOOL {
            self.has_run_a_tool.store(true, Relaxed);
        }
    }

    pub(super) fn has_run_a_tool(&self) -> bool {
        self.has_run_a_tool.load(Relaxed)
    }

    pub(super) fn has_served(&self) -> bool {
        self.has_served.load(Relaxed)
    }

    pub fn has(&self, method: &str) -> bool {
        self.era.has_method(method, &self.version)
    }

    pub fn require(&self, method: &str) -> Result<()> {
        if self.has(method) {
            return Ok(());
        }
        let message = format!("this server speaks {}, which has no `{method}`", self.version);
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// Whether the server turned a request away for its headers or version, without running it.
    /// To a legacy server these codes may mean anything.
    pub(super) fn was_refused(&self, error: &Error, transport: Properties) -> bool {
        let names_version =
            !self.stamp.is_empty() || error.status() == Some(StatusCode::BAD_REQUEST);
        error.has_code(RpcError::HEADER_MISMATCH) && self.era.mirrors_arguments(transport)
            || names_version && error.rpc().and_then(RpcError::supported_versions).is_some()
    }

    /// Whether single resources can be subscribed to, as far as is known.
    pub fn offers_subscriptions(&self) -> bool {
        self.server.as_ref().is_none_or(|server| {
            server.capabilities.resources.as_ref().is_some_and(|r| r.subscribe == Some(true))
        })
    }

    /// The part of a filter that a server with a handshake has said it announces.
    pub fn offered_part(&self, filter: &SubscriptionFilter) -> SubscriptionFilter {
        let mut part = filter.clone();
        let Some(offer) = self.server.as_ref().map(|server| &server.capabilities) else {
            return part;
        };
        for (wanted, announced) in [
            (&mut part.tools_list_changed, offer.tools.as_ref().map(|it| it.list_changed)),
            (&mut part.prompts_list_changed, offer.prompts.as_ref().map(|it| it.list_changed)),
            (&mut part.resources_list_changed, offer.resources.as_ref().map(|it| it.list_changed)),
        ] {
            wanted.take_if(|_| announced != Some(Some(true)));
        }
        part.resource_subscriptions.take_if(|_| !self.offers_subscriptions());
        part.task_ids.take_if(|_| !self.offers_tasks());
        part
    }

    /// Whether the server has said that it may turn any tool call into a task.
    pub fn makes_tasks(&self) -> bool {
        let extensions = self.server.as_ref().and_then(|it| it.capabilities.extensions.as_ref());
        !self.era.tasks_are_opt_in()
            && extensions.is_some_and(|it| it.contains_key(keys::TASKS_EXTENSION))
    }

    /// Whether a tool call may ask to become a task. After a resume, only the tool can say.
    pub fn offers_tasks(&self) -> bool {
        self.era.tasks_are_opt_in()
            && self.has(method::GET_TASK)
            && self.server.as_ref().is_none_or(|server| server.capabilities.has_tool_tasks())
    }
}
