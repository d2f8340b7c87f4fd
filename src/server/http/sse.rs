//! The HTTP+SSE transport of 2024-11-05: one stream down, and a POST for each message up.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::ALLOW;
use http::request::Parts;
use http::{Method, StatusCode};
use scopeguard::guard;

use super::reply::{Refusal, event_stream, events};
use super::{Endpoint, feed, unknown_session};
use crate::server::auth::Identity;
use crate::server::message::output;
use crate::server::request::caller::Peer;
use crate::server::session::OwnedSession;

pub const STREAM_PATH: &str = "/sse";
pub const MESSAGE_PATH: &str = "/message";
const SESSION_PARAMETER: &str = "sessionId";

pub async fn serve(
    endpoint: &Endpoint,
    head: Parts,
    identity: Option<Identity>,
    body: Body,
) -> Result<Response, Refusal> {
    let not_allowed =
        |allow| Ok((StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, allow)]).into_response());
    match (head.uri.path(), &head.method) {
        (STREAM_PATH, &Method::GET | &Method::HEAD) => open(endpoint, identity),
        (STREAM_PATH, _) => not_allowed("GET, HEAD"),
        (_, &Method::POST) => receive(endpoint, head, identity, body).await,
        _ => not_allowed("POST"),
    }
}

fn open(endpoint: &Endpoint, identity: Option<Identity>) -> Result<Response, Refusal> {
    let (owned, (outlet, frames)) =
        (OwnedSession::new(&endpoint.lifetime.stopped), output::channel());
    let session = owned.clone();
    session.set_outlet(outlet);
    let id = endpoint.sessions.open(owned, identity, &endpoint.core.options)?;
    let first = format!("event: endpoint\ndata: {MESSAGE_PATH}?{SESSION_PARAMETER}={id}\n\n");

    // Without the session's own outlet, the stream ends with the last request that is running.
    let draining = endpoint.lifetime.draining.clone();
    let drain = endpoint.lifetime.spawn_background(async move {
        draining.cancelled().await;
        session.hang_up();
    });
    let close = guard(endpoint.sessions.clone(), move |sessions| sessions.close(&id));
    Ok(event_stream(first.into(), events(frames), (drain, close)))
}

async fn receive(
    endpoint: &Endpoint,
    head: Parts,
    identity: Option<Identity>,
    body: Body,
) -> Result<Response, Refusal> {
    let mut query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let (_, id) = query.find(|(name, _)| name == SESSION_PARAMETER).ok_or_else(unknown_session)?;
    let session = endpoint.sessions.find(&id, identity.as_ref())?;
    let messages = endpoint.read(&head.headers, body).await?;
    let outlet = session.outlet().ok_or_else(unknown_session)?;
    let peer = Peer { headers: None, identity, session: Some(session.clone()) };
    feed(endpoint.link(session, peer, outlet), messages).await;
    Ok(StatusCode::ACCEPTED.into_response())
}
