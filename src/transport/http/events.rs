//! Server-sent events, parsed by `eventsource-stream` behind a guard.
//!
//! On its own that crate takes quadratic time over a long line, has no size limit, panics on a
//! byte order mark, stalls on invalid UTF-8, holds back a line that ends in a bare CR, and drops
//! `id` and `retry` from a block without `data`. The guard hands it only whole, valid, bounded
//! lines, which mends all six.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use eventsource_stream::{EventStream, EventStreamError};
use futures::{Stream, StreamExt};
use http::HeaderValue;

use crate::error::{Error, ErrorKind, Result};

/// What an event may spend beside its data: on its id, its type and the field names.
const FRAMING: usize = 8 * 1024;

pub(super) enum Event {
    Message(Bytes),
    /// Where to POST, on the HTTP+SSE transport.
    Endpoint(String),
    /// A keep-alive, or an event that only sets the id or the retry time.
    Other,
}

/// Where a stream can be picked up again, and how soon.
#[derive(Default)]
pub(super) struct Bookmark {
    pub last_id: String,
    pub retry: Option<Duration>,
}

impl Bookmark {
    pub fn header(&self) -> Option<HeaderValue> {
        HeaderValue::try_from(&self.last_id).ok().filter(|id| !id.is_empty())
    }
}

pub(super) struct Events<S> {
    parser: EventStream<Guard<S>>,
    limit: usize,
}

impl<S: Stream<Item = Result<Bytes>> + Unpin> Events<S> {
    pub fn new(chunks: S, limit: usize) -> Self {
        Self { parser: EventStream::new(Guard::new(chunks, limit)), limit }
    }

    /// The next event, or `None` at the end of the stream.
    pub async fn next(&mut self, bookmark: &mut Bookmark) -> Result<Option<Event>> {
        let event = match self.parser.next().await {
            None => return Ok(None),
            Some(Ok(event)) if event.data.len() > self.limit => {
                return Err(Error::too_large(self.limit));
            }
            Some(Ok(event)) => event,
            Some(Err(EventStreamError::Transport(error))) => return Err(error),
            Some(Err(_)) => {
                return Err(Error::new(ErrorKind::InvalidResponse, "a malformed event"));
            }
        };
        if !event.id.is_empty() {
            bookmark.last_id = event.id;
        }
        bookmark.retry = event.retry.or(bookmark.retry);
        Ok(Some(match event.event.as_str() {
            // Some servers put their JSON-RPC errors in events of that name.
            "message" | "error" if !event.data.is_empty() => Event::Message(event.data.into()),
            "endpoint" => Event::Endpoint(event.data),
            _ => Event::Other,
        }))
    }
}

/// Turns chunks into lines that each end in a line feed.
struct Guard<S> {
    chunks: S,
    ended: bool,
    limit: usize,
    chunk: Bytes,
    /// The start of a line that earlier chunks did not finish.
    partial: Vec<u8>,
    after_cr: bool,
    /// The size of the event so far, and whether it has a `data` line.
    event_size: usize,
    has_data: bool,
}

impl<S> Guard<S> {
    fn new(chunks: S, limit: usize) -> Self {
        Self {
            chunks,
            ended: false,
            limit,
            chunk: Bytes::new(),
            partial: Vec::new(),
            after_cr: false,
            event_size: 0,
            has_data: false,
        }
    }

    /// Takes the next whole line out of the current chunk.
    fn split_line(&mut self) -> Result<Option<Bytes>> {
        if !self.chunk.is_empty()
            && std::mem::take(&mut self.after_cr)
            && self.chunk.starts_with(b"\n")
        {
            self.chunk.advance(1);
        }
        let end = memchr::memchr2(b'\n', b'\r', &self.chunk);
        let piece = self.chunk.split_to(end.map_or(self.chunk.len(), |end| end + 1));
        if self.event_size + self.partial.len() + piece.len() > self.limit.saturating_add(FRAMING) {
            return Err(Error::too_large(self.limit));
        }
        if self.partial.is_empty() && piece.ends_with(b"\n") {
            return Ok(Some(piece));
        }
        self.partial.extend_from_slice(&piece);
        if end.is_none() {
            return Ok(None);
        }
        self.after_cr = self.partial.pop() == Some(b'\r');
        self.partial.push(b'\n');
        Ok(Some(std::mem::take(&mut self.partial).into()))
    }

    /// What the parser gets for a line, if anything.
    fn admit(&mut self, mut line: Bytes) -> Option<Bytes> {
        const BOM: &[u8] = "\u{feff}".as_bytes();
        while line.starts_with(BOM) {
            line.advance(BOM.len());
        }
        match line.as_ref() {
            b"\n" => {
                let had_fields = std::mem::take(&mut self.event_size) > 0;
                let had_data = std::mem::take(&mut self.has_data);
                return had_fields.then(|| if had_data { line } else { "data:\n\n".into() });
            }
            [b'd', b'a', b't', b'a', b':' | b'\n', ..] => self.has_data = true,
            [b':', ..] => return None,
            // This is the default, and the parser is slow enough for a line less to count.
            b"event: message\n" if self.event_size == 0 => return None,
            // The parser copies the id into every later event, so a huge one would cost dearly.
            other if other.len() > FRAMING => return None,
            _ => {}
        }
        self.event_size += line.len();
        match str::from_utf8(&line) {
            Ok(_) => Some(line),
            Err(_) => Some(String::from_utf8_lossy(&line).into_owned().into()),
        }
    }
}

impl<S: Stream<Item = Result<Bytes>> + Unpin> Stream for Guard<S> {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            while let Some(line) = self.split_line()? {
                if let Some(line) = self.admit(line) {
                    return Poll::Ready(Some(Ok(line)));
                }
            }
            if self.ended {
                return Poll::Ready(None);
            }
            self.chunk = match ready!(self.chunks.poll_next_unpin(cx)) {
                Some(chunk) => chunk?,
                // An event that lacks only its blank line has one plain meaning. A line cut short
                // has none, unless it is whole JSON.
                None => {
                    self.ended = true;
                    let data = self.partial.strip_prefix(b"data:");
                    let is_json =
                        |data| serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok();
                    let whole =
                        self.partial.is_empty() && self.has_data || data.is_some_and(is_json);
                    if whole { "\n\n".into() } else { Bytes::new() }
                }
            };
        }
    }
}
