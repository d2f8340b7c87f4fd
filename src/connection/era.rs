//! All that differs between 2026-07-28 and the revisions with a handshake.

use http::HeaderMap;

use super::request::Request;
use super::settings::Settings;
use crate::error::Result;
use crate::protocol::{LoggingLevel, ProtocolVersion, Task};
use crate::transport::Properties;
use crate::wire::{Members, Response, ResultType};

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
