//! The lines that are on their way into a byte stream.
//!
//! Whole lines join one buffer, so a dropped call never tears one. The first sender writes its line
//! itself, which spares it a trip through another task. What follows before the pump's next turn,
//! and what the stream does not take at once, the pump writes with one call. While the stream is
//! full, new lines wait outside the buffer, and a request that is abandoned there is never sent.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::AsyncWrite;
use tokio::sync::Semaphore;

use super::outgoing::Outgoing;
use crate::runtime::Handle;
use crate::util::lock;

/// How many lines may wait for the stream before their senders wait too.
const ROOM: usize = 256;

/// The buffer takes no more lines once it is this long.
const BATCH: usize = 16 * 1024;

pub(super) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub(super) struct Outbox {
    state: Mutex<Queue>,
    /// Closed once no more lines are taken.
    room: Semaphore,
    /// The pump's runtime. A writer must not tie itself to a sender's, which may end sooner.
    home: Handle,
}

struct Queue {
    /// `None` once the stream has ended.
    writer: Option<Writer>,
    bytes: Vec<u8>,
    written: usize,
    /// Where each line starts in `bytes`, and its id if it is a request.
    lines: Vec<(usize, Option<i64>)>,
    /// The lines for the next buffer.
    held: VecDeque<Outgoing>,
    /// Whether the stream has refused to take the whole buffer.
    is_full: bool,
    /// Whether nothing was sent since the pump last found the buffer empty.
    is_quiet: bool,
    pump: Waker,
    /// How the stream ended, until the pump takes that.
    outcome: Option<io::Result<()>>,
}

impl Outbox {
    pub fn new(writer: Writer) -> Self {
        let state = Queue {
            writer: Some(writer),
            bytes: Vec::new(),
            written: 0,
            lines: Vec::new(),
            held: VecDeque::new(),
            is_full: false,
            is_quiet: true,
            // The pump's first turn comes without waking.
            pump: Waker::noop().clone(),
            outcome: None,
        };
        Self { state: state.into(), room: Semaphore::new(ROOM), home: Handle::current() }
    }

    /// Takes a message, or returns `false` if it is too late for that.
    pub async fn send(&self, message: &Outgoing) -> bool {
        // Unlike `acquire`, this never yields for fairness, which would let lines change places.
        let place = match self.room.try_acquire() {
            Ok(place) => Ok(place),
            Err(_) => Box::pin(self.room.acquire()).await,
        };
        let Ok(place) = place else { return false };
        place.forget();
        let state = &mut *lock(&self.state);
        if self.room.is_closed() {
            return false;
        }
        if state.is_full || state.bytes.len() >= BATCH {
            state.held.push_back(message.clone());
        } else {
            state.push(message);
        }
        if std::mem::take(&mut state.is_quiet) {
            self.write_now(state);
        } else {
            state.pump.wake_by_ref();
        }
        true
    }

    /// Ends the stream after the lines that are waiting, which is at once if there are none.
    pub fn close(&self) {
        let state = &mut *lock(&self.state);
        self.room.close();
        self.write_now(state);
    }

    /// Writes until the stream has been closed, or breaks.
    pub async fn pump(&self) -> io::Result<()> {
        poll_fn(|cx| {
            let state = &mut *lock(&self.state);
            state.pump.clone_from(cx.waker());
            state.advance(cx, &self.room);
            state.is_quiet = state.lines.is_empty();
            state.outcome.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Drops the stream, and returns the requests of which no byte was written.
    pub fn abandon(&self) -> impl Iterator<Item = i64> + use<> {
        let state = &mut *lock(&self.state);
        self.room.close();
        (state.writer, state.bytes) = (None, Vec::new());
        let (lines, written) = (std::mem::take(&mut state.lines), state.written);
        let unwritten = lines.into_iter().filter(move |(start, _)| *start >= written);
        let held = std::mem::take(&mut state.held).into_iter().map(|message| message.id);
        unwritten.map(|(_, id)| id).chain(held).flatten()
    }

    /// Writes with the pump's waker, so that the pump carries on if the stream has to wait.
    fn write_now(&self, state: &mut Queue) {
        let (pump, _at_home) = (state.pump.clone(), self.home.enter());
        state.advance(&mut Context::from_waker(&pump), &self.room);
        if state.outcome.is_some() {
            pump.wake();
        }
    }
}

impl Queue {
    fn advance(&mut self, cx: &mut Context<'_>, room: &Semaphore) {
        if let Poll::Ready(outcome) = self.poll_end(cx, room) {
            (self.writer, self.outcome) = (None, Some(outcome));
        }
    }

    /// Writes what it can, and is ready when that ends the stream.
    fn poll_end(&mut self, cx: &mut Context<'_>, room: &Semaphore) -> Poll<io::Result<()>> {
        while !self.lines.is_empty() {
            self.is_full = true;
            ready!(self.poll_write(cx))?;
            room.add_permits(self.lines.len());
            self.lines.clear();
            (self.bytes, self.written, self.is_full) = (Vec::new(), 0, false);
            self.refill(room);
        }
        match &mut self.writer {
            Some(writer) if room.is_closed() => Pin::new(writer).poll_shutdown(cx),
            _ => Poll::Pending,
        }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(mut writer) = self.writer.as_mut().map(Pin::new) else { return Poll::Pending };
        while let Some(rest @ [_, ..]) = self.bytes.get(self.written..) {
            match ready!(writer.as_mut().poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        writer.poll_flush(cx)
    }

    fn refill(&mut self, room: &Semaphore) {
        while self.bytes.len() < BATCH
            && let Some(message) = self.held.pop_front()
        {
            if message.pending.as_ref().is_some_and(|pending| pending.is_abandoned()) {
                room.add_permits(1);
            } else {
                self.push(&message);
            }
        }
    }

    fn push(&mut self, message: &Outgoing) {
        self.lines.push((self.bytes.len(), message.id));
        self.bytes.reserve(message.body.len() + 1);
        self.bytes.extend_from_slice(&message.body);
        self.bytes.push(b'\n');
    }
}
