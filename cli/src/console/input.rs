//! Reads a line of stdin, in a way that can be cancelled.

use std::io::{self, IsTerminal};

use tokio::sync::oneshot;

use crate::failure::{Failure, Result};

/// `None` at the end of the input.
pub async fn line() -> Result<Option<String>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        // A read that nobody waits for any more would take the next line from the shell.
        while io::stdin().is_terminal() && !is_ready() && !sender.is_closed() {}
        if !sender.is_closed() {
            let _ = sender.send(io::stdin().lines().next().transpose());
        }
    });
    receiver.await.unwrap_or(Ok(None)).map_err(|cause| Failure::io("cannot read stdin", cause))
}

/// Waits a moment for the terminal to have a line.
#[cfg(unix)]
fn is_ready() -> bool {
    use std::os::fd::AsFd;

    use nix::poll::{PollFd, PollFlags, poll};

    let polled = poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], 50u8);
    !matches!(polled, Ok(0) | Err(nix::Error::EINTR))
}

#[cfg(not(unix))]
fn is_ready() -> bool {
    true
}
