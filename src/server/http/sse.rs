//! The HTTP+SSE transport of 2024-11-05: one stream down, and a POST for each message up.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{get, post};
use http::StatusCode;
use tokio::sync::mpsc;

use super::admit::{check_host_and_origin, read_messages};
use super::reply::{Refusal, event_stream, events};
use super::sessions::{Sessions, unknown};
use crate::server::Server;
use crate::server::frame::QUEUED_FRAMES;
use crate::server::link::Link;
use crate::server::session::Session;
use crate::server::shutdown::Signal;
use crate::util::{Background, OnDrop};

pub const STREAM_PATH: &str = "/sse";
const MESSAGE_PATH: &str = "/message";
const SESSION_PARAMETER: &str = "sessionId";

struct Endpoint {
    server: Server,
    sessions: Sessions,
    signal: Signal,
}

pub fn router(server: Server, signal: Signal) -> Router {
    let endpoint = Arc::new(Endpoint { server, sessions: Sessions::default(), signal });
    Router::new()
        .route(STREAM_PATH, get(open))
        .route(MESSAGE_PATH, post(receive))
        .with_state(endpoint)
}

async fn open(
    State(endpoint): State<Arc<Endpoint>>,
    request: Request,
) -> Result<Response, Refusal> {
    let options = &endpoint.server.options;
    check_host_and_origin(&request.into_parts().0, options)?;
    let (outlet, frames) = mpsc::channel(QUEUED_FRAMES);
    let session = Arc::new(Session::default());
    session.set_outlet(outlet);
    let id = endpoint.sessions.open(session.clone(), options)?;
    let first = format!("event: endpoint\ndata: {MESSAGE_PATH}?{SESSION_PARAMETER}={id}\n\n");

    // Without the session's own outlet, the stream ends with the last request that is running.
    let draining = endpoint.signal.clone().draining();
    let drain = Background::spawn(async move {
        draining.await;
        session.hang_up();
    });
    let close = OnDrop::new(move || drop(endpoint.sessions.close(&id)));
    Ok(event_stream(first.into(), events(frames), (drain, close)))
}

async fn receive(
    State(endpoint): State<Arc<Endpoint>>,
    request: Request,
) -> Result<StatusCode, Refusal> {
    let Endpoint { server, sessions, signal } = &*endpoint;
    let (head, body) = request.into_parts();
    check_host_and_origin(&head, &server.options)?;
    let mut query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let (_, id) = query.find(|(name, _)| name == SESSION_PARAMETER).ok_or_else(unknown)?;
    let session = sessions.find(&id)?;
    let messages = read_messages(&head.headers, body, &server.options).await?;
    let outlet = session.outlet().ok_or_else(unknown)?;
    let link =
        Link { server: server.clone(), session, outlet, headers: None, signal: signal.clone() };
    for message in messages {
        link.receive(message).await;
    }
    Ok(StatusCode::ACCEPTED)
}
