//! One message per line over a byte stream: what `Stdio`, `Io` and `InProcess` share.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Inbox, Multiplexer};
use crate::error::{Error, ErrorKind, Result};
use crate::wire::{Line, LineReader, Outgoing, Response};

/// How many messages may wait for the writer before their senders wait too.
const QUEUE: usize = 256;

/// How long replies that are already on their way get, once the other side is known to be gone.
pub(super) const LAST_WORDS: Duration = Duration::from_millis(250);

/// The sending end. Dropping its last clone closes the stream's write half.
#[derive(Clone)]
pub(super) struct Pipe {
    pub multiplexer: Multiplexer,
    frames: mpsc::Sender<Frame>,
}

struct Frame {
    id: Option<i64>,
    body: Bytes,
}

impl Pipe {
    /// Returns the pipe, and the future that moves its bytes. Once that ends, its owner passes
    /// the cause to [`Multiplexer::fail`].
    pub fn open(
        inbox: Inbox,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let multiplexer = Multiplexer::new(inbox);
        let (frames, queue) = mpsc::channel(QUEUE);
        (
            Self { multiplexer: multiplexer.clone(), frames },
            pump(multiplexer, queue, reader, writer),
        )
    }

    pub async fn request(&self, request: &Outgoing) -> Result<Response> {
        self.multiplexer.request(request, self.enqueue(request)).await
    }

    pub async fn send(&self, message: &Outgoing) -> Result<()> {
        self.multiplexer.send(self.enqueue(message)).await
    }

    // The one writer takes whole frames from the queue, so a dropped call never tears a line.
    async fn enqueue(&self, message: &Outgoing) -> Result<()> {
        let frame = Frame { id: message.id, body: message.body.clone() };
        if self.frames.send(frame).await.is_err() {
            // The failure is on its way, and will say why.
            message.id.inspect(|id| self.multiplexer.mark_unsent(*id)).ok_or_else(ended)?;
        }
        Ok(())
    }
}

async fn pump(
    multiplexer: Multiplexer,
    mut queue: mpsc::Receiver<Frame>,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut reading = pin!(read(reader, &multiplexer));
    let outcome = tokio::select! {
        // The writer goes first, so that a flood of input cannot hold up a cancellation.
        biased;
        written = write(writer, &mut queue, &multiplexer) => match written {
            Ok(()) => reading.await,
            Err(cause) => timeout(LAST_WORDS, reading).await.unwrap_or(Err(cause)),
        },
        outcome = &mut reading => outcome,
    };
    queue.close();
    while let Some(frame) = queue.recv().await {
        frame.id.inspect(|id| multiplexer.mark_unsent(*id));
    }
    outcome
}

pub(super) fn ended() -> Error {
    Error::new(ErrorKind::ConnectionLost, "the server closed the connection")
}

async fn read(reader: impl AsyncRead + Unpin, multiplexer: &Multiplexer) -> io::Result<()> {
    let mut lines = LineReader::new(reader, multiplexer.inbox().max_message_size);
    while let Some(line) = lines.next().await? {
        match line {
            Line::Whole(frame) => multiplexer.receive(&frame),
            Line::TooLong(start) => multiplexer.refuse(&start),
            // A server that dies in mid-reply is reported as dead, not as talking nonsense.
            Line::Unfinished(frame) => {
                if serde_json::from_slice::<serde::de::IgnoredAny>(&frame).is_ok() {
                    multiplexer.receive(&frame);
                }
            }
        }
    }
    Ok(())
}

/// Writes all that has queued up with one call.
async fn write(
    mut writer: impl AsyncWrite + Unpin,
    queue: &mut mpsc::Receiver<Frame>,
    multiplexer: &Multiplexer,
) -> io::Result<()> {
    let mut frames = Vec::new();
    while queue.recv_many(&mut frames, QUEUE).await > 0 {
        let mut bytes = Vec::with_capacity(frames.iter().map(|frame| frame.body.len() + 1).sum());
        for frame in &frames {
            bytes.extend_from_slice(&frame.body);
            bytes.push(b'\n');
        }
        let mut unwritten = bytes.as_slice();
        if let Err(cause) = writer.write_all_buf(&mut unwritten).await {
            let mut left = unwritten.len();
            for frame in frames.iter().rev() {
                let Some(rest) = left.checked_sub(frame.body.len() + 1) else { break };
                frame.id.inspect(|id| multiplexer.mark_unsent(*id));
                left = rest;
            }
            return Err(cause);
        }
        writer.flush().await?;
        frames.clear();
    }
    writer.shutdown().await
}
