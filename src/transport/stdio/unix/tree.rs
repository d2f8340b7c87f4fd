//! Signals a child's process group, and those of its descendants that have left the group.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use process_wrap::tokio::ChildWrapper;

use super::descendants::{self, Process};
use super::watchdog::Watchdog;

const POLL: Duration = Duration::from_millis(50);

/// A child and its descendants. Dropping this ends them, with no need for a runtime.
pub(crate) struct Tree {
    child: Box<dyn ChildWrapper>,
    /// The id of the child and of its group. `None` once the group is gone or killed, since the
    /// id may then become somebody else's.
    group: Option<Pid>,
    /// The child and its descendants, when they were last looked for.
    known: Vec<Process>,
    watchdog: Option<Watchdog>,
}

impl Tree {
    pub(super) fn new(
        child: Box<dyn ChildWrapper>,
        watchdog: io::Result<Watchdog>,
        shutdown_timeout: Duration,
    ) -> io::Result<Self> {
        let id = child.id().ok_or_else(|| io::Error::other("it has no process id"))?;
        let group = Pid::from_raw(id.cast_signed());
        // A container may have no shell. Its processes end with it anyway.
        let watchdog = watchdog
            .and_then(|watchdog| watchdog.watch(group, shutdown_timeout))
            .inspect_err(|error| tracing::debug!(%error, "the child has no watchdog"));
        Ok(Self { child, group: Some(group), known: Vec::new(), watchdog: watchdog.ok() })
    }

    /// `None` once the child has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for the child itself, whatever its descendants do.
    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.inner_mut().wait().await.ok()
    }

    /// Remembers who descends from the child, which cannot be told once a parent has ended.
    pub async fn note_descendants(&mut self) {
        let child = self.id().and(self.group);
        self.known = descendants::find(child, &self.known).await;
    }

    /// Asks them all to end. `false` means that none is left.
    pub async fn terminate(&mut self) -> bool {
        if self.id().is_none() {
            // What a child has detached before it ended by itself may be the user's own browser.
            self.known.retain(|process| Some(process.group) == self.group);
        }
        self.signal(Signal::SIGTERM).await;
        self.group.is_some() || !self.known.is_empty()
    }

    /// Waits for the child, and for the descendants that were asked to end.
    pub async fn terminated(&mut self) {
        self.exited().await;
        self.note_descendants().await;
        while !self.known.is_empty() {
            tokio::time::sleep(POLL).await;
            self.note_descendants().await;
        }
    }

    pub async fn kill(&mut self) {
        self.signal(Signal::SIGKILL).await;
        self.group = None;
    }

    /// Ends the watchdog, when nothing is left for it to do.
    pub async fn release(mut self) {
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.stop().await;
        }
    }

    async fn signal(&mut self, signal: Signal) {
        self.note_descendants().await;
        for detached in self.known.iter().filter(|process| Some(process.group) != self.group) {
            let _ = kill(detached.id, signal);
        }
        self.signal_group(signal);
    }

    fn signal_group(&mut self, signal: Signal) {
        let is_reaped = self.id().is_none();
        self.group = self.group.filter(|&group| match is_reaped {
            // An id is not given out while a group has it, so a new process with it is a stranger.
            true => kill(group, None) == Err(Errno::ESRCH) && killpg(group, signal).is_ok(),
            // `setsid` may not have made the group yet.
            false => killpg(group, signal).or_else(|_| kill(group, signal)).is_ok(),
        });
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if self.watchdog.is_none() {
            self.signal_group(Signal::SIGKILL);
        }
    }
}
