//! Reads the body of a response: whole and within a limit, or as a stream of chunks.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio::time::timeout;

use super::failure::broken_body;
use super::stack::HttpBody;
use crate::error::{Error, Result};
use crate::wire::Secrets;

/// The most memory that is set aside on the word of a `Content-Length`.
const TRUSTED_LENGTH: usize = 64 << 20;

/// How long a finished stream gets to end, so that its connection can be used again.
const RELEASE_TIME: Duration = Duration::from_millis(250);

pub(super) struct Body {
    chunks: HttpBody,
    /// A chunk that was looked at, and is still to be read.
    peeked: Option<Bytes>,
    /// What the request was sent with, which this may repeat.
    pub secrets: Secrets,
}

impl Body {
    pub fn new(chunks: HttpBody, secrets: Secrets) -> Self {
        Self { chunks, peeked: None, secrets }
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
        let mut body = Vec::with_capacity(expected.min(TRUSTED_LENGTH));
        body.extend_from_slice(&first);
        drop(first);
        while let Some(chunk) = self.try_next().await? {
            if body.len() + chunk.len() > limit {
                return Err(Error::too_large(limit));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    /// Reads the rest in the background. Dropping it unread would close its connection.
    pub fn release(mut self) {
        if !matches!(self.next().now_or_never(), Some(None)) {
            let drain = async move { while let Some(Ok(_)) = self.next().await {} };
            tokio::spawn(timeout(RELEASE_TIME, drain));
        }
    }
}

impl Stream for Body {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        match self.peeked.take() {
            Some(chunk) => Poll::Ready(Some(Ok(chunk))),
            None => self.chunks.poll_next_unpin(cx).map_err(|e| broken_body(e, &self.secrets)),
        }
    }
}
