//! Accepts connections, routes their requests, and closes those that stall.

use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio::sync::Notify;
use tokio::time::{Sleep, sleep};
use url::Url;

use super::{Endpoint, access, sse, streamable};
use crate::error::{Error, ErrorKind, Result};
use crate::server::dispatch::link::ServerCore;

const STREAMABLE_PATH: &str = "/mcp";
const HEALTH_PATH: &str = "/health";
const READY_PATH: &str = "/ready";

/// The pause after a failed `accept`, which most often means that no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A new connection has this long to send a request before it can be closed to free a descriptor.
const NEW_CONNECTION_GRACE: Duration = Duration::from_secs(1);

/// hyper adds a timeout to the clock, which must not overflow.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy)]
pub enum Routes {
    Streamable,
    Sse,
}

struct Site {
    endpoint: Endpoint,
    routes: Routes,
    /// Tells connections to close as soon as they have no request.
    out_of_descriptors: Notify,
}

pub async fn start(address: impl ToSocketAddrs, core: ServerCore, routes: Routes) -> Result<Url> {
    let site = Site { endpoint: Endpoint::new(core), routes, out_of_descriptors: Notify::new() };
    let failed = |cause| Error::caused_by(ErrorKind::Io, "cannot listen", cause);
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    let path = match routes {
        Routes::Streamable => STREAMABLE_PATH,
        Routes::Sse => sse::STREAM_PATH,
    };
    let url = Url::parse(&format!("http://{bound}{path}"))
        .map_err(|cause| Error::caused_by(ErrorKind::InvalidInput, bound, cause))?;
    let lifetime = site.endpoint.lifetime.clone();
    lifetime
        .requests
        .spawn(lifetime.draining.run_until_cancelled_owned(accept(listener, Arc::new(site))));
    Ok(url)
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let lifetime = &site.endpoint.lifetime;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let serving = serve_connection(stream, site.clone());
                lifetime
                    .requests
                    .spawn(lifetime.stopped.clone().run_until_cancelled_owned(serving));
            }
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept a connection; closing the idle ones");
                site.out_of_descriptors.notify_waiters();
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, site: Arc<Site>) {
    let (options, had_request) = (&site.endpoint.core.options, AtomicBool::new(false));
    let service = service_fn(|request| {
        had_request.store(true, Relaxed);
        let site = site.clone();
        async move { Ok::<_, Infallible>(route(&site, request).await) }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(options.connection_idle_timeout.min(LONGEST_TIMEOUT))
        .max_buf_size(options.max_head_size)
        .serve_connection(TokioIo::new(Socket::new(stream, options.stall_timeout)), service);
    let mut connection = pin!(connection);
    let silent = async {
        sleep(options.stall_timeout).await;
        (!had_request.load(Relaxed)).then_some(())
    };
    let crowded_out = async {
        sleep(NEW_CONNECTION_GRACE).await;
        site.out_of_descriptors.notified().await;
    };
    tokio::select! {
        biased;
        served = &mut connection => return log_failure(served),
        Some(()) = silent => {}
        () = crowded_out => {}
        () = site.endpoint.lifetime.draining.cancelled() => {}
    }
    if had_request.load(Relaxed) {
        connection.as_mut().graceful_shutdown();
        log_failure(connection.await);
    }
}

fn log_failure(served: hyper::Result<()>) {
    if let Err(error) = served {
        tracing::debug!(?error, "a connection failed");
    }
}

async fn route(site: &Site, request: Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let (endpoint, body) = (&site.endpoint, Body::new(body));
    let options = &endpoint.core.options;
    match (site.routes, head.uri.path()) {
        (Routes::Streamable, STREAMABLE_PATH) => {
            access::guard(head, options, |head, who| streamable::serve(endpoint, head, who, body))
                .await
        }
        (Routes::Sse, sse::STREAM_PATH | sse::MESSAGE_PATH) => {
            access::guard(head, options, |head, who| sse::serve(endpoint, head, who, body)).await
        }
        (_, path @ (HEALTH_PATH | READY_PATH))
            if matches!(head.method, Method::GET | Method::HEAD) =>
        {
            let (status, text) = match path == HEALTH_PATH || endpoint.core.backend.is_ready() {
                true => (StatusCode::OK, "ok\n"),
                false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
            };
            (status, [("cache-control", "no-store")], text).into_response()
        }
        _ => access::other_path(head, options).await,
    }
}

/// A socket whose writes fail once the client has read nothing for too long.
struct Socket {
    stream: TcpStream,
    stall_timeout: Duration,
    /// Runs while a write is blocked.
    stall: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    fn new(stream: TcpStream, stall_timeout: Duration) -> Self {
        // Otherwise a small event waits for the acknowledgement of the one before it.
        let _ = stream.set_nodelay(true);
        Self { stream, stall_timeout, stall: None }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write_vectored(cx, slices) {
            self.stall = None;
            return Poll::Ready(written);
        }
        let limit = self.stall_timeout;
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(limit))).as_mut().poll(cx));
        let message = format!("the client read nothing for {limit:?} (stall_timeout)");
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, message)))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
