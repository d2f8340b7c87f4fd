//! The Streamable HTTP endpoint as a tower service.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::request::Parts;
use http::{Request, StatusCode};
use http_body::{Frame, SizeHint};

use super::reply::Refusal;
use super::{Endpoint, access, streamable};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::protocol::Implementation;
use crate::server::auth::Identity;
use crate::server::dispatch::link::{Audience, ServerCore};
use crate::server::options::ServerOptions;
use crate::server::registry::Registry;

type Choose = dyn Fn(Parts) -> BoxFuture<'static, Option<Registry>> + Send + Sync;

/// A stateless Streamable HTTP endpoint that serves each caller the registry chosen for it.
///
/// `choose` sees the head of every request, and `None` refuses it with status 400. If the
/// options require a bearer token, the caller's [`Identity`] is in the head's extensions. A caller
/// can reach nothing outside its registry, and listings are marked private for caches. A task
/// belongs to the registry that it was started from, so give a caller clones of one registry and
/// not a new one each time.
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
    let core =
        ServerCore::new(Implementation::new(name, version), Registry::new(), Audience::EachCaller);
    let choose: Arc<Choose> = Arc::new(move |head| choose(head).boxed());
    StreamableHttpService { choose: Some(choose), ..StreamableHttpService::new(core) }
}

/// A Streamable HTTP endpoint as a tower service, which answers on whatever path it is mounted at.
/// It comes from [`streamable_http_handler`] or
/// [`Server::http_service`](crate::server::Server::http_service).
#[derive(Clone)]
pub struct StreamableHttpService {
    endpoint: Arc<Endpoint>,
    choose: Option<Arc<Choose>>,
}

impl StreamableHttpService {
    pub(in crate::server) fn new(core: ServerCore) -> Self {
        Self { endpoint: Arc::new(Endpoint::new(core)), choose: None }
    }

    /// Replaces the settings. Clones that were made earlier keep theirs.
    #[must_use]
    pub fn with_options(self, options: ServerOptions) -> Self {
        let core = ServerCore { options: Arc::new(options), ..self.endpoint.core.clone() };
        Self { endpoint: Arc::new(self.endpoint.with_core(core)), ..self }
    }

    /// Ends the requests, streams and tasks of this service and its clones, as
    /// [`Server::shutdown`](crate::server::Server::shutdown) does. Later requests get status 503.
    /// Without this, a router's graceful shutdown would wait for the streams. For the service of a
    /// server, it shuts that whole server down.
    pub async fn shutdown(&self) {
        self.endpoint.core.shutdown().await;
    }

    async fn serve(
        &self,
        mut head: Parts,
        identity: Option<Identity>,
        body: Body,
    ) -> Result<Response, Refusal> {
        let Some(choose) = &self.choose else {
            return streamable::serve(&self.endpoint, head, identity, body).await;
        };
        if let Some(identity) = &identity {
            head.extensions.insert(identity.clone());
        }
        let refused =
            || Refusal::new(StatusCode::BAD_REQUEST, "no tools are offered to this caller");
        let registry = choose(head.clone()).await.ok_or_else(refused)?;
        let (backend, audience) = (Arc::new(registry.clone()), Audience::Chosen(registry));
        let endpoint =
            self.endpoint.with_core(ServerCore { backend, audience, ..self.endpoint.core.clone() });
        streamable::serve(&endpoint, head, identity, body).await
    }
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
        let (service, body) = (self.clone(), Body::new(body));
        Box::pin(async move {
            let serve = |head, identity| service.serve(head, identity, body);
            Ok(access::guard(head, &service.endpoint.core.options, serve).await.map(ResponseBody))
        })
    }
}

impl fmt::Debug for StreamableHttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamableHttpService")
            .field("server", &self.endpoint.core.shared.info.name)
            .finish_non_exhaustive()
    }
}

/// The body of a [`StreamableHttpService`]'s response.
// A type of our own, so that the public API is not tied to a version of axum.
#[derive(Debug, Default)]
pub struct ResponseBody(Body);

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        let failed = |cause| Error::caused_by(ErrorKind::Io, "cannot write the reply", cause);
        Pin::new(&mut self.0).poll_frame(cx).map_err(failed)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
