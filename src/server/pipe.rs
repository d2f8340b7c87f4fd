//! Serving one client over lines of JSON: stdio, any pair of streams, or in-process.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::watch;
use tokio::time::sleep;

use super::dispatch;
use super::dispatch::link::{Link, ServerCore};
use super::message::budget::Lease;
use super::message::output::{self, Frames};
use super::message::{Incoming, Messages};
use super::pending::Lifetime;
use super::request::caller::Peer;
use super::session::OwnedSession;
use crate::wire::{Line, LineReader};

/// No more input is read while this many bytes of output are unread.
const UNREAD_OUTPUT: usize = 4 << 20;

/// The least time that the last output gets to be read.
const LEAST_FLUSH_TIME: Duration = Duration::from_secs(1);

/// How long a write may take, and the option that says so. A client that has only paused may take
/// any time, so there is a limit only once its input has ended or is no longer being read.
type WriteLimit = Option<(Duration, &'static str)>;

/// Serves until the input ends, the session is closed or the server shuts down. After the end of
/// the input, running calls get `grace` to finish.
pub fn serve(
    core: ServerCore,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    grace: Duration,
) -> impl Future<Output = io::Result<()>> {
    // Taken before the first poll, so that a shutdown in between is not missed.
    let lifetime = core.shared.shutdown.lifetime();
    let (stopped, pipe) = (lifetime.stopped.clone(), lifetime.child());
    lifetime.requests.track_future(async move {
        stopped.run_until_cancelled(run(core, pipe, reader, writer, grace)).await.unwrap_or(Ok(()))
    })
}

async fn run(
    core: ServerCore,
    lifetime: Lifetime,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    grace: Duration,
) -> io::Result<()> {
    let (session, (outlet, frames)) = (OwnedSession::new(&lifetime.stopped), output::channel());
    session.set_outlet(outlet.clone());
    let (draining, shutdown_timeout) = (lifetime.draining.clone(), core.options.shutdown_timeout);
    let peer = Peer { session: Some(session.clone()), ..Peer::default() };
    let link = Link { core, session: session.clone(), peer, outlet, lifetime, remote: false };
    let limit = watch::Sender::<WriteLimit>::default();

    let reading = async {
        let read = async {
            tokio::select! {
                read = read(reader, Arc::new(link), &limit) => read,
                () = session.closed() => Ok(()),
            }
        };
        let read = draining.run_until_cancelled(read).await;
        session.hang_up();
        draining.cancel();
        // If a shutdown ended the reading, it also stops the calls when their time is up.
        if read.transpose()?.is_some() {
            limit.send_replace(Some((shutdown_timeout.max(LEAST_FLUSH_TIME), "shutdown_timeout")));
            sleep(grace).await;
            session.close();
        }
        std::future::pending().await
    };
    // Writing ends when the link and every request have dropped their outlets.
    tokio::select! {
        failed = reading => failed,
        written = write(writer, frames, limit.subscribe()) => written,
    }
}

async fn read(
    reader: impl AsyncRead + Unpin,
    link: Arc<Link>,
    write_limit: &watch::Sender<WriteLimit>,
) -> io::Result<()> {
    let options = &link.core.options;
    let mut lines = LineReader::new(reader, options.max_message_size);
    let receive = async |message| {
        if !link.outlet.is_below(UNREAD_OUTPUT) {
            write_limit.send_replace(Some((options.stall_timeout, "stall_timeout")));
            link.outlet.below(UNREAD_OUTPUT).await;
            write_limit.send_replace(None);
        }
        dispatch::receive(&link, message, ());
        // Lets the requests run, so that their responses count before many more are taken.
        tokio::task::consume_budget().await;
    };
    while let Some(line) = lines.next().await? {
        match line {
            Line::Whole(line) | Line::Unfinished(line) if line.trim_ascii().is_empty() => {}
            Line::Whole(line) | Line::Unfinished(line) => {
                for message in
                    Messages::new(&line, Lease::new(None, options.buffer_limit()).into(), options)
                {
                    receive(message).await;
                }
            }
            Line::TooLong(start) => {
                receive(Incoming::too_large(&start, options)).await;
            }
        }
    }
    Ok(())
}

async fn write(
    writer: impl AsyncWrite + Unpin,
    mut frames: Frames,
    mut limit: watch::Receiver<WriteLimit>,
) -> io::Result<()> {
    const PIECE: usize = 64 * 1024;
    let mut writer = BufWriter::new(writer);
    while let Some(first) = frames.next().await {
        let mut next = Some(first);
        while let Some(frame) = next {
            for piece in frame.bytes.chunks(PIECE).chain([b"\n".as_slice()]) {
                within(&mut limit, writer.write_all(piece)).await?;
            }
            next = frames.next_ready();
        }
        within(&mut limit, writer.flush()).await?;
    }
    within(&mut limit, writer.shutdown()).await
}

async fn within(
    limit: &mut watch::Receiver<WriteLimit>,
    write: impl Future<Output = io::Result<()>>,
) -> io::Result<()> {
    let expired = async {
        let (time, option) = (*limit.wait_for(Option::is_some).await.ok()?)?;
        sleep(time).await;
        Some(format!("the client read no output for {time:?} ({option})"))
    };
    tokio::select! {
        biased;
        written = write => written,
        Some(message) = expired => Err(io::Error::new(io::ErrorKind::TimedOut, message)),
    }
}
