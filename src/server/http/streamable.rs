//! Streamable HTTP: requests that stand alone, and the sessions of the older revisions.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::header::ALLOW;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use scopeguard::guard;
use tokio::time::timeout;

use super::reply::{
    KEEP_ALIVE, Refusal, comment, event_chunk, event_stream, events, json, with_leases,
};
use super::{Endpoint, feed};
use crate::protocol::method;
use crate::server::auth::Identity;
use crate::server::dispatch;
use crate::server::dispatch::link::Link;
use crate::server::message::Messages;
use crate::server::message::output::{self, Frame, Frames};
use crate::server::request::caller::{Peer, is_modern};
use crate::server::session::{OwnedSession, Session};
use crate::wire::headers::SESSION_ID;

pub async fn serve(
    endpoint: &Endpoint,
    head: Parts,
    identity: Option<Identity>,
    body: Body,
) -> Result<Response, Refusal> {
    match (&head.method, session_id(endpoint, &head.headers)) {
        (&Method::POST, _) => post(endpoint, head.headers, identity, body).await,
        (&Method::GET, Some(id)) => {
            Ok(announcements(endpoint, endpoint.sessions.find(id, identity.as_ref())?))
        }
        (&Method::DELETE, Some(id)) => {
            endpoint.sessions.find(id, identity.as_ref())?;
            endpoint.sessions.close(id);
            Ok(().into_response())
        }
        _ => {
            let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "POST an MCP message here");
            Ok(([(ALLOW, "POST")], refusal).into_response())
        }
    }
}

fn session_id<'a>(endpoint: &Endpoint, headers: &'a HeaderMap) -> Option<&'a str> {
    let id = headers.get(SESSION_ID).filter(|_| endpoint.core.chosen_registry().is_none())?;
    Some(id.to_str().unwrap_or_default())
}

async fn post(
    endpoint: &Endpoint,
    headers: HeaderMap,
    identity: Option<Identity>,
    body: Body,
) -> Result<Response, Refusal> {
    let messages = endpoint.read(&headers, body).await?;
    let lone = messages.lone_request();
    let stateful = endpoint.core.chosen_registry().is_none()
        && !lone.is_some_and(|request| is_modern(request, Some(&headers)));
    let handshake = stateful && lone.is_some_and(|request| request.method == method::INITIALIZE);
    let joined = match session_id(endpoint, &headers).filter(|_| stateful && !handshake) {
        Some(id) => Some(endpoint.sessions.find(id, identity.as_ref())?),
        None if stateful && !handshake && messages.has_requests() => {
            let message = "the request has no session: send `initialize` first";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
        }
        None => None,
    };

    let (outlet, frames) = output::channel();
    let peer = Peer { headers: Some(Arc::new(headers)), identity, session: None };
    // In a session, only a notification cancels a request.
    if let Some(session) = joined {
        let peer = Peer { session: Some(session.clone()), ..peer };
        return Ok(exchange(endpoint.link(session, peer, outlet), messages, frames, ()).await);
    }
    // Without one, hanging up does: the reply owns the session.
    let owned = OwnedSession::new(&endpoint.lifetime.stopped);
    let session = owned.clone();
    if !handshake {
        return Ok(exchange(endpoint.link(session, peer, outlet), messages, frames, owned).await);
    }
    let owner = peer.identity.clone();
    let peer = Peer { session: Some(session.clone()), ..peer };
    let mut response = exchange(endpoint.link(session, peer, outlet), messages, frames, ()).await;
    if owned.handshake().is_some() {
        let id = endpoint.sessions.open(owned, owner, &endpoint.core.options)?;
        response.headers_mut().extend(HeaderValue::try_from(id).map(|id| (SESSION_ID, id)));
    }
    Ok(response)
}

/// The GET stream. A session has one, so this ends any earlier one.
fn announcements(endpoint: &Endpoint, session: Arc<Session>) -> Response {
    let (outlet, frames) = output::channel();
    session.set_outlet(outlet);
    session.set_initialized();
    let draining = endpoint.lifetime.draining.clone().cancelled_owned();
    event_stream(
        comment(),
        events(frames).take_until(draining),
        guard((), move |()| session.touch()),
    )
}

/// Hands the messages in. The reply is plain JSON if a response is all that there is to say.
async fn exchange(
    link: Arc<Link>,
    messages: Messages,
    mut frames: Frames,
    held: impl Send + 'static,
) -> Response {
    let (is_batch, has_requests) = (messages.is_batch(), messages.has_requests());
    let feeding = if is_batch {
        Some(link.lifetime.clone().spawn_background(feed(link, messages)))
    } else {
        messages.for_each(|message| dispatch::receive(&link, message, ()));
        drop(link);
        None
    };
    let first = match timeout(KEEP_ALIVE, frames.next()).await {
        Ok(Some(Frame { bytes, status: Some(status), leases })) if !is_batch => {
            return json(status, with_leases(bytes, leases));
        }
        Ok(Some(frame)) => event_chunk(frame, &mut frames),
        Ok(None) if !has_requests => return StatusCode::ACCEPTED.into_response(),
        Ok(None) | Err(_) => comment(),
    };
    event_stream(first, events(frames), (feeding, held))
}
