//! Splits a byte stream into lines of bounded length, in linear time.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::runtime::{Instant, timeout_at};

/// Reads start small, so that an idle connection holds little, and grow while they are filled.
const SMALLEST_READ: usize = 512;
const LARGEST_READ: usize = 64 * 1024;

/// How long the memory of a long line is kept for the next. Fresh memory costs more than parsing.
const SPARE_TIME: Duration = Duration::from_millis(250);

pub(crate) enum Line {
    /// A line, without its line feed.
    Whole(Bytes),
    /// The start of a line that passed the limit. The rest of it is skipped.
    TooLong(Bytes),
    /// What the stream ended with, after its last line feed.
    Unfinished(Bytes),
}

pub(crate) struct LineReader<R> {
    reader: R,
    limit: usize,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line feed.
    scanned: usize,
    read_size: usize,
    skipping: bool,
    /// The memory of the last long line, and when to let go of it.
    spare: Option<(BytesMut, Instant)>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        let (buffer, read_size) = (BytesMut::new(), SMALLEST_READ);
        Self { reader, limit, buffer, scanned: 0, read_size, skipping: false, spare: None }
    }

    /// The next line, or `None` at the end of the stream. Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            if let Some(line) = self.buffered() {
                return Ok(Some(line));
            }
            if self.buffer.capacity() - self.buffer.len() < self.read_size / 4 {
                self.make_room();
            }
            let room = self.buffer.capacity() - self.buffer.len();
            match self.read().await? {
                0 if self.buffer.is_empty() => return Ok(None),
                0 => {
                    self.scanned = 0;
                    return Ok(Some(Line::Unfinished(self.buffer.split().freeze())));
                }
                read if read == room => self.read_size = LARGEST_READ.min(self.read_size * 2),
                _ => {}
            }
        }
    }

    fn make_room(&mut self) {
        let needed = self.buffer.len() + self.read_size;
        if needed > LARGEST_READ
            && let Some((mut spare, _)) = self.spare.take()
            && spare.try_reclaim(needed.max(spare.capacity() + 1))
        {
            spare.extend_from_slice(&self.buffer);
            self.buffer = spare;
        }
        self.buffer.reserve(self.read_size);
    }

    async fn read(&mut self) -> io::Result<usize> {
        if let Some((_, until)) = self.spare {
            match Box::pin(timeout_at(until, self.reader.read_buf(&mut self.buffer))).await {
                Ok(read) => return read,
                Err(_) => self.spare = None,
            }
        }
        self.reader.read_buf(&mut self.buffer).await
    }

    fn buffered(&mut self) -> Option<Line> {
        loop {
            let end = memchr::memchr(b'\n', self.buffer.get(self.scanned..)?);
            let length = end.map_or(self.buffer.len(), |offset| self.scanned + offset);
            if end.is_none() && length <= self.limit && !self.skipping {
                self.scanned = length;
                return None;
            }
            let mut line = self.buffer.split_to(length + usize::from(end.is_some()));
            line.truncate(length);
            self.scanned = 0;
            if length > LARGEST_READ {
                // Otherwise the rest would keep the long line's memory for good.
                let rest = BytesMut::from(self.buffer.as_ref());
                let mut spare = std::mem::replace(&mut self.buffer, rest);
                spare.clear();
                self.spare = Some((spare, Instant::now() + SPARE_TIME));
            }
            match std::mem::replace(&mut self.skipping, end.is_none()) {
                true if end.is_none() => return None,
                true => {}
                false if length > self.limit => return Some(Line::TooLong(line.freeze())),
                false => return Some(Line::Whole(line.freeze())),
            }
        }
    }
}
