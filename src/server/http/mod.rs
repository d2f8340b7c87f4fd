//! Serving over HTTP, in both of its transports.

mod admit;
mod body;
mod reply;
mod sessions;
mod sse;
mod streamable;

use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, ToSocketAddrs};
use url::Url;

pub use body::ResponseBody;
pub use streamable::{StreamableHttpService, streamable_http_handler};

use super::Server;
use super::shutdown::Signal;
use crate::error::{Error, ErrorKind, Result};

impl Server {
    /// Starts serving Streamable HTTP at `/mcp`, and gives the URL. Port 0 takes any free port.
    ///
    /// It serves in the background until [`shutdown`](Self::shutdown), with no TLS and no
    /// authentication. For those, mount [`http_service`](Self::http_service) in your own router.
    pub async fn start_http(&self, address: impl ToSocketAddrs) -> Result<Url> {
        let (signal, service) = (self.shared.shutdown.signal(), self.http_service());
        start(address, "/mcp", Router::new().route_service("/mcp", service), signal).await
    }

    /// Like [`start_http`](Self::start_http), for the legacy HTTP+SSE transport at `/sse`.
    pub async fn start_sse(&self, address: impl ToSocketAddrs) -> Result<Url> {
        let signal = self.shared.shutdown.signal();
        start(address, sse::STREAM_PATH, sse::router(self.clone(), signal.clone()), signal).await
    }

    /// The Streamable HTTP endpoint as a tower service, to mount in a router of your own.
    /// [`shutdown`](Self::shutdown) ends the requests that it is serving, and it refuses all
    /// later ones.
    pub fn http_service(&self) -> StreamableHttpService {
        StreamableHttpService::new(self.clone())
    }
}

async fn start(
    address: impl ToSocketAddrs,
    path: &str,
    router: Router,
    signal: Signal,
) -> Result<Url> {
    let failed =
        |cause| Error::caused_by(ErrorKind::Io, "cannot listen", &cause).with_detail(cause);
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    let url = Url::parse(&format!("http://{bound}{path}"))
        .map_err(|cause| Error::caused_by(ErrorKind::InvalidInput, bound, &cause))?;
    // Otherwise a small event waits for the acknowledgement of the one before it.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let serving = axum::serve(listener, router).with_graceful_shutdown(signal.clone().draining());
    tokio::spawn(async move {
        tokio::select! {
            _ = serving.into_future() => {}
            () = signal.stopped() => {}
        }
    });
    Ok(url)
}
