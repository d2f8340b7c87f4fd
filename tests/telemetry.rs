//! Traces. They need the global subscriber, and so a process of their own.
#![cfg(all(feature = "opentelemetry", feature = "server"))]

mod common;

use mcp_dial::{Client, InProcess, json};
use opentelemetry::baggage::BaggageExt;
use opentelemetry::propagation::TextMapCompositePropagator;
use opentelemetry::trace::{SpanContext, SpanKind, TraceContextExt, TraceFlags, TracerProvider};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use serde_json::Value;
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::common::reflecting;

#[tokio::test]
async fn the_callers_trace_arrives_at_the_server() {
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
        let span = spans.iter().find(|span| span.name == "tools/call echo").unwrap();
        assert_eq!((span.parent_span_id, &span.span_kind), (caller_id, &SpanKind::Client));
        assert!(span.attributes.contains(&KeyValue::new("mcp.method.name", "tools/call")));
        assert!(span.attributes.contains(&KeyValue::new("gen_ai.tool.name", "echo")));
        assert!(!format!("{spans:?}").contains("s3cret"));

        let traceparent = format!("00-{}-{}-01", parent.trace_id(), span.span_context.span_id());
        assert_eq!(seen["meta"]["traceparent"], traceparent);
        assert_eq!(seen["meta"]["tracestate"], "vendor=1");
        assert_eq!(seen["meta"]["baggage"], "tenant=acme");
    }
}
