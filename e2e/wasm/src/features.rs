//! The optional features that work on WebAssembly.

use mcp_dial::model::{Provider, Toolbox};
use mcp_dial::skills::Skills;
use mcp_dial::{Client, json};
use opentelemetry::Context;
use opentelemetry::propagation::text_map_propagator::FieldIter;
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use tracing::Instrument;
use tracing::instrument::WithSubscriber;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;
use wasm_bindgen::prelude::*;

use crate::text;

/// Gives the definitions, and the answers to a model that searches and then calls.
#[wasm_bindgen]
pub async fn model(url: &str) -> Result<String, JsError> {
    let client = Client::connect(url).await?;
    let toolbox = Toolbox::new(client.clone(), Provider::Anthropic).search_above(2);
    let definitions = toolbox.definitions().await?;
    let sum = json!({"name": "get-sum", "arguments": {"a": 2, "b": 3}});
    let response = json!({"role": "assistant", "stop_reason": "tool_use", "content": [
        {"type": "tool_use", "id": "1", "name": "search_tools", "input": {"query": "sum of numbers"}},
        {"type": "tool_use", "id": "2", "name": "call_tool", "input": sum},
    ]});
    let turn = toolbox.run(&response).await?;
    client.close().await?;
    Ok(json!({"definitions": definitions, "answers": turn.messages[0]["content"]}).to_string())
}

/// Gives a skill's instructions, and the error for a file that differs from its digest.
#[wasm_bindgen]
pub async fn skills(url: &str) -> Result<Vec<String>, JsError> {
    let listing = Skills::new(Client::connect(url).await?).list().await?;
    let skill = &listing.skills[0];
    Ok(vec![skill.load().await?, skill.read("changed.md").await.unwrap_err().to_string()])
}

struct Tenant(&'static str);

#[derive(Debug)]
struct TenantPropagator;

impl TextMapPropagator for TenantPropagator {
    fn inject_context(&self, context: &Context, to: &mut dyn Injector) {
        if let Some(Tenant(name)) = context.get() {
            to.set("baggage", format!("tenant={name}"));
        }
    }

    fn extract_with_context(&self, context: &Context, _: &dyn Extractor) -> Context {
        context.clone()
    }

    fn fields(&self) -> FieldIter<'_> {
        FieldIter::new(&[])
    }
}

/// Makes a call within a span whose context names a tenant.
#[wasm_bindgen]
pub async fn traced(url: &str) {
    opentelemetry::global::set_text_map_propagator(TenantPropagator);
    let client = Client::connect(url).await.unwrap();
    let call = async {
        let span = tracing::info_span!("turn");
        span.set_parent(Context::new().with_value(Tenant("acme"))).unwrap();
        text(client.call_tool("hello", ())).instrument(span).await
    };
    call.with_subscriber(tracing_subscriber::registry().with(tracing_opentelemetry::layer())).await;
}
