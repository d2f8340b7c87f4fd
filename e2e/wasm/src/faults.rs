//! Calls with credentials and limits, whose outcome the test judges.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use mcp_dial::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use mcp_dial::http::{HeaderMap, HeaderName};
use mcp_dial::protocol::ProtocolVersion;
use mcp_dial::serde_json::Value;
use mcp_dial::transport::{Attempt, Authorizer, Verdict};
use mcp_dial::url::Url;
use mcp_dial::{Client, Http, Result, StreamableHttp, async_trait, json};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;

use crate::{interlude, later};

async fn header(name: HeaderName, value: &str) -> HeaderMap {
    let value = SendWrapper::new(async { later(value).await.as_string().unwrap() }).await;
    HeaderMap::from_iter([(name, value.parse().unwrap())])
}

/// Its first token is stale.
#[derive(Default)]
struct Renewing(AtomicU64);

#[async_trait]
impl Authorizer for Renewing {
    async fn authorize(&self, _: &Attempt<'_>) -> Result<HeaderMap> {
        let token = if self.0.load(Relaxed) == 0 { "Bearer stale" } else { "Bearer renewed" };
        Ok(header(AUTHORIZATION, token).await)
    }

    async fn challenged(&self, _: &Attempt<'_>, verdict: &Verdict<'_>) -> Result<bool> {
        Ok(verdict.headers.contains_key(WWW_AUTHENTICATE) && self.0.fetch_add(1, Relaxed) == 0)
    }

    fn generation(&self, _: &Url) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Connects, calls a tool and closes. Gives the result or the error as JSON.
#[wasm_bindgen]
pub async fn attempt(url: &str, tool: &str, options: &str) -> String {
    let outcome = match call(url, tool, options.parse().unwrap()).await {
        Ok(text) => json!({"text": text}),
        Err(error) => json!({
            "kind": format!("{:?}", error.kind()),
            "mayHaveRun": error.may_have_run(),
            "retryAfter": error.retry_after().map(|wait| wait.as_secs()),
            "message": error.to_string(),
            "debug": format!("{error:?}"),
        }),
    };
    outcome.to_string()
}

async fn call(url: &str, tool: &str, options: Value) -> Result<String> {
    let mut http = Http::new(url)?;
    if let Some(token) = options["token"].as_str() {
        http = http.bearer_token(token);
    }
    if let Some(key) = options["key"].as_str() {
        http = http.header("x-api-key", key);
    }
    if options["headerFn"] == true {
        http = http.header_fn(async || Ok(header(AUTHORIZATION, "Bearer computed").await));
    }
    if options["authorizer"] == true {
        http = http.authorizer(Renewing::default());
    }
    let builder = Client::builder().validate_output(options["validate"] == true);
    let client = if let Some(session) = options["session"].as_str() {
        let client = builder.build(StreamableHttp::new(url)?.session(session));
        client.resume(ProtocolVersion::V2025_11_25).await?;
        client
    } else {
        builder.connect(http).await?
    };
    if options["interlude"] == true {
        interlude().await;
    }
    let mut call = client.call_tool(tool, ());
    if let Some(milliseconds) = options["timeout"].as_u64() {
        call = call.timeout(Duration::from_millis(milliseconds));
    }
    if let Some(milliseconds) = options["requestTimeout"].as_u64() {
        call = call.request_timeout(Duration::from_millis(milliseconds));
    }
    let result = call.await;
    if options["pause"] == true {
        interlude().await;
    }
    let closed = client.close().await;
    let text = result?.text().into_owned();
    closed.map(|()| text)
}
