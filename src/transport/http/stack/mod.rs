//! The trait that sends every HTTP request. `reqwest.rs` and `fetch.rs` implement it.

#[cfg_attr(target_family = "wasm", path = "fetch.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "reqwest.rs")]
pub(super) mod default;
pub(super) mod failure;
#[cfg(not(target_family = "wasm"))]
mod pool;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};

use crate::error::BoxError;

pub(super) const USER_AGENT: http::HeaderValue =
    http::HeaderValue::from_static(concat!("mcp-dial/", env!("CARGO_PKG_VERSION")));

/// An extension of a response: what to add to the error that it stands for.
#[derive(Clone)]
pub(super) struct Advice(pub String);

/// Sends HTTP requests. `reqwest::Client` is one; pass your own to
/// [`http_stack`](crate::Http::http_stack).
///
/// Sessions, resumption, limits, cookies, redirects and authorization all work above it, so it
/// should follow no redirect and send nothing twice. Requests say `Accept-Encoding: identity`:
/// replace that if you decode responses. TLS, proxies and pooling are up to the stack.
///
/// # Example
///
/// This stack is hyper on a Unix socket:
///
/// ```no_run
/// # #[cfg(unix)] mod unix {
/// use http_body_util::Full;
/// use hyper::client::conn::http1::handshake;
/// use hyper_util::rt::TokioIo;
/// use mcp_dial::bytes::Bytes;
/// use mcp_dial::http::{HeaderValue, Request, Response};
/// use mcp_dial::transport::{HttpBody, HttpStack};
/// use mcp_dial::{BoxError, Client, Error, ErrorKind, Http, async_trait};
/// use tokio::net::UnixStream;
///
/// struct Socket(&'static str);
///
/// #[async_trait]
/// impl HttpStack for Socket {
///     async fn send(&self, mut request: Request<Bytes>) -> Result<Response<HttpBody>, BoxError> {
///         let socket = UnixStream::connect(self.0).await;
///         let socket = socket.map_err(|cause| Error::new(ErrorKind::Connect, cause.to_string()))?;
///         let (mut sender, connection) = handshake(TokioIo::new(socket)).await?;
///         tokio::spawn(connection);
///
///         let path = request.uri().path_and_query().ok_or("no path")?.clone();
///         *request.uri_mut() = path.into();
///         request.headers_mut().insert("host", HeaderValue::from_static("localhost"));
///         Ok(sender.send_request(request.map(Full::new)).await?.map(HttpBody::new))
///     }
/// }
///
/// async fn connect() -> mcp_dial::Result<Client> {
///     let http = Http::new("http://localhost/mcp")?.http_stack(Socket("/run/notes.sock"));
///     Client::connect(http).await
/// }
/// # }
/// ```
#[async_trait]
pub trait HttpStack: Send + Sync + 'static {
    /// Sends one request, and returns once the response's head is in, whatever its status.
    ///
    /// After an error the request counts as one that may have run, unless the error is an
    /// [`Error`](crate::Error) that says otherwise, such as one of kind `Connect`.
    async fn send(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<HttpBody>, BoxError>;
}

#[async_trait]
impl<T: HttpStack + ?Sized> HttpStack for Arc<T> {
    async fn send(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<HttpBody>, BoxError> {
        T::send(self, request).await
    }
}

/// The body of a response, as a [`Stream`] of chunks. Dropping it must end its request.
pub struct HttpBody {
    chunks: BoxStream<'static, Result<Bytes, BoxError>>,
    pub(super) length: Option<u64>,
}

impl HttpBody {
    /// Wraps a body of hyper, reqwest, axum or any other user of the `http-body` crate.
    pub fn new(
        body: impl http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    ) -> Self {
        let length = body.size_hint().exact();
        let mut body = Box::pin(body);
        let data = stream::poll_fn(move |cx| {
            let frame = ready!(body.as_mut().poll_frame(cx));
            let data = |frame: http_body::Frame<Bytes>| frame.into_data().unwrap_or_default();
            Poll::Ready(frame.map(|frame| frame.map(data).map_err(Into::into)))
        });
        Self { chunks: data.fuse().boxed(), length }
    }

    /// Wraps a stream of chunks.
    pub fn from_stream<E: Into<BoxError> + 'static>(
        chunks: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
    ) -> Self {
        Self { chunks: chunks.map_err(Into::into).fuse().boxed(), length: None }
    }
}

impl Stream for HttpBody {
    type Item = Result<Bytes, BoxError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.chunks.poll_next_unpin(cx)
    }
}

impl fmt::Debug for HttpBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpBody").finish_non_exhaustive()
    }
}
