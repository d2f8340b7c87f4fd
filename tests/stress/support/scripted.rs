//! Servers that answer each request with whatever bytes a script gives. They run on a thread of
//! their own, so that the time of the test's thread is the client's alone.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::HeaderMap;
use mcp_dial::protocol::ProtocolVersion;
use mcp_dial::transport::Transport;
use mcp_dial::{Client, ClientBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::runtime::{Builder, Runtime};

use super::{Wire, accept, listen, serve};

pub type Headers = &'static [(&'static str, &'static str)];

pub const JSON: Headers = &[("content-type", "application/json")];
pub const EVENTS: Headers = &[("content-type", "text/event-stream")];

static BACKSTAGE: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

/// A transport to a server that runs `script` for each message. Over HTTP, the script also gets
/// the request's headers, and its answer is sent with `headers`.
pub async fn scripted(
    wire: Wire,
    headers: Headers,
    script: impl Fn(&Value, &HeaderMap) -> Vec<Bytes> + Send + Sync + 'static,
) -> Box<dyn Transport> {
    let (listener, address) = BACKSTAGE.spawn(listen()).await.unwrap();
    if wire == Wire::Lines {
        BACKSTAGE.spawn(async move {
            let (reader, mut writer) = accept(&listener).await.into_split();
            let mut lines = BufReader::new(reader).lines();
            while let Some(line) = lines.next_line().await? {
                for chunk in script(&serde_json::from_str(&line)?, &HeaderMap::new()) {
                    writer.write_all(&chunk).await?;
                }
            }
            std::io::Result::Ok(())
        });
    } else {
        let script = Arc::new(script);
        let answer = async move |sent: HeaderMap, body: Bytes| {
            let chunks = script(&serde_json::from_slice(&body).unwrap_or_default(), &sent);
            let headers = axum::response::AppendHeaders(headers.iter().copied());
            (headers, Body::from_stream(stream::iter(chunks).map(Ok::<_, Infallible>)))
        };
        BACKSTAGE.spawn(serve(listener, Router::new().fallback(answer)));
    }
    wire.transport(address)
}

/// A client that goes straight to its calls, so that a script has nothing else to answer.
pub async fn resumed(builder: ClientBuilder, transport: impl Transport) -> Client {
    let client = builder.build(transport);
    client.resume(ProtocolVersion::V2026_07_28).await.unwrap();
    client
}

/// The response to `request`, on a line of its own.
pub fn reply(request: &Value, result: Value) -> Bytes {
    line(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
}

pub fn line(message: Value) -> Bytes {
    (message.to_string() + "\n").into()
}

/// A response to `request`, up to where the text of its result begins. [`TEXT_END`] finishes it.
pub fn text_start(request: &Value) -> Bytes {
    let id = &request["id"];
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":""#).into()
}

pub const TEXT_END: Bytes = Bytes::from_static(b"\"}]}}\n");
