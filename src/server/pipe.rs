//! Serving one client over lines of JSON: stdio, any pair of streams, or in-process.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter, DuplexStream};
use tokio::sync::mpsc;

use super::Server;
use super::frame::{Frame, QUEUED_FRAMES};
use super::incoming::Incoming;
use super::link::Link;
use super::session::Session;
use super::shutdown::{Shutdown, Signal};
use crate::error::{Error, ErrorKind, Result};
use crate::transport::InProcessServer;
use crate::util::OnDrop;
use crate::wire::{Line, LineReader};

impl Server {
    /// Serves standard input and output, until the input ends or the server is shut down. Nothing
    /// else in the program may write to standard output.
    ///
    /// Tokio cannot interrupt a read of standard input, and waits for it before its runtime ends.
    /// To leave while the input is still open, call [`std::process::exit`].
    pub async fn serve_stdio(&self) -> Result<()> {
        self.serve_io(tokio::io::stdin(), tokio::io::stdout()).await
    }

    /// Serves the framing of stdio over any streams, until `reader` ends or the server is shut
    /// down. Calls that are running then still get their time to finish.
    pub async fn serve_io(
        &self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let (signal, grace) = (self.shared.shutdown.signal(), self.options.shutdown_timeout);
        serve(self.clone(), reader, writer, signal, grace).await.or_else(|cause| {
            match cause.kind() {
                // The client has gone, which is how a session ends.
                io::ErrorKind::BrokenPipe => Ok(()),
                _ => Err(Error::caused_by(ErrorKind::Io, "cannot serve the stream", &cause)),
            }
        })
    }
}

impl InProcessServer for Server {
    fn serve(&self, stream: DuplexStream) -> BoxFuture<'static, ()> {
        let (reader, writer) = tokio::io::split(stream);
        // Such a client ends both directions at once, so there is nobody to finish calls for.
        let served =
            serve(self.clone(), reader, writer, self.shared.shutdown.signal(), Duration::ZERO);
        served.map(drop).boxed()
    }
}

async fn serve(
    server: Server,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    signal: Signal,
    grace_after_input: Duration,
) -> io::Result<()> {
    let (outlet, frames) = mpsc::channel(QUEUED_FRAMES);
    let (session, requests) = (Arc::new(Session::default()), Shutdown::default());
    session.set_outlet(outlet.clone());
    let _close = OnDrop::new(|| session.close());
    let grace_after_shutdown = server.options.shutdown_timeout;
    let link =
        Link { server, session: session.clone(), outlet, headers: None, signal: requests.signal() };

    let reading = async {
        let grace = tokio::select! {
            read = read(reader, link) => read.map(|()| grace_after_input)?,
            () = signal.clone().draining() => grace_after_shutdown,
        };
        session.hang_up();
        requests.run(grace).await;
        Ok(())
    };
    tokio::select! {
        served = futures::future::try_join(reading, write(writer, frames)) => served.map(drop),
        () = signal.clone().stopped() => Ok(()),
    }
}

async fn read(reader: impl AsyncRead + Unpin, link: Link) -> io::Result<()> {
    let limit = link.server.options.max_message_size;
    let mut lines = LineReader::new(reader, limit);
    while let Some(line) = lines.next().await? {
        let messages = match line {
            Line::Whole(line) | Line::Unfinished(line) if line.trim_ascii().is_empty() => continue,
            Line::Whole(line) | Line::Unfinished(line) => Incoming::all_in(&line),
            Line::TooLong(start) => vec![Incoming::too_large(&start, limit)],
        };
        for message in messages {
            link.receive(message).await;
        }
    }
    Ok(())
}

async fn write(
    writer: impl AsyncWrite + Unpin,
    mut frames: mpsc::Receiver<Frame>,
) -> io::Result<()> {
    let (mut writer, mut ready) = (BufWriter::new(writer), Vec::new());
    while frames.recv_many(&mut ready, QUEUED_FRAMES).await > 0 {
        for frame in ready.drain(..) {
            writer.write_all(&frame.bytes).await?;
            writer.write_all(b"\n").await?;
        }
        writer.flush().await?;
    }
    writer.shutdown().await
}
