//! Spans and metrics of clients and servers, after the OpenTelemetry conventions for MCP.

use serde_json::Value;
use tracing::Span;
use tracing::field::Empty;

use crate::error::{Error, excerpt};
use crate::protocol::{ProtocolVersion, RpcError, method};
use crate::transport::Location;

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Client,
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    Server,
}

/// What is known of a request when it starts.
pub(crate) struct Facts<'a> {
    /// A notification has none.
    pub id: Option<String>,
    pub method: &'a str,
    /// The tool, prompt or resource.
    pub name: Option<&'a str>,
    pub version: &'a ProtocolVersion,
    pub server_name: Option<&'a str>,
    pub network: Attributes,
}

pub(crate) type Attributes = Vec<(&'static str, Value)>;

/// The span of one request, and its duration, which is recorded when this is dropped.
pub(crate) struct Operation {
    pub span: Span,
    #[cfg(feature = "opentelemetry")]
    duration: otel::Stopwatch,
}

impl Operation {
    /// `facts` runs only if something records them.
    pub fn start<'a>(side: Side, facts: impl FnOnce() -> Facts<'a>) -> Self {
        let span = tracing::info_span!(
            target: "mcp_dial",
            "mcp.request",
            otel.name = Empty,
            otel.kind = if matches!(side, Side::Client) { "client" } else { "server" },
            otel.status_code = Empty,
            mcp.method.name = Empty,
            mcp.protocol.version = Empty,
            mcp.resource.uri = Empty,
            jsonrpc.request.id = Empty,
            gen_ai.operation.name = Empty,
            gen_ai.tool.name = Empty,
            gen_ai.prompt.name = Empty,
            service.peer.name = Empty,
            server.address = Empty,
            server.port = Empty,
            network.transport = Empty,
            network.protocol.name = Empty,
            "error.type" = Empty,
            rpc.response.status_code = Empty,
        );
        let mut operation = Self {
            span,
            #[cfg(feature = "opentelemetry")]
            duration: otel::Stopwatch::operation(side),
        };
        if operation.is_recorded() {
            operation.describe(facts());
        }
        operation
    }

    pub fn is_recorded(&self) -> bool {
        cfg!(feature = "opentelemetry") || !self.span.is_disabled()
    }

    pub fn tool_failed(&mut self) {
        self.fail("tool_error".into());
    }

    pub fn rpc_failed(&mut self, error: &RpcError) {
        if self.is_recorded() {
            self.record("rpc.response.status_code", error.code.to_string().into());
            self.fail(error.code.to_string());
        }
    }

    pub fn failed(&mut self, error: &Error) {
        match error.rpc() {
            Some(rpc) => self.rpc_failed(rpc),
            None if self.is_recorded() => self.fail(format!("{:?}", error.kind())),
            None => {}
        }
    }

    fn fail(&mut self, kind: String) {
        self.span.record("otel.status_code", "error");
        self.record("error.type", kind.into());
    }

    #[cold]
    fn describe(&mut self, facts: Facts<'_>) {
        let (method, name) = (excerpt(facts.method), facts.name.map(excerpt));
        let name_if = |wanted: &str| name.as_deref().filter(|_| method == wanted);
        let (tool, prompt) = (name_if(method::CALL_TOOL), name_if(method::GET_PROMPT));
        let title =
            tool.or(prompt).map_or_else(|| method.clone(), |name| format!("{method} {name}"));
        // A query or a user name may hold a secret.
        let uri =
            name.as_deref().filter(|uri| method.starts_with("resources/") && !uri.contains('@'));
        self.span.record("otel.name", title);
        self.span.record("jsonrpc.request.id", facts.id);
        self.span.record("mcp.resource.uri", uri.and_then(|uri| uri.split(['?', '#']).next()));
        self.span.record("service.peer.name", facts.server_name.map(excerpt));
        let known = [
            ("mcp.method.name", Some(&*method)),
            ("mcp.protocol.version", Some(facts.version.as_str())),
            ("gen_ai.operation.name", tool.map(|_| "execute_tool")),
            ("gen_ai.tool.name", tool),
            ("gen_ai.prompt.name", prompt),
        ];
        let known = known.into_iter().filter_map(|(key, value)| Some((key, value?.into())));
        known.chain(facts.network).for_each(|(key, value)| self.record(key, value));
    }

    /// Sets an attribute of both the span and the metric.
    fn record(&mut self, key: &'static str, value: Value) {
        match value.as_i64() {
            Some(number) => self.span.record(key, number),
            None => self.span.record(key, value.as_str()),
        };
        #[cfg(feature = "opentelemetry")]
        self.duration.add(key, value);
    }
}

