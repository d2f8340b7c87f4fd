//! A child's standard input on Unix, which the runtime watches only once it has been full.
//!
//! Most never are. Tokio's own pipe is registered from the start, and takes no byte before the
//! runtime has seen that it is empty, which makes starting a child measurably dearer.

use std::io::{self, PipeReader, Write};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use nix::fcntl::{F_SETFL, OFlag, fcntl};
use tokio::io::AsyncWrite;
use tokio::process::ChildStdin;

/// Holds the pipe in one of its two forms. Dropping this closes it.
pub(super) struct Input {
    plain: Option<std::process::ChildStdin>,
    watched: Option<ChildStdin>,
}

impl Input {
    /// Returns the child's end as well.
    pub fn new() -> io::Result<(Self, PipeReader)> {
        let (theirs, ours) = io::pipe()?;
        fcntl(&ours, F_SETFL(OFlag::O_NONBLOCK))?;
        Ok((Self { plain: Some(OwnedFd::from(ours).into()), watched: None }, theirs))
    }
}

impl AsyncWrite for Input {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match self.plain.as_mut().map(|plain| plain.write(bytes)) {
            Some(Err(full)) if full.kind() == io::ErrorKind::WouldBlock => {
                self.watched = self.plain.take().map(ChildStdin::from_std).transpose()?;
            }
            Some(written) => return Poll::Ready(written),
            None => {}
        }
        Pin::new(self.watched.as_mut().ok_or(io::ErrorKind::BrokenPipe)?).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
