//! The access log: one `tracing` event for each request that a caller sends to a server.

use std::sync::Arc;

use tokio::time::Instant;

use crate::error::excerpt;
use crate::protocol::{RawJson, RpcError, method};
use crate::server::{ACCESS_LOG, Identity, Request};
use crate::wire::json::raw;

/// What the access log says of one request. It has no arguments and no error message, and no URI,
/// since those may be secret.
pub struct LogEntry<'a> {
    request: &'a Request,
    start: Instant,
    pub server: Option<Arc<str>>,
    outcome: &'static str,
    code: Option<i64>,
}

impl<'a> LogEntry<'a> {
    pub fn new(request: &'a Request) -> Self {
        Self { request, start: Instant::now(), server: None, outcome: "cancelled", code: None }
    }

    pub fn note(&mut self, outcome: &Result<RawJson, RpcError>) {
        if !tracing::event_enabled!(target: ACCESS_LOG, tracing::Level::INFO) {
            return;
        }
        self.code = outcome.as_ref().err().map(|error| error.code);
        self.outcome = match outcome.as_ref().map(RawJson::as_str) {
            Err(_) if self.server.is_none() => "refused",
            Err(_) => "error",
            Ok(result) if raw::member(result, "isError") == Some("true") => "tool_error",
            Ok(result) if raw::member(result, "resultType") == Some(r#""input_required""#) => {
                "input_required"
            }
            Ok(_) => "ok",
        };
    }

    pub fn write(self) {
        let Self { request, start, server, outcome, code } = self;
        let name_if = |method| (request.method() == method).then(|| excerpt(request.name()));
        tracing::info!(
            target: ACCESS_LOG,
            caller = request.caller().identity().map(Identity::name),
            server = server.as_deref(),
            method = excerpt(request.method()),
            tool = name_if(method::CALL_TOOL),
            prompt = name_if(method::GET_PROMPT),
            outcome,
            code,
            ms = start.elapsed().as_millis() as u64,
            "call"
        );
    }
}
