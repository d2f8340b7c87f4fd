//! Traces and metrics. They need the global subscriber, and so a process of their own.
#![cfg(all(feature = "opentelemetry", feature = "server", feature = "hub"))]

mod common;

use std::sync::LazyLock;
use std::time::Duration;

use mcp_dial::config::Loader;
use mcp_dial::hub::GatewayOptions;
use mcp_dial::server::{JsonSchema, Server};
use mcp_dial::transport::{Inbox, Outgoing, Response, Transport};
use mcp_dial::{Client, Hub, InProcess, Result, async_trait, json};
use opentelemetry::baggage::BaggageExt;
use opentelemetry::propagation::TextMapCompositePropagator;
use opentelemetry::trace::{
    SpanContext, SpanKind, Status, TraceContextExt, TraceFlags, TracerProvider,
};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::Value;
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::common::reflecting;

static SPANS: LazyLock<InMemorySpanExporter> = LazyLock::new(|| {
    LazyLock::force(&METRICS);
    global::set_text_map_propagator(TextMapCompositePropagator::new(vec![
        Box::new(TraceContextPropagator::new()),
        Box::new(BaggagePropagator::new()),
    ]));
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    // With a thread's own subscriber, a test beside this one could cache the span as disabled.
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    tracing::callsite::rebuild_interest_cache();
    exporter
});

static METRICS: LazyLock<(SdkMeterProvider, InMemoryMetricExporter)> = LazyLock::new(|| {
    let exporter = InMemoryMetricExporter::default();
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    global::set_meter_provider(provider.clone());
    (provider, exporter)
});

