//! The three shapes of reply: a refusal, one JSON message, and a stream of events.

use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::StatusCode;
use tokio::time::timeout;

use crate::server::errors::invalid_request;
use crate::server::frame::Frame;
use crate::server::outlet::Frames;

/// How long a reply stays silent before a comment keeps proxies from giving up on it.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);

const NOT_CACHED: (&str, &str) = ("cache-control", "private, no-store");

pub struct Refusal(StatusCode, String);

impl Refusal {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self(status, message.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        json(self.0, Frame::error(None, &invalid_request(self.1), self.0).bytes)
    }
}

pub fn json(status: StatusCode, message: Bytes) -> Response {
    (status, [("content-type", "application/json"), NOT_CACHED], message).into_response()
}

pub fn event(frame: &Frame) -> Bytes {
    [b"event: message\ndata: ", &*frame.bytes, b"\n\n"].concat().into()
}

/// The frames as events, until their last outlet is dropped.
pub fn events(frames: Frames) -> impl Stream<Item = Bytes> {
    const CHUNK: usize = 32 * 1024;
    stream::unfold(frames, |mut frames| async {
        let Ok(first) = timeout(KEEP_ALIVE, frames.next()).await else {
            return Some((comment(), frames));
        };
        let mut chunk = Vec::from(event(&first?));
        while chunk.len() < CHUNK
            && let Some(frame) = frames.next_ready()
        {
            chunk.extend_from_slice(&event(&frame));
        }
        Some((chunk.into(), frames))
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
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no"), NOT_CACHED];
    (headers, Body::from_stream(chunks)).into_response()
}
