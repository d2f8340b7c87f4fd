//! Streamable HTTP: requests that stand alone, and the sessions of the older revisions.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http::header::ALLOW;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::ResponseBody;
use super::admit::{check_host_and_origin, read_messages};
use super::reply::{KEEP_ALIVE, Refusal, comment, event, event_stream, events, json};
use super::sessions::Sessions;
use crate::error::BoxError;
use crate::protocol::method;
use crate::server::caller::is_modern;
use crate::server::frame::{Frame, QUEUED_FRAMES};
use crate::server::incoming::Incoming;
use crate::server::link::Link;
use crate::server::session::Session;
use crate::server::shutdown::Term;
use crate::server::{Registry, Server, ServerOptions};
use crate::util::{Background, OnDrop};
use crate::wire::headers::SESSION_ID;

type Choose = dyn Fn(Parts) -> BoxFuture<'static, Option<Registry>> + Send + Sync;

/// A stateless Streamable HTTP endpoint that serves each caller the registry chosen for it.
///
/// `choose` sees the head of every request, and `None` refuses it with status 400. The endpoint
/// adds no authentication of its own. A caller can neither list nor call a tool outside its
/// registry, and listings are marked private for caches. A task belongs to the registry that it
/// was started from, so give a caller clones of one registry and not a new one each time.
///
/// Behind a domain name, [allow that host](ServerOptions::allow_host).
///
/// ```
/// use mcp_dial::server::{Registry, streamable_http_handler};
///
/// struct Admin; // Your authentication layer puts this on the request.
/// let admin_tools = Registry::new();
/// let handler = streamable_http_handler("tools", "1.0", move |head| {
///     let chosen = head.extensions.get::<Admin>().map(|_| admin_tools.clone());
///     async { chosen }
/// });
/// let router: axum::Router = axum::Router::new().route_service("/mcp", handler);
/// ```
pub fn streamable_http_handler<C, F>(
    name: impl Into<String>,
    version: impl Into<String>,
    choose: C,
) -> StreamableHttpService
where
    C: Fn(Parts) -> F + Send + Sync + 'static,
    F: Future<Output = Option<Registry>> + Send + 'static,
{
    let server = Server { per_caller: true, ..Server::new(name, version) };
    let choose: Arc<Choose> = Arc::new(move |head| choose(head).boxed());
    StreamableHttpService { choose: Some(choose), ..StreamableHttpService::new(server) }
}

/// A Streamable HTTP endpoint as a tower service, which answers on whatever path it is mounted at.
/// It comes from [`streamable_http_handler`] or [`Server::http_service`].
#[derive(Clone)]
pub struct StreamableHttpService {
    server: Server,
    sessions: Arc<Sessions>,
    choose: Option<Arc<Choose>>,
    term: Term,
}

impl StreamableHttpService {
    pub(super) fn new(server: Server) -> Self {
        let term = server.shared.shutdown.term();
        Self { server, sessions: Arc::default(), choose: None, term }
    }

    /// Replaces the settings. Clones that were made earlier keep theirs.
    #[must_use]
    pub fn with_options(self, options: ServerOptions) -> Self {
        Self { server: self.server.with_options(options), ..self }
    }

    /// Ends the requests, streams and tasks of this service and its clones, as
    /// [`Server::shutdown`] does. Later requests get status 503. Without this, a router's graceful
    /// shutdown would wait for the streams. For a service from [`Server::http_service`], it shuts
    /// that whole server down.
    pub async fn shutdown(&self) {
        self.server.shutdown().await;
    }

