//! The server as its owner sees it.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;
use std::{fmt, io};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::ToSocketAddrs;
use url::Url;

use super::backend::Backend;
use super::core::{Audience, Core};
use super::http::listener::{self, Routes};
use super::http::service::StreamableHttpService;
use super::options::ServerOptions;
use super::pipe;
use super::registry::Registry;
use super::registry::methods::entry_methods;
use super::registry::methods::prelude::*;
use crate::error::{Error, ErrorKind};
use crate::protocol::Implementation;
use crate::transport::InProcessServer;

/// An MCP server. Clones share what it offers and its tasks, and tools, prompts and resources may
/// come and go while it serves.
///
/// One server can serve any number of transports at once. For a client in the same process, pass
/// it to [`InProcess::new`](crate::transport::InProcess::new). The [module](super) has an example.
#[derive(Clone)]
pub struct Server {
    core: Core,
    /// The backend, unless it is one of the user's.
    registry: Option<Registry>,
}

impl Server {
    /// A server that offers nothing yet.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        let (info, registry) = (Implementation::new(name, version), Registry::new());
        Self {
            core: Core::new(info, registry.clone(), Audience::Everyone),
            registry: Some(registry),
        }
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

    /// A server whose requests `backend` answers. Its listings are marked private for caches unless
    /// the backend says otherwise, and its `add_*` methods fail.
    pub fn from_backend(
        name: impl Into<String>,
        version: impl Into<String>,
        backend: impl Backend,
    ) -> Self {
        let info = Implementation::new(name, version);
        Self { core: Core::new(info, backend, Audience::EachCaller), registry: None }
    }

    /// Replaces the settings, for what this handle and later clones of it start. Earlier clones,
    /// and whatever is being served already, keep theirs.
    #[must_use]
    pub fn with_options(self, options: ServerOptions) -> Self {
        Self { core: self.core.with_options(options), ..self }
    }

    entry_methods!();

    /// Offers what `registry` does too, and follows its changes. It fails if one of its names or
    /// URIs is taken. Should they come to clash later, the server's own entry wins, and then that
    /// of the registry that was added first.
    pub fn add_registry(&self, registry: &Registry) -> Result<()> {
        self.registry()?.include(registry)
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
        let grace = self.core.options.shutdown_timeout;
        match pipe::serve(self.core.clone(), reader, writer, grace).await {
            // A broken pipe means that the client has gone, which is how a session ends.
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::caused_by(ErrorKind::Io, "cannot serve the stream", &cause))
            }
            _ => Ok(()),
        }
    }

    /// Starts serving Streamable HTTP at `/mcp`, and gives the URL. Port 0 takes any free port.
    /// `GET /health` answers 200, and needs no token.
    ///
    /// It serves in the background until [`shutdown`](Self::shutdown), with no TLS. For that, mount
    /// [`http_service`](Self::http_service) in your own router or use a proxy.
    pub async fn start_http(&self, address: impl ToSocketAddrs) -> Result<Url> {
        listener::start(address, self.core.clone(), Routes::Streamable).await
    }

    /// Like [`start_http`](Self::start_http), for the legacy HTTP+SSE transport at `/sse`.
    pub async fn start_sse(&self, address: impl ToSocketAddrs) -> Result<Url> {
        listener::start(address, self.core.clone(), Routes::Sse).await
    }

    /// The Streamable HTTP endpoint as a tower service, to mount in a router of your own.
    /// [`shutdown`](Self::shutdown) ends the requests that it is serving, and it refuses all
    /// later ones.
    pub fn http_service(&self) -> StreamableHttpService {
        StreamableHttpService::new(self.core.clone())
    }

    /// Stops serving on every transport. No new request is taken, subscriptions end, and running
    /// calls get [`shutdown_timeout`](ServerOptions::shutdown_timeout) to finish. Then those that
    /// are left, all tasks and all connections are ended. Every call of it waits for that.
    ///
    /// It does nothing if the server never started, and the server can be started again. An
    /// [`InProcess`](crate::transport::InProcess) client does that by itself at its next call,
    /// unless its [`healing`](crate::ClientBuilder::healing) is off.
    pub async fn shutdown(&self) {
        self.core.shutdown().await;
    }

    fn registry(&self) -> Result<&Registry> {
        let message = "nothing can be added to a server that was made from a backend";
        self.registry.as_ref().ok_or_else(|| Error::new(ErrorKind::InvalidInput, message))
    }
}

impl InProcessServer for Server {
    fn serve(&self, stream: DuplexStream) -> BoxFuture<'static, ()> {
        let (reader, writer) = tokio::io::split(stream);
        // Such a client ends both directions at once, so there is nobody to finish calls for.
        pipe::serve(self.core.clone(), reader, writer, Duration::ZERO).map(drop).boxed()
    }
}

// All that a server changes is behind locks that a panic cannot leave half changed.
impl UnwindSafe for Server {}
impl RefUnwindSafe for Server {}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.core.shared.info.name)
            .field("tools", &self.registry)
            .finish_non_exhaustive()
    }
}
