//! The server's two HTTP transports: Streamable HTTP at `/`, and HTTP+SSE at `/sse`.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{Stream, StreamExt, stream};
use http::{HeaderMap, StatusCode};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::server::{Era, Server};

const SESSION: &str = "mcp-session-id";

struct Site {
    server: Server,
    /// The sessions, each with the stream on which HTTP+SSE answers.
    sessions: Mutex<HashMap<String, Option<UnboundedSender<Value>>>>,
}

type Shared = State<Arc<Site>>;

impl Site {
    fn open(&self, stream: Option<UnboundedSender<Value>>) -> String {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let id = OPENED.fetch_add(1, Relaxed).to_string();
        self.sessions.lock().unwrap().insert(id.clone(), stream);
        id
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), StatusCode> {
        let id = headers.get(SESSION).ok_or(StatusCode::BAD_REQUEST)?.to_str().unwrap();
        self.sessions.lock().unwrap().get(id).map(drop).ok_or(StatusCode::NOT_FOUND)
    }
}

pub fn router(server: Server) -> Router {
    Router::new()
        .route("/", post(streamable_post).get(streamable_get).delete(async || ()))
        .route("/sse", get(sse_get))
        .route("/sse/{session}", post(sse_post))
        .with_state(Arc::new(Site { server, sessions: Mutex::default() }))
}

/// Answers with a stream if there is progress to report, and otherwise with JSON.
async fn streamable_post(
    State(site): Shared,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Result<Response, StatusCode> {
    let legacy = site.server.era == Era::Legacy;
    let opens = legacy && request["method"] == "initialize";
    if legacy && !opens {
        site.check(&headers)?;
    }
    let answer = site.server.answer(&request).ok_or(StatusCode::ACCEPTED)?;
    if opens {
        return Ok(([(SESSION, site.open(None))], Json(answer.response)).into_response());
    }
    // The event id is the response itself, so a stream can be resumed with nothing stored.
    let bookmark = (answer.progress.is_some() && legacy).then(|| answer.response.to_string());
    let streams = answer.progress.is_some();
    let (sender, mut messages) = unbounded_channel();
    answer.send(sender);
    if !streams {
        let status = request["params"]["arguments"]["status"].as_u64().unwrap_or(200);
        let status = StatusCode::from_u16(status as u16).unwrap();
        return Ok((status, Json(messages.recv().await)).into_response());
    }
    let primer = bookmark.map(|id| Event::default().id(id));
    Ok(respond(stream::iter(primer).chain(events(messages))))
}

async fn streamable_get(State(site): Shared, headers: HeaderMap) -> Result<Response, StatusCode> {
    site.check(&headers)?;
    Ok(match headers.get("last-event-id") {
        Some(id) => {
            respond(stream::iter([Event::default().data(str::from_utf8(id.as_bytes()).unwrap())]))
        }
        None => respond(stream::pending()),
    })
}

async fn sse_get(State(site): Shared) -> Response {
    let (sender, messages) = unbounded_channel();
    let path = format!("/sse/{}", site.open(Some(sender)));
    respond(stream::iter([Event::default().event("endpoint").data(path)]).chain(events(messages)))
}

async fn sse_post(
    State(site): Shared,
    Path(session): Path<String>,
    Json(request): Json<Value>,
) -> StatusCode {
    let stream = site.sessions.lock().unwrap().get(&session).cloned().flatten();
    let Some(stream) = stream else { return StatusCode::NOT_FOUND };
    if let Some(answer) = site.server.answer(&request) {
        answer.send(stream);
    }
    StatusCode::ACCEPTED
}

fn events(mut messages: UnboundedReceiver<Value>) -> impl Stream<Item = Event> {
    stream::poll_fn(move |cx| messages.poll_recv(cx)).map(|m| Event::default().data(m.to_string()))
}

fn respond(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    Sse::new(events.map(Ok::<_, Infallible>)).into_response()
}
