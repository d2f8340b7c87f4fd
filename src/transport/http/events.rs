//! Server-sent events. `eventsource-stream` parses their fields, behind a guard.
//!
//! On its own that crate takes quadratic time over a long line, has no size limit, panics on a
//! byte order mark, stalls on invalid UTF-8, holds back a line that ends in a bare CR, and drops
//! `id` and `retry` from a block without `data`. The guard hands it only whole, valid, bounded
//! lines, which mends all six. The data goes around it, as it would copy each byte three times.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use eventsource_stream::EventStream;
use futures::{FutureExt, Stream, StreamExt, stream};
use http::HeaderValue;

use crate::error::{Error, ErrorKind, Result};
use crate::transport::Pending;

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
    chunks: S,
    has_ended: bool,
    limit: usize,
    /// The request that is told how much has come of each event.
    pub request: Option<Arc<dyn Pending>>,
    chunk: Bytes,
    /// The start of a line that earlier chunks did not finish.
    partial: Vec<u8>,
    after_cr: bool,
    block: Block,
}

impl<S: Stream<Item = Result<Bytes>> + Unpin> Events<S> {
    pub fn new(chunks: S, limit: usize) -> Self {
        let (request, chunk, partial, block) = Default::default();
        Self { chunks, has_ended: false, limit, request, chunk, partial, after_cr: false, block }
    }

    /// The next event, or `None` at the end of the stream.
    pub async fn next(&mut self, bookmark: &mut Bookmark) -> Result<Option<Event>> {
        loop {
            while let Some(line) = self.split_line()? {
                if let Some(block) = self.block.add(line) {
                    return block.into_event(self.limit, bookmark).map(Some);
                }
            }
            if self.has_ended {
                return Ok(None);
            }
            self.chunk = match self.chunks.next().await {
                Some(chunk) => chunk?,
                None => self.end(),
            };
        }
    }

    /// Takes the next whole line out of the current chunk, without its line end.
    fn split_line(&mut self) -> Result<Option<Bytes>> {
        if !self.chunk.is_empty()
            && std::mem::take(&mut self.after_cr)
            && self.chunk.starts_with(b"\n")
        {
            self.chunk.advance(1);
        }
        let end = memchr::memchr2(b'\n', b'\r', &self.chunk);
        let piece = self.chunk.split_to(end.unwrap_or(self.chunk.len()));
        let size = self.block.size + self.partial.len() + piece.len();
        if size > self.limit.saturating_add(FRAMING) {
            return Err(Error::too_large(self.limit));
        }
        if let Some(request) = self.request.as_ref().filter(|_| !piece.is_empty()) {
            request.receiving(&mut self.partial, size)?;
        }
        if end.is_none() {
            self.partial.extend_from_slice(&piece);
            // An empty slice would keep the connection from reusing its buffer.
            self.chunk = Bytes::new();
            return Ok(None);
        }
        self.after_cr = self.chunk.get_u8() == b'\r';
        if self.partial.is_empty() {
            return Ok(Some(piece));
        }
        self.partial.extend_from_slice(&piece);
        Ok(Some(std::mem::take(&mut self.partial).into()))
    }

    /// The line ends that the stream left out. An event that lacks only its blank line has one
    /// plain meaning. A line cut short has none, unless it is whole JSON.
    fn end(&mut self) -> Bytes {
        self.has_ended = true;
        let is_json = |data| serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok();
        let is_whole = self.partial.is_empty() && self.block.data.is_some()
            || self.partial.strip_prefix(b"data:").is_some_and(is_json);
        if is_whole { "\n\n".into() } else { Bytes::new() }
    }
}

/// The lines of one event.
#[derive(Default)]
struct Block {
    size: usize,
    data: Option<Bytes>,
    /// The other lines, each with a line feed.
    fields: String,
}

impl Block {
    /// Returns the block if `line` ends it.
    fn add(&mut self, mut line: Bytes) -> Option<Self> {
        const BOM: &[u8] = "\u{feff}".as_bytes();
        while line.starts_with(BOM) {
            line.advance(BOM.len());
        }
        let size = line.len() + 1;
        match line.as_ref() {
            b"" => return (self.size > 0).then(|| std::mem::take(self)),
            [b':', ..] => return None,
            // This is the default, so an event with no other field needs no parser.
            b"event: message" if self.fields.is_empty() => return None,
            b"data" | [b'd', b'a', b't', b'a', b':', ..] => {
                line.advance(if line.starts_with(b"data: ") { 6 } else { line.len().min(5) });
                self.add_data(line);
            }
            // An id is sent back in a header, which could not hold one so long.
            other if other.len() >= FRAMING => return None,
            other => self.fields.extend([&String::from_utf8_lossy(other), "\n"]),
        }
        self.size += size;
        None
    }

    fn add_data(&mut self, value: Bytes) {
        let Some(earlier) = self.data.take() else { return self.data = Some(value) };
        let mut joined = BytesMut::from(earlier);
        joined.extend_from_slice(b"\n");
        joined.extend_from_slice(&value);
        self.data = Some(joined.freeze());
    }

    fn into_event(self, limit: usize, bookmark: &mut Bookmark) -> Result<Event> {
        let data = self.data.unwrap_or_default();
        if data.len() > limit {
            return Err(Error::too_large(limit));
        }
        let fields = if self.fields.is_empty() { Default::default() } else { parse(&self.fields)? };
        if !fields.id.is_empty() {
            bookmark.last_id = fields.id;
        }
        bookmark.retry = fields.retry.or(bookmark.retry);
        Ok(match fields.event.as_str() {
            // Some servers put their JSON-RPC errors in events of that name.
            "" | "message" | "error" if !data.is_empty() => Event::Message(data),
            "endpoint" => Event::Endpoint(String::from_utf8_lossy(&data).into_owned()),
            _ => Event::Other,
        })
    }
}

fn parse(fields: &str) -> Result<eventsource_stream::Event> {
    let lines = fields.split_inclusive('\n').chain(["data:\n\n"]).map(Ok::<_, Infallible>);
    let event = EventStream::new(stream::iter(lines)).next().now_or_never().flatten();
    event
        .and_then(Result::ok)
        .ok_or_else(|| Error::new(ErrorKind::InvalidResponse, "a malformed event"))
}
