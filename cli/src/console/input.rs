//! What comes from the user: lines of stdin, the terminal's mode, and signals.

use std::io::{self, IsTerminal};
#[cfg(unix)]
use std::ops::Deref;

use futures::stream::{self, BoxStream, SelectAll, StreamExt};
#[cfg(unix)]
use nix::sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};
use tokio::sync::oneshot;

use crate::failure::{Failure, Result};

/// Reads a line of stdin, or `None` at its end. Dropping the future cancels a read of a terminal.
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

/// Restores the terminal's mode when the result is dropped.
#[cfg(unix)]
pub fn save_mode() -> Option<impl Deref<Target = Termios>> {
    let mode = tcgetattr(io::stdin()).ok()?;
    Some(scopeguard::guard(mode, |mode| _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &mode)))
}

/// Hides what is typed until the result is dropped. Only Unix can.
#[cfg(unix)]
pub fn hide_typing() -> Option<impl Sized> {
    let saved = save_mode()?;
    let mut hidden = Termios::clone(&saved);
    hidden.local_flags = (hidden.local_flags - LocalFlags::ECHO) | LocalFlags::ECHONL;
    tcsetattr(io::stdin(), SetArg::TCSANOW, &hidden).ok().map(|()| saved)
}

#[cfg(not(unix))]
pub fn hide_typing() -> Option<()> {
    None
}

/// Whether stdin is a pipe or a file, and not a terminal or `/dev/null`.
#[cfg(unix)]
pub fn is_redirected() -> bool {
    use nix::sys::stat::{SFlag, fstat};

    let kind = |mode| SFlag::from_bits_truncate(mode) & SFlag::S_IFMT;
    fstat(io::stdin()).is_ok_and(|stdin| kind(stdin.st_mode) != SFlag::S_IFCHR)
}

#[cfg(not(unix))]
pub fn is_redirected() -> bool {
    !io::stdin().is_terminal()
}

pub const INTERRUPT: u8 = 2;

/// The signals that end a command. Children have their own process group, so they get none of them.
pub struct Signals(SelectAll<BoxStream<'static, u8>>);

impl Signals {
    /// Listens for SIGHUP and SIGTERM, and optionally for Ctrl-C.
    pub fn listen(with_interrupt: bool) -> Result<Self> {
        Self::of(ENDING.iter().copied().chain(with_interrupt.then_some(INTERRUPT)))
    }

    pub fn interrupts() -> Result<Self> {
        Self::of([INTERRUPT])
    }

    /// The number of the next signal.
    pub async fn next(&mut self) -> u8 {
        match self.0.next().await {
            Some(number) => number,
            None => std::future::pending().await,
        }
    }

    fn of(numbers: impl IntoIterator<Item = u8>) -> Result<Self> {
        let streams = numbers.into_iter().map(|number| {
            let mut signal = register(number)?;
            Ok(stream::poll_fn(move |cx| signal.poll_recv(cx)).map(move |()| number).boxed())
        });
        let streams: io::Result<_> = streams.collect();
        streams.map(Self).map_err(|cause| Failure::io("cannot listen for signals", cause))
    }
}

/// SIGHUP and SIGTERM.
const ENDING: &[u8] = if cfg!(unix) { &[1, 15] } else { &[] };

#[cfg(unix)]
fn register(number: u8) -> io::Result<tokio::signal::unix::Signal> {
    tokio::signal::unix::signal(i32::from(number).into())
}

#[cfg(windows)]
fn register(_: u8) -> io::Result<tokio::signal::windows::CtrlC> {
    tokio::signal::windows::ctrl_c()
}