    async fn handle(mut self, head: Parts, body: Body) -> Result<Response, Refusal> {
        check_host_and_origin(&head, &self.server.options)?;
        if let Some(choose) = &self.choose {
            let refused =
                || Refusal::new(StatusCode::BAD_REQUEST, "no tools are offered to this caller");
            self.server.registry = choose(head.clone()).await.ok_or_else(refused)?;
        }
        match (&head.method, self.session_id(&head.headers)) {
            (&Method::POST, _) => self.post(head.headers, body).await,
            (&Method::GET, Some(id)) => Ok(self.announcements(&*self.sessions.find(id)?)),
            (&Method::DELETE, Some(id)) => self.sessions.close(id).map(|()| ().into_response()),
            _ => {
                let refusal =
                    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "POST an MCP message here");
                Ok(([(ALLOW, "POST")], refusal).into_response())
            }
        }
    }

    async fn post(&self, headers: HeaderMap, body: Body) -> Result<Response, Refusal> {
        let messages = read_messages(&headers, body, &self.server.options).await?;
        let (modern, handshake) = match messages.as_slice() {
            [Incoming::Request(request)] => {
                (is_modern(request, Some(&headers)), request.method == method::INITIALIZE)
            }
            _ => (false, false),
        };
        let has_requests = messages.iter().any(|it| matches!(it, Incoming::Request(_)));
        // A call that is finishing may still need the answer to a question.
        if has_requests && self.term.is_over() {
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shut down"));
        }
        let stateful = !modern && !self.server.per_caller;
        let joined = match self.session_id(&headers).filter(|_| stateful && !handshake) {
            Some(id) => Some(self.sessions.find(id)?),
            None if stateful && has_requests && !handshake => {
                let message = "the request has no session: send `initialize` first";
                return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
            }
            None => None,
        };

        // In a session, only a notification cancels. Without one, hanging up does.
        let alone = joined.is_none() && !(stateful && handshake);
        let session = joined.unwrap_or_default();
        let cancel = alone.then(|| session.clone()).map(|it| OnDrop::new(move || it.close()));
        let (outlet, frames) = mpsc::channel(QUEUED_FRAMES);
        let (server, headers) = (self.server.clone(), Some(Arc::new(headers)));
        let link =
            Link { server, session: session.clone(), outlet, headers, signal: self.term.signal() };
        let mut response = exchange(link, messages, frames, has_requests, cancel).await;

        if stateful && handshake && session.settled().0.is_some() {
            let id = self.sessions.open(session, &self.server.options)?;
            response.headers_mut().extend(HeaderValue::try_from(id).map(|id| (SESSION_ID, id)));
        }
        Ok(response)
    }

    /// The GET stream. A session has one, so this ends any earlier one.
    fn announcements(&self, session: &Session) -> Response {
        let (outlet, frames) = mpsc::channel(QUEUED_FRAMES);
        session.set_outlet(outlet);
        session.announce_changes();
        event_stream(comment(), events(frames).take_until(self.term.signal().draining()), ())
    }

    fn session_id<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let id = headers.get(SESSION_ID).filter(|_| !self.server.per_caller)?;
        Some(id.to_str().unwrap_or_default())
    }
}

/// Hands the messages in. The reply is plain JSON if a response is all that there is to say.
async fn exchange(
    link: Link,
    messages: Vec<Incoming>,
    mut frames: mpsc::Receiver<Frame>,
    has_requests: bool,
    held: impl Send + 'static,
) -> Response {
    let single = messages.len() == 1;
    let feed = async move {
        for message in messages {
            link.receive(message).await;
        }
    };
    // The errors of a batch could fill the queue before anyone reads it.
    let feeding = if single {
        feed.await;
        None
    } else {
        Some(Background::spawn(feed))
    };
    let first = match timeout(KEEP_ALIVE, frames.recv()).await {
        Ok(Some(Frame { bytes, status: Some(status) })) if single => return json(status, bytes),
        Ok(Some(frame)) => event(&frame),
        Ok(None) if !has_requests => return StatusCode::ACCEPTED.into_response(),
        Ok(None) | Err(_) => comment(),
    };
    event_stream(first, events(frames), (feeding, held))
}

impl<B> tower_service::Service<Request<B>> for StreamableHttpService
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    type Response = http::Response<ResponseBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let reply = self.clone().handle(head, Body::new(body));
        reply.map(|reply| Ok(reply.into_response().map(ResponseBody))).boxed()
    }
}

impl fmt::Debug for StreamableHttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamableHttpService")
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}
