//! Tells the two HTTP transports apart.

use std::fmt;
use std::sync::OnceLock;

use async_trait::async_trait;
use futures::future::BoxFuture;
use http::HeaderValue;

use super::options::Options;
use super::{Sse, StreamableHttp};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{ProtocolVersion, RpcError};
use crate::transport::{Inbox, Location, Outgoing, Properties, Response, Transport};

/// A URL of either HTTP transport: Streamable HTTP, or if the server refuses that, HTTP+SSE.
/// This is what a plain URL stands for in [`Client::connect`](crate::Client::connect).
///
/// ```no_run
/// # async fn run(token: &str) -> mcp_dial::Result<()> {
/// use mcp_dial::{Client, Http};
///
/// let client = Client::connect(Http::new("https://example.com/mcp")?.bearer_token(token)).await?;
/// # Ok(()) }
/// ```
///
/// # Defaults
///
/// These hold for [`StreamableHttp`](crate::StreamableHttp) and [`Sse`](crate::Sse) too.
///
/// - Up to 5 redirects are followed, within the origin only, and for a POST only on 307 and 308.
/// - Opening a connection may take 10 s. To change that, set `connect_timeout` in
///   `configure_reqwest`.
/// - `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` are honoured, but never for a loopback host. For an
///   `http://` server no root certificates are loaded, so an `https://` proxy then needs
///   `configure_reqwest`. The feature `socks` adds SOCKS proxies, and `system-proxy` the settings
///   of macOS and Windows.
/// - Cookies go back to the server that set them, as load balancers need (default feature
///   `cookies`). Each transport keeps its own, up to 50, in memory. A 2026-07-28 request with a
///   `Call::header` or under a `header_fn` may be another user's, so it neither sends nor stores
///   them.
/// - An idle connection is used again for up to 50 s on HTTP/2, and on HTTP/1.1 for a second less
///   than the server announces in `Keep-Alive`. Where it announces nothing, that is 4 s, because a
///   tool call that meets a closing connection cannot be sent again. nginx announces its limit with
///   `keepalive_timeout 75s 75s`. If you know that a server waits longer, set `pool_idle_timeout`
///   in `configure_reqwest`.
/// - Each client has its own connection pool, and all share one copy of the system's root
///   certificates. Pass one `reqwest_client` to several to share a pool too.
/// - Cookies, a session and the cache belong to one user. They end at a logout or a new login, but
///   not when a token is refreshed.
#[must_use]
pub struct Http {
    streamable: StreamableHttp,
    fallback: OnceLock<Box<Sse>>,
}

impl Http {
    /// Checks the URL. Nothing is sent yet.
    ///
    /// `unix:///run/notes.sock#/mcp` requests `http://localhost/mcp` through a Unix socket, and on
    /// Windows `pipe:///pipe/notes#/mcp` through a named pipe. An authorizer or an `HttpStack` of
    /// your own sees only that `http://` URL.
    pub fn new(url: impl AsRef<str>) -> Result<Self> {
        StreamableHttp::new(url).map(Self::from)
    }

    http_options!();

    /// See [`StreamableHttp::continuous_listening`].
    pub fn continuous_listening(self, listen: bool) -> Self {
        self.streamable.continuous_listening(listen).into()
    }

    /// Whether the server has turned out to speak HTTP+SSE.
    pub fn is_sse(&self) -> bool {
        self.fallback.get().is_some()
    }

    /// All that tells the server who calls, and the secrets in that. `None` if it is not known
    /// until a request is sent.
    #[cfg(all(feature = "hub", not(target_family = "wasm")))]
    pub(crate) fn credentials(&self) -> Option<(String, crate::wire::Secrets)> {
        let endpoint = &self.streamable.endpoint;
        let Options { headers, header_fn, default_stack, stack, authorizer, .. } =
            &endpoint.options;
        let has_own_client = !default_stack.configure.is_empty()
            || default_stack.client.is_some()
            || stack.is_some();
        let headers = Vec::from_iter(headers.iter().map(|(name, value)| (name, value.as_bytes())));
        (header_fn.is_none() && authorizer.is_none() && !has_own_client)
            .then(|| (format!("{} {headers:?}", endpoint.address.url), endpoint.fixed_secrets()))
    }

    fn options(&mut self) -> &mut Options {
        self.streamable.options()
    }

    fn chosen(&self) -> &dyn Transport {
        self.fallback.get().map_or(&self.streamable, |sse| sse.as_ref())
    }
}

/// Adds the fallback to a transport whose own options have been set.
impl From<StreamableHttp> for Http {
    fn from(streamable: StreamableHttp) -> Self {
        Self { streamable, fallback: OnceLock::new() }
    }
}

/// Skips detection, keeping the URL and the options.
impl From<Http> for Sse {
    fn from(http: Http) -> Self {
        Self::at(http.streamable.endpoint)
    }
}

#[async_trait]
impl Transport for Http {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        self.chosen().start(inbox).await
    }

    // Spelled out, as `async fn` would box the future a second time.
    fn request<'a: 'f, 'f>(&'a self, request: Outgoing) -> BoxFuture<'f, Result<Response>> {
        self.chosen().request(request)
    }

    async fn send(&self, message: Outgoing) -> Result<()> {
        self.chosen().send(message).await
    }

    async fn close(&self) -> Result<()> {
        self.chosen().close().await
    }

    async fn detach(&self) -> Result<()> {
        self.chosen().detach().await
    }

    async fn established(&self, version: &ProtocolVersion) -> Result<()> {
        self.chosen().established(version).await
    }

    async fn fall_back(&self, refusal: Error, inbox: Inbox) -> Result<()> {
        let wrong_transport = match refusal.status() {
            Some(status) => matches!(status.as_u16(), 400 | 404..=406 | 415 | 501),
            None => refusal.kind() == ErrorKind::InvalidResponse,
        };
        if self.is_sse() || !wrong_transport || refusal.rpc().is_some_and(RpcError::is_modern) {
            return Err(refusal);
        }
        let sse = Sse::at(self.streamable.endpoint.clone());
        match sse.start(inbox).await {
            Ok(()) => {
                self.fallback.get_or_init(|| Box::new(sse));
                Ok(())
            }
            Err(second) if second.kind() == ErrorKind::Unauthorized => Err(second),
            Err(second) => Err(refusal
                .and(format_args!("HTTP+SSE failed too ({second})"))
                .and("check the URL's path, which is often /mcp or /sse")),
        }
    }

    fn for_authorization(&self, authorization: &HeaderValue) -> Option<Box<dyn Transport>> {
        self.chosen().for_authorization(authorization)
    }

    fn session_id(&self) -> Option<String> {
        self.chosen().session_id()
    }

    fn location(&self) -> Option<Location> {
        self.streamable.endpoint.location()
    }

    fn properties(&self) -> Properties {
        self.chosen().properties()
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").field("origin", &self.streamable.endpoint).finish_non_exhaustive()
    }
}