/// Runs `work` in a new trace, and waits for `count` spans of that with this name.
async fn spans_of(name: &str, count: usize, work: impl Future) -> Vec<SpanData> {
    let (exporter, root) = (&*SPANS, tracing::info_span!("root"));
    let trace = root.context().span().span_context().trace_id();
    work.instrument(root).await;
    for _ in 0..3000 {
        let mut spans = exporter.get_finished_spans().unwrap();
        spans.retain(|span| span.span_context.trace_id() == trace && span.name.starts_with(name));
        if spans.len() >= count {
            spans.sort_by_key(|span| span.start_time);
            return spans;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the trace has fewer than {count} spans named {name}");
}

fn attribute(span: &SpanData, key: &str) -> Option<String> {
    span.attributes.iter().find(|pair| pair.key.as_str() == key).map(|pair| pair.value.to_string())
}

#[tokio::test]
async fn one_trace_links_a_client_the_gateway_and_a_server() {
    LazyLock::force(&SPANS);
    let server = Server::new("printer", "1.0");
    let print = async |_| Err("out of paper".into());
    server.add_tool_fn("print", "Prints.", JsonSchema::new(), print).unwrap();
    let upstream = server.start_http("127.0.0.1:0").await.unwrap();
    let builders = || [Client::builder(), Client::builder().legacy_protocol_only()];
    for is_legacy in [false, true] {
        let config = json!({"mcpServers": {"office": {"url": upstream.as_str()}}}).to_string();
        let gateway = Hub::builder()
            .configure_client(
                move |_, client| if is_legacy { client.legacy_protocol_only() } else { client },
            )
            .gateway(Loader::new().parse(&config).unwrap(), GatewayOptions::new());
        let front = Server::from_backend("gateway", "1.0", gateway.clone());
        let url = front.start_http("127.0.0.1:0").await.unwrap();
        for builder in builders() {
            let client = builder.connect(url.as_str()).await.unwrap();
            let spans =
                spans_of("tools/call", 4, client.call_tool("office__print", json!({}))).await;
            let kinds = [SpanKind::Client, SpanKind::Server, SpanKind::Client, SpanKind::Server];
            assert_eq!(Vec::from_iter(spans.iter().map(|span| span.span_kind.clone())), kinds);
            for pair in spans.windows(2) {
                assert_eq!(pair[1].parent_span_id, pair[0].span_context.span_id());
            }
            for span in &spans {
                assert!(matches!(span.status, Status::Error { .. }), "{span:?}");
                assert_eq!(attribute(span, "error.type").unwrap(), "tool_error");
                assert_eq!(attribute(span, "network.transport").unwrap(), "tcp");
            }
            assert_eq!(spans[2].name, "tools/call print");
            assert_eq!(attribute(&spans[2], "service.peer.name").unwrap(), "printer");
            assert_eq!(attribute(&spans[2], "server.address").unwrap(), "127.0.0.1");
            assert_eq!(
                attribute(&spans[2], "server.port"),
                upstream.port().map(|port| port.to_string())
            );
            client.close().await.unwrap();
        }
        front.shutdown().await;
        gateway.close().await;
    }

    METRICS.0.force_flush().unwrap();
    let exported = METRICS.1.get_finished_metrics().unwrap();
    let count = |name: &str, with: KeyValue| {
        let mut metrics =
            exported.last().unwrap().scope_metrics().flat_map(|scope| scope.metrics());
        let metric = metrics.find(|metric| metric.name() == name && metric.unit() == "s").unwrap();
        let AggregatedMetrics::F64(MetricData::Histogram(histogram)) = metric.data() else {
            panic!()
        };
        let points =
            histogram.data_points().filter(|point| point.attributes().any(|pair| *pair == with));
        points.map(|point| point.count()).sum::<u64>()
    };
    for side in ["client", "server"] {
        let failed = KeyValue::new("error.type", "tool_error");
        assert_eq!(count(&format!("mcp.{side}.operation.duration"), failed), 8);
        assert!(
            count(
                &format!("mcp.{side}.session.duration"),
                KeyValue::new("network.transport", "tcp")
            ) >= 2
        );
    }
}

/// Refuses every request but the handshake.
struct Legacy;

#[async_trait]
impl Transport for Legacy {
    async fn start(&self, _: Inbox) -> Result<()> {
        Ok(())
    }

    async fn request(&self, request: Outgoing) -> Result<Response> {
        let about = json!({"name": "old", "version": "1"});
        let answer = match request.method() {
            Some("initialize") => {
                json!({"result": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": about}})
            }
            _ => json!({"error": {"code": -32601, "message": "no such method"}}),
        };
        Ok(Response::new(answer.to_string()))
    }

    async fn send(&self, _: Outgoing) -> Result<()> {
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_fallback_from_discovery_is_no_failure() {
    let work = async {
        Client::connect(Legacy).await.unwrap().read_resource("notes://a?key=s3cret").await
    };
    let spans = spans_of("", 4, work).await;
    let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    assert_eq!(named("server/discover").status, Status::Unset);
    assert_eq!(attribute(named("resources/read"), "error.type").unwrap(), "-32601");
    assert_eq!(attribute(named("resources/read"), "mcp.resource.uri").unwrap(), "notes://a");
}

#[tokio::test]
async fn the_callers_trace_arrives_at_the_server() {
    let exporter = &*SPANS;
    for (trace, builder) in [(7, Client::builder()), (8, Client::builder().legacy_protocol_only())]
    {
        let client = builder.connect(InProcess::new(reflecting("a", &["echo"]))).await.unwrap();
        let state = "vendor=1".parse().unwrap();
        let parent = SpanContext::new(trace.into(), 1.into(), TraceFlags::SAMPLED, true, state);
        let context = Context::new().with_remote_span_context(parent.clone());
        let caller = tracing::info_span!("caller");
        caller.set_parent(context.with_baggage([KeyValue::new("tenant", "acme")])).unwrap();
        let caller_id = caller.context().span().span_context().span_id();
        let call = client.call_tool("echo", json!({"key": "s3cret"})).instrument(caller);
        let seen: Value = call.await.unwrap().parse().unwrap();

        let mut spans = exporter.get_finished_spans().unwrap();
        spans.retain(|span| span.span_context.trace_id() == parent.trace_id());
        let span = spans
            .iter()
            .find(|span| span.name == "tools/call echo" && span.span_kind == SpanKind::Client)
            .unwrap();
        assert_eq!(span.parent_span_id, caller_id);
        assert!(span.attributes.contains(&KeyValue::new("mcp.method.name", "tools/call")));
        assert!(span.attributes.contains(&KeyValue::new("gen_ai.tool.name", "echo")));
        assert!(!format!("{spans:?}").contains("s3cret"));

        let traceparent = format!("00-{}-{}-01", parent.trace_id(), span.span_context.span_id());
        assert_eq!(seen["meta"]["traceparent"], traceparent);
        assert_eq!(seen["meta"]["tracestate"], "vendor=1");
        assert_eq!(seen["meta"]["baggage"], "tenant=acme");
    }
}
