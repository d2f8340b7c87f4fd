//! The signals that end a command. Children have their own process group, so they get none of them.

use std::io;

use futures::stream::{self, BoxStream, SelectAll, StreamExt};

use crate::failure::{Failure, Result};

pub const INTERRUPT: u8 = 2;

pub struct Signals(SelectAll<BoxStream<'static, u8>>);

impl Signals {
    /// Requests to end, with or without Ctrl-C.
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
