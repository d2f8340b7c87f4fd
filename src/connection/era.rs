//! All that differs between 2026-07-28 and the revisions with a handshake.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use http::{HeaderMap, HeaderValue, StatusCode};

use super::handshake::Handshake;
use super::stateless::Stateless;
use super::{Request, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{
    InitializeResult, LoggingLevel, ProtocolVersion, RpcError, SubscriptionFilter, Task, method,
};
use crate::transport::Properties;
use crate::wire::{Members, Response, ResultType, headers};

pub(crate) trait Era: Send + Sync {
    /// The `_meta` that every request carries.
    fn stamp(&self, version: &ProtocolVersion, settings: &Settings) -> Members;

    /// Whether requests carry the log level, or else [`Era::set_level`] tells the server.
    fn stamps_log_level(&self) -> bool;

    /// Adds the headers that repeat parts of a request.
    fn mirror(&self, request: &Request, headers: &mut HeaderMap);

    /// Whether `x-mcp-header` annotations count.
    fn mirrors_arguments(&self, transport: Properties) -> bool;

    /// Whether abandoning a request takes a `notifications/cancelled`.
    fn announces_cancellation(&self, transport: Properties) -> bool;

    fn has_method(&self, method: &str, version: &ProtocolVersion) -> bool;

    fn ping(&self) -> Request;

    /// The request for this, if it takes one.
    fn set_level(&self, level: &LoggingLevel) -> Option<Request>;

    /// Whether there is a page after one with this `nextCursor`.
    fn continues(&self, cursor: &str) -> bool;

    /// Whether a tool's `taskSupport` decides if a call asks to become a task.
    fn tasks_are_opt_in(&self) -> bool;

    /// The task that a tool call has turned into, if any.
    fn created_task(
        &self,
        response: &Response,
        kind: ResultType,
        asked: bool,
    ) -> Result<Option<Task>>;
}

/// A protocol version that has been settled with the server, on one start of the transport.
pub(crate) struct Link {
    pub era: &'static dyn Era,
    pub version: ProtocolVersion,
    /// Absent after a resume, which asks the server nothing.
    pub server: Option<Arc<InitializeResult>>,
    pub(super) version_header: HeaderValue,
    pub(super) stamp: Members,
    pub(super) generation: u64,
    /// Whether a call has succeeded on it. Losing a link before that is a sign of a crash loop.
    pub(super) proven: AtomicBool,
}

impl Link {
    pub(super) fn new(version: ProtocolVersion, generation: u64, settings: &Settings) -> Self {
        let era: &dyn Era = if version.is_modern() { &Stateless } else { &Handshake };
        Self {
            era,
            server: None,
            version_header: headers::encode(version.as_str()),
            stamp: era.stamp(&version, settings),
            version,
            generation,
            proven: AtomicBool::new(false),
        }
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
    pub(super) fn offers_subscriptions(&self) -> bool {
        self.server.as_ref().is_none_or(|server| {
            server.capabilities.resources.as_ref().is_some_and(|r| r.subscribe == Some(true))
        })
    }

    /// The part of a filter that a server with a handshake has said it announces.
    pub(super) fn offered_part(&self, filter: &SubscriptionFilter) -> SubscriptionFilter {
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

    /// Whether a tool call may ask to become a task. After a resume, only the tool can say.
    pub fn offers_tasks(&self) -> bool {
        self.era.tasks_are_opt_in()
            && self.has(method::GET_TASK)
            && self.server.as_ref().is_none_or(|server| server.capabilities.has_tool_tasks())
    }
}
