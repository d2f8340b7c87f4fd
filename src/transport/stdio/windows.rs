//! A child on Windows, where a job object holds it and all that it starts.
//!
//! Windows ends a job when its last handle closes, so the job cannot outlive this process.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};

use super::process::{LoginPath, Pipes};
use crate::transport::Inbox;

const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// A program that is started from the desktop has the user's `PATH` already.
pub(super) fn use_login_path() {}

pub(super) async fn login_path(_: &Inbox) -> LoginPath<'static> {
    None
}

pub(super) struct Launcher;

impl Launcher {
    pub fn choose(_may_wrap: bool) -> Self {
        Self
    }

    pub fn command(&self, program: &OsStr) -> Command {
        Command::new(program)
    }

    pub fn spawn(self, mut command: Command, _: Duration) -> io::Result<(Tree, Pipes)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut flags = CreationFlags(Default::default());
        flags.0.0 = CREATE_NO_WINDOW;
        let mut command = CommandWrap::from(tokio::process::Command::from(command));
        let mut child = command.wrap(KillOnDrop).wrap(flags).wrap(JobObject).spawn()?;
        match (child.stdin().take(), child.stdout().take(), child.stderr().take()) {
            (Some(input), Some(output), Some(errors)) => {
                Ok((Tree(child), (Box::new(input), output, errors)))
            }
            _ => Err(io::Error::other("it has no pipes")),
        }
    }
}

/// A child and its descendants. Dropping this kills them.
pub(super) struct Tree(Box<dyn ChildWrapper>);

impl Tree {
    pub fn id(&self) -> Option<u32> {
        self.0.id()
    }

    /// Waits for the child itself, whatever its descendants do.
    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.0.inner_mut().wait().await.ok()
    }

    /// The job keeps track of them.
    pub async fn note_descendants(&mut self) {}

    /// Windows has no way to ask a program without a console to end, so they only get more time.
    pub async fn terminate(&mut self) -> bool {
        true
    }

    pub async fn terminated(&mut self) {
        self.exited().await;
    }

    pub async fn kill(&mut self) {
        let _ = self.0.start_kill();
    }

    pub async fn release(self) {}
}
