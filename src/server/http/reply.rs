//! The three shapes of reply: a refusal, one JSON message, and a stream of events.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use tokio::time::timeout;

use crate::server::ACCESS_LOG;
use crate::server::error::invalid_request;
use crate::server::message::budget::Lease;
use crate::server::message::output::{Frame, Frames};

/// How long a reply stays silent before a comment keeps proxies from giving up on it.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);

const NOT_CACHED: &str = "private, no-store";

pub struct Refusal(StatusCode, String);

impl Refusal {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self(status, message.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        tracing::info!(target: ACCESS_LOG, status = self.0.as_u16(), reason = self.1, "refused");
        json(self.0, Frame::error(None, &invalid_request(self.1), self.0).bytes)
    }
}

pub fn json(status: StatusCode, message: Bytes) -> Response {
    let mut response = Response::new(Body::from(message));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    headers.insert(CACHE_CONTROL, const { HeaderValue::from_static(NOT_CACHED) });
    response
}

/// Bytes that keep the leases of their requests until they have been written.
pub fn with_leases(bytes: Bytes, leases: Vec<Arc<Lease>>) -> Bytes {
    struct Leased {
        bytes: Bytes,
        _leases: Vec<Arc<Lease>>,
    }

    impl AsRef<[u8]> for Leased {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    if leases.is_empty() { bytes } else { Bytes::from_owner(Leased { bytes, _leases: leases }) }
}

/// `first` and the frames that are ready after it, as one chunk of events.
pub fn event_chunk(first: Frame, frames: &mut Frames) -> Bytes {
    const ENOUGH: usize = 32 * 1024;
    let (mut chunk, mut leases, mut next) = (Vec::new(), Vec::new(), Some(first));
    while let Some(Frame { bytes, leases: held, .. }) = next {
        let parts = [b"event: message\ndata: ", &*bytes, b"\n\n"];
        chunk.reserve(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| chunk.extend_from_slice(part));
        leases.extend(held);
        next = if chunk.len() < ENOUGH { frames.next_ready() } else { None };
    }
    with_leases(chunk.into(), leases)
}

/// The frames as events, until their last outlet is dropped.
pub fn events(frames: Frames) -> impl Stream<Item = Bytes> {
    stream::unfold(frames, |mut frames| async {
        let chunk = match timeout(KEEP_ALIVE, frames.next()).await {
            Ok(first) => event_chunk(first?, &mut frames),
            Err(_) => comment(),
        };
        Some((chunk, frames))
    })
}

pub fn comment() -> Bytes {
    Bytes::from_static(b":\n\n")
}

/// Replies with `first` and then `rest`. `held` is dropped when the stream ends or the client goes.
pub fn event_stream(
    first: Bytes,
    rest: impl Stream<Item = Bytes> + Send + 'static,
    held: impl Send + 'static,
) -> Response {
    let chunks = stream::iter([first]).chain(rest).map(move |chunk| {
        let _ = &held;
        Ok::<_, Infallible>(chunk)
    });
    let headers = [
        ("content-type", "text/event-stream"),
        ("x-accel-buffering", "no"),
        ("cache-control", NOT_CACHED),
    ];
    (headers, Body::from_stream(chunks)).into_response()
}
