//! Accepts connections, routes their requests, and closes those that stall.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{Method, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio::sync::Notify;
use tokio::time::sleep;
use url::Url;

use super::endpoint::Endpoint;
use super::socket::Socket;
use super::{access, sse, streamable};
use crate::error::{Error, ErrorKind, Result};
use crate::server::core::Core;

const STREAMABLE_PATH: &str = "/mcp";
const HEALTH_PATH: &str = "/health";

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

pub async fn start(address: impl ToSocketAddrs, core: Core, routes: Routes) -> Result<Url> {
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
        (_, HEALTH_PATH) if matches!(head.method, Method::GET | Method::HEAD) => {
            ([("cache-control", "no-store")], "ok\n").into_response()
        }
        _ => access::other_path(head, options).await,
    }
}
