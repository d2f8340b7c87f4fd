//! One message per line over a byte stream: what `Stdio`, `Io` and `InProcess` share.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use scopeguard::guard;
use tokio::io::AsyncRead;

use super::framing::{Frame, Framing};
use super::outbox::{Outbox, Writer};
use super::{Inbox, Multiplexer, Outgoing};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::timeout;
use crate::wire::{Line, LineReader, Response};

/// How long replies that are already on their way get, once the other side is known to be gone.
pub(super) const DRAIN_TIME: Duration = Duration::from_millis(250);

/// The sending end.
#[derive(Clone)]
pub(super) struct Pipe {
    pub multiplexer: Multiplexer,
    outbox: Arc<Outbox>,
}

impl Pipe {
    /// Returns the pipe, and the future that moves its bytes. Once that ends, its owner passes
    /// the cause to [`Multiplexer::fail`].
    pub fn open(
        inbox: Inbox,
        reader: impl AsyncRead + Unpin,
        writer: Writer,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let pipe =
            Self { multiplexer: Multiplexer::new(inbox), outbox: Outbox::new(writer).into() };
        (pipe.clone(), pipe.pump(reader))
    }

    pub async fn request(&self, request: &Outgoing) -> Result<Response> {
        self.multiplexer.request(request, self.write(request)).await
    }

    pub async fn send(&self, message: &Outgoing) -> Result<()> {
        self.multiplexer.note_answer(&message.body);
        self.multiplexer.send(self.write(message)).await
    }

    /// Fails all requests, and closes the stream's write half after what has been sent.
    pub fn close(&self) {
        self.multiplexer.fail(Error::closed());
        self.outbox.close();
    }

    /// Fails the requests of a connection that the client has given up on, and starts anew.
    pub fn replace(&self) {
        self.multiplexer.fail(Error::new(ErrorKind::ConnectionLost, "the connection was replaced"));
    }

    async fn write(&self, message: &Outgoing) -> Result<()> {
        if !self.outbox.send(message).await {
            // The failure is on its way, and will say why.
            message.id.inspect(|id| self.multiplexer.mark_unsent(*id)).ok_or_else(ended)?;
        }
        Ok(())
    }

    async fn pump(self, reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let Self { multiplexer, outbox } = &self;
        let writing = guard((), |()| outbox.abandon().for_each(|id| multiplexer.mark_unsent(id)));
        let mut reading = pin!(read(reader, multiplexer));
        let written = tokio::select! {
            // The writer goes first, so that a flood of input cannot hold up a cancellation.
            biased;
            written = outbox.pump() => written,
            outcome = &mut reading => return outcome,
        };
        drop(writing);
        match written {
            Ok(()) => reading.await,
            Err(cause) => timeout(DRAIN_TIME, reading).await.unwrap_or(Err(cause)),
        }
    }
}

pub(super) fn ended() -> Error {
    Error::new(ErrorKind::ConnectionLost, "the server closed the connection")
}

async fn read(reader: impl AsyncRead + Unpin, multiplexer: &Multiplexer) -> io::Result<()> {
    let mut lines = LineReader::new(reader, multiplexer.inbox().max_message_size);
    let mut framing = Framing::new(multiplexer.inbox().max_message_size);
    while let Some(line) = lines.next().await? {
        match line {
            Line::Whole(line) => match framing.take(line) {
                Ok(Some(Frame::Whole(frame))) => multiplexer.receive_line(&frame),
                Ok(Some(Frame::TooLong(start))) => multiplexer.refuse(&start),
                Ok(None) => {}
                Err(cause) => multiplexer.fail(cause),
            },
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