pub(crate) fn network(location: Option<Location>) -> Attributes {
    let http = |transport: &str, address: String| {
        let (transport, http) = (("network.transport", transport.into()), "http".into());
        vec![transport, ("network.protocol.name", http), ("server.address", address.into())]
    };
    match location {
        Some(Location::Pipe) => vec![("network.transport", "pipe".into())],
        Some(Location::Socket(path)) => {
            http(if cfg!(windows) { "pipe" } else { "unix" }, path.display().to_string())
        }
        Some(Location::Http { host, port }) => {
            [http("tcp", host), vec![("server.port", port.into())]].concat()
        }
        None => Vec::new(),
    }
}

#[cfg(feature = "opentelemetry")]
pub(crate) mod otel {
    use std::collections::HashMap;
    use std::sync::LazyLock;

    use opentelemetry::metrics::Histogram;
    use opentelemetry::{Context, KeyValue, global};
    use serde_json::Value;
    use tracing::Span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    use super::{Attributes, Side};
    use crate::protocol::ProtocolVersion;
    use crate::runtime::Instant;

    /// In seconds, as the conventions advise.
    const BUCKETS: [f64; 14] =
        [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

    /// Records the time until it is dropped.
    pub(crate) struct Stopwatch {
        histogram: &'static Histogram<f64>,
        start: Instant,
        attributes: Vec<KeyValue>,
    }

    impl Stopwatch {
        pub fn operation(side: Side) -> Self {
            static METRICS: LazyLock<[Histogram<f64>; 2]> =
                LazyLock::new(|| histograms("operation"));
            Self::start(&METRICS, side)
        }

        pub fn session(side: Side, version: &ProtocolVersion, network: Attributes) -> Self {
            static METRICS: LazyLock<[Histogram<f64>; 2]> = LazyLock::new(|| histograms("session"));
            let mut stopwatch = Self::start(&METRICS, side);
            stopwatch.add("mcp.protocol.version", version.as_str().into());
            network.into_iter().for_each(|(key, value)| stopwatch.add(key, value));
            stopwatch
        }

        pub fn add(&mut self, key: &'static str, value: Value) {
            self.attributes.push(match value {
                Value::String(text) => KeyValue::new(key, text),
                number => KeyValue::new(key, number.as_i64().unwrap_or_default()),
            });
        }

        fn start([client, server]: &'static [Histogram<f64>; 2], side: Side) -> Self {
            let histogram = if matches!(side, Side::Client) { client } else { server };
            Self { histogram, start: Instant::now(), attributes: Vec::new() }
        }
    }

    impl Drop for Stopwatch {
        fn drop(&mut self) {
            self.histogram.record(self.start.elapsed().as_secs_f64(), &self.attributes);
        }
    }

    fn histograms(what: &str) -> [Histogram<f64>; 2] {
        let meter = global::meter("mcp-dial");
        ["client", "server"].map(|side| {
            let histogram = meter.f64_histogram(format!("mcp.{side}.{what}.duration"));
            histogram.with_unit("s").with_boundaries(BUCKETS.into()).build()
        })
    }

    /// The members of `_meta` that carry a span's trace context.
    pub(crate) fn context_members(span: &Span) -> HashMap<String, String> {
        // The request's span may be filtered out while its parent is not.
        let context = if span.is_disabled() { Context::current() } else { span.context() };
        let mut members = HashMap::<String, String>::new();
        global::get_text_map_propagator(|to| to.inject_context(&context, &mut members));
        members.retain(|_, value| !value.is_empty());
        members
    }

    /// Makes the trace context in `meta` the parent of a server's span. The span of the transport,
    /// if there is one, becomes a link.
    #[cfg(feature = "server")]
    pub(crate) fn continue_trace(span: &Span, meta: &crate::protocol::JsonObject) {
        use opentelemetry::trace::TraceContextExt;

        let text =
            |(key, value): (&String, &Value)| Some((key.clone(), value.as_str()?.to_owned()));
        let members: HashMap<String, String> = meta.iter().filter_map(text).collect();
        let ambient = Span::current().context();
        let parent =
            global::get_text_map_propagator(|from| from.extract_with_context(&ambient, &members));
        if parent.span().span_context() != ambient.span().span_context() {
            span.add_link(ambient.span().span_context().clone());
        }
        // This fails only where no layer sends spans to OpenTelemetry.
        let _ = span.set_parent(parent);
    }
}
