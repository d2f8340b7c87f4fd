//! Reads the body of a response: whole and within a limit, or as a stream of chunks.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use http::HeaderValue;

use super::stack::HttpBody;
use super::stack::failure::broken_body;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::runtime::{spawn_detached, timeout};
use crate::transport::Pending;
use crate::wire::Secrets;

/// The most memory that is set aside on the word of a `Content-Length`.
const TRUSTED_LENGTH: usize = 64 << 20;

/// How long a finished stream gets to end, so that its connection can be used again.
const RELEASE_TIME: Duration = Duration::from_millis(250);

pub(super) struct Body {
    chunks: HttpBody,
    /// A chunk that was looked at, and is still to be read.
    peeked: Option<Bytes>,
    /// The `Content-Encoding` that the stack has left in place, until the first chunk is seen.
    coding: Option<HeaderValue>,
    /// What the request was sent with, which this may repeat.
    pub secrets: Secrets,
    /// The request that is told how much has come.
    pub request: Option<Arc<dyn Pending>>,
}

impl Body {
    pub fn new(chunks: HttpBody, coding: Option<HeaderValue>, secrets: Secrets) -> Self {
        Self { chunks, peeked: None, coding, secrets, request: None }
    }

    pub async fn peek(&mut self) -> Result<&[u8]> {
        self.peeked = self.try_next().await?;
        Ok(self.peeked.as_deref().unwrap_or_default())
    }

    /// All of it, after decompression.
    pub async fn read(&mut self, limit: usize) -> Result<Bytes> {
        let first = self.try_next().await?.unwrap_or_default();
        let announced = self.chunks.length.map(|length| length.try_into().unwrap_or(usize::MAX));
        let expected = announced.unwrap_or(0).max(first.len());
        if expected > limit {
            return Err(Error::too_large(limit));
        } else if announced == Some(first.len()) {
            return Ok(first);
        }
        let request = self.request.take();
        let receiving =
            |body: &mut Vec<u8>, size| request.iter().try_for_each(|it| it.receiving(body, size));
        let mut body = Vec::new();
        receiving(&mut body, expected)?;
        body.reserve_exact(expected.min(TRUSTED_LENGTH));
        body.extend_from_slice(&first);
        drop(first);
        while let Some(chunk) = self.try_next().await? {
            let size = body.len() + chunk.len();
            if size > limit {
                return Err(Error::too_large(limit));
            }
            receiving(&mut body, size)?;
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    /// Reads the rest in the background. Dropping it unread would close its connection.
    pub fn release(mut self) {
        if !matches!(self.next().now_or_never(), Some(None)) {
            let drain = async move { while let Some(Ok(_)) = self.next().await {} };
            spawn_detached(timeout(RELEASE_TIME, drain));
        }
    }
}

impl Stream for Body {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        if let Some(chunk) = self.peeked.take() {
            return Poll::Ready(Some(Ok(chunk)));
        }
        Poll::Ready(ready!(self.chunks.poll_next_unpin(cx)).map(|chunk| {
            let chunk = chunk.map_err(|cause| broken_body(cause, &self.secrets))?;
            // Some servers name a coding, or their character set, and send plain text.
            match self.coding.take_if(|_| !chunk.is_empty()).filter(|_| !is_text(&chunk)) {
                Some(coding) => Err(undecodable(&coding)),
                None => Ok(chunk),
            }
        }))
    }
}

fn is_text(chunk: &[u8]) -> bool {
    let is_utf8 = str::from_utf8(chunk).err().is_none_or(|fault| fault.error_len().is_none());
    is_utf8 && chunk.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

fn undecodable(coding: &HeaderValue) -> Error {
    let coding = excerpt(&String::from_utf8_lossy(coding.as_bytes()));
    let message = format!("the server sent a body in the coding `{coding}`, which was not offered");
    Error::new(ErrorKind::InvalidResponse, message)
}
