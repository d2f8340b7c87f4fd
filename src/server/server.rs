//! The server as its owner sees it.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::ToSocketAddrs;
use url::Url;

use super::backend::Backend;
use super::dispatch::link::{Audience, ServerCore};
use super::http::listener::{self, Routes};
use super::http::service::StreamableHttpService;
use super::options::ServerOptions;
use super::pipe;
use super::registry::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::Implementation;
use crate::transport::InProcessServer;
use crate::util::lock;

/// An MCP server. Clones share what it offers and its tasks, and tools, prompts and resources may
/// come and go while it serves.
///
/// It derefs to its backend. For [`Server::new`] that is a [`Registry`], so
/// [`add_tool`](Registry::add_tool) and the registry's other methods can be called on the server.
///
/// One server can serve any number of transports at once. For a client in the same process, pass
/// it to [`InProcess::new`](crate::transport::InProcess::new). The [module](super) has an example.
pub struct Server<B = Registry> {
    /// Each transport starts with a copy, and so with the options of that moment.
    core: Arc<Mutex<ServerCore>>,
    has_options: Arc<AtomicBool>,
    backend: Arc<B>,
}

impl Server {
    /// A server that offers nothing yet.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self::of(Implementation::new(name, version), Registry::new(), Audience::Everyone)
    }

    /// A server that offers what `registry` does, and follows its changes.
    pub fn from_registry(
        name: impl Into<String>,
        version: impl Into<String>,
        registry: &Registry,
    ) -> Self {
        let server = Self::new(name, version);
        // A new server has no name to clash with.
        let _ = server.add_registry(registry);
        server
    }

    /// Offers what `registry` does too, and follows its changes. It fails if one of its names or
    /// URIs is taken, or if it includes this server. Should they come to clash later, the server's
    /// own entry wins, and then that of the registry that was added first.
    pub fn add_registry(&self, registry: &Registry) -> Result<()> {
        self.backend.include(registry)
    }
}

impl<B: Backend> Server<B> {
    /// A server whose requests `backend` answers. Its listings are marked private for caches unless
    /// the backend says otherwise.
    ///
    /// The backend alone decides what is offered, so tools cannot be added to such a server:
    ///
    /// ```compile_fail,E0599
    /// # use mcp_dial::server::{Backend, Server, ToolDefinition, text_result};
    /// fn serve(backend: impl Backend, tool: ToolDefinition) {
    ///     let server = Server::from_backend("tools", "1.0", backend);
    ///     server.add_tool(tool, |_| async { Ok(text_result("pong")) });
    /// }
    /// ```
    pub fn from_backend(name: impl Into<String>, version: impl Into<String>, backend: B) -> Self {
        Self::of(Implementation::new(name, version), backend, Audience::EachCaller)
    }

    /// Replaces the settings of this server and all of its clones. Call it before serving: a
    /// transport that has started, and a service from [`http_service`](Self::http_service), keep
    /// the settings that they were made with.
    ///
    /// # Panics
    ///
    /// If the server has clones and was given settings before, since a clone could lose its tokens.
    /// For two sets of settings, make two servers [from one registry](Server::from_registry).
    #[must_use]
    #[track_caller]
    pub fn with_options(self, options: ServerOptions) -> Self {
        assert!(
            !self.has_options.swap(true, Relaxed) || Arc::strong_count(&self.core) == 1,
            "a server's clones share its options; for other options, make another server"
        );
        lock(&self.core).options = Arc::new(options);
        self
    }

    /// Serves standard input and output, until the input ends or the server is shut down. Nothing
    /// else in the program may write to standard output.
    ///
    /// Tokio cannot interrupt a read of standard input, and waits for it before its runtime ends.
    /// To leave while the input is still open, call [`std::process::exit`].
    pub async fn serve_stdio(&self) -> Result<()> {
        self.serve_io(tokio::io::stdin(), tokio::io::stdout()).await
    }

    /// Serves the framing of stdio over any streams, until `reader` ends or the server is shut
    /// down. Calls that are running then still get their time to finish. It fails if the client
    /// leaves the last output unread.
    pub async fn serve_io(
        &self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let grace = self.core().options.shutdown_timeout;
        match pipe::serve(self.core(), reader, writer, grace).await {
            // A broken pipe means that the client has gone, which is how a session ends.
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::caused_by(ErrorKind::Io, "cannot serve the stream", cause))
            }
            _ => Ok(()),
        }
    }

    /// Starts serving Streamable HTTP at `/mcp`, and gives the URL. Port 0 takes any free port.
    /// `GET /health` answers 200, and `GET /ready` answers 200 or 503 as the backend
    /// [is ready](Backend::is_ready) or not. Neither needs a token.
    ///
    /// It serves in the background until [`shutdown`](Self::shutdown), with no TLS. For that, mount
    /// [`http_service`](Self::http_service) in your own router or use a proxy.
    pub async fn start_http(&self, address: impl ToSocketAddrs) -> Result<Url> {
        listener::start(address, self.core(), Routes::Streamable).await
    }

    /// Like [`start_http`](Self::start_http), for the legacy HTTP+SSE transport at `/sse`.
    pub async fn start_sse(&self, address: impl ToSocketAddrs) -> Result<Url> {
        listener::start(address, self.core(), Routes::Sse).await
    }

    /// The Streamable HTTP endpoint as a tower service, to mount in a router of your own.
    /// [`shutdown`](Self::shutdown) ends the requests that it is serving, and it refuses all
    /// later ones.
    pub fn http_service(&self) -> StreamableHttpService {
        StreamableHttpService::new(self.core())
    }

    /// Stops serving on every transport. No new request is taken, subscriptions end, and running
    /// calls get [`shutdown_timeout`](ServerOptions::shutdown_timeout) to finish. Then those that
    /// are left, all tasks and all connections are ended. Every call of it waits for that.
    ///
    /// It does nothing if the server never started, and the server can be started again. An
    /// [`InProcess`](crate::transport::InProcess) client does that by itself at its next call,
    /// unless its [`healing`](crate::ClientBuilder::healing) is off.
    pub async fn shutdown(&self) {
        self.core().shutdown().await;
    }

    fn of(info: Implementation, backend: B, audience: Audience) -> Self {
        let backend = Arc::new(backend);
        Self {
            core: Arc::new(Mutex::new(ServerCore::new(info, backend.clone(), audience))),
            has_options: Arc::default(),
            backend,
        }
    }
}

impl<B> Server<B> {
    fn core(&self) -> ServerCore {
        lock(&self.core).clone()
    }
}

impl<B> Deref for Server<B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.backend
    }
}

impl<B> Clone for Server<B> {
    fn clone(&self) -> Self {
        Self {
            core: self.core.clone(),
            has_options: self.has_options.clone(),
            backend: self.backend.clone(),
        }
    }
}

impl<B: Backend> InProcessServer for Server<B> {
    fn serve(&self, stream: DuplexStream) -> BoxFuture<'static, ()> {
        let (reader, writer) = tokio::io::split(stream);
        // Such a client ends both directions at once, so there is nobody to finish calls for.
        pipe::serve(self.core(), reader, writer, Duration::ZERO).map(drop).boxed()
    }
}

impl<B> fmt::Debug for Server<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.core().shared.info.name)
            .finish_non_exhaustive()
    }
}
