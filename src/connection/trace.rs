//! A span for each request, named after the OpenTelemetry conventions for MCP.

use tracing::Span;
use tracing::field::Empty;

use super::request::Request;
use super::settings::Settings;
use crate::error::Error;
use crate::protocol::{JsonObject, ProtocolVersion, method};
use crate::wire::Members;

pub(super) fn span(id: i64, request: &Request, version: &ProtocolVersion) -> Span {
    let name_if = |method: &str| request.name.as_deref().filter(|_| request.method == method);
    let target = || name_if(method::CALL_TOOL).or(name_if(method::GET_PROMPT));
    tracing::info_span!(
        target: "mcp_dial",
        "mcp.request",
        otel.name = [Some(&*request.method), target()].into_iter().flatten().collect::<Vec<_>>().join(" "),
        otel.kind = "client",
        otel.status_code = Empty,
        mcp.method.name = &*request.method,
        mcp.protocol.version = version.as_str(),
        jsonrpc.request.id = %id,
        gen_ai.operation.name = name_if(method::CALL_TOOL).map(|_| "execute_tool"),
        gen_ai.tool.name = name_if(method::CALL_TOOL),
        gen_ai.prompt.name = name_if(method::GET_PROMPT),
        "error.type" = Empty,
        rpc.response.status_code = Empty,
    )
}

pub(super) fn failed(span: &Span, error: Error) -> Error {
    if !span.is_disabled() {
        let code = error.rpc().map(|rpc| rpc.code.to_string());
        span.record("otel.status_code", "error");
        span.record("rpc.response.status_code", code.as_deref());
        span.record("error.type", code.unwrap_or_else(|| format!("{:?}", error.kind())));
    }
    error
}

pub(super) fn payload(settings: &Settings, span: &Span, direction: &str, message: &[u8]) {
    if settings.trace_payloads {
        let payload = || String::from_utf8_lossy(message);
        tracing::debug!(target: "mcp_dial", parent: span, payload = %payload(), "{direction}");
    }
}

/// Adds the span's trace context to `meta`, unless the caller's `own` has one.
#[cfg(feature = "opentelemetry")]
pub(super) fn propagate(span: &Span, own: &JsonObject, meta: Members) -> Members {
    use std::collections::HashMap;

    use tracing_opentelemetry::OpenTelemetrySpanExt;

    // The request's span may be filtered out while its parent is not.
    let context =
        if span.is_disabled() { opentelemetry::Context::current() } else { span.context() };
    let mut fields = HashMap::<String, String>::new();
    opentelemetry::global::get_text_map_propagator(|to| to.inject_context(&context, &mut fields));
    let wanted = fields.iter().filter(|(key, value)| !value.is_empty() && !own.contains_key(*key));
    wanted.fold(meta, |meta, (key, value)| meta.with(key, value))
}

#[cfg(not(feature = "opentelemetry"))]
pub(super) fn propagate(_: &Span, _: &JsonObject, meta: Members) -> Members {
    meta
}
