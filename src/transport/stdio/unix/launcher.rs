//! Starts a child as the leader of a process group that has no terminal.
//!
//! A group that shares our terminal is a background job, and is stopped for good when it touches
//! that terminal, as `bash -i` and the prompts of ssh do. In a session of its own, the first works
//! and the second fails at once. But `Command` can start a session only by forking, which stalls
//! this process for a time that grows with its memory, so that is the last choice.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::unistd::getpgrp;
use process_wrap::tokio::{CommandWrap, ProcessSession};

use super::input::Input;
use super::tree::Tree;
use super::watchdog::Watchdog;
use crate::transport::stdio::process::Pipes;

pub(crate) enum Launcher {
    /// We have no terminal, so a group is enough.
    Group,
    /// Linux's `setsid` command starts the session, and then becomes the program.
    Setsid(PathBuf),
    Fork,
}

impl Launcher {
    /// `may_wrap` says whether another program may start the child's.
    pub fn choose(may_wrap: bool) -> Self {
        let mut options = File::options();
        if options.read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open("/dev/tty").is_err() {
            return Self::Group;
        }
        let setsid = may_wrap.then(|| which::which_in("setsid", Some("/usr/bin:/bin"), "/").ok());
        setsid.flatten().map_or(Self::Fork, Self::Setsid)
    }

    pub fn command(&self, program: &OsStr) -> Command {
        let Self::Setsid(setsid) = self else { return Command::new(program) };
        let mut command = Command::new(setsid);
        command.arg(program);
        command
    }

    pub fn spawn(
        self,
        mut command: Command,
        shutdown_timeout: Duration,
    ) -> io::Result<(Tree, Pipes)> {
        let (input, theirs) = Input::new()?;
        command.stdin(theirs).stdout(Stdio::piped()).stderr(Stdio::piped());
        match self {
            Self::Group => _ = command.process_group(0),
            Self::Setsid(_) => {}
            // A callback may have asked for a new group, whose leader could not start a session.
            Self::Fork => _ = command.process_group(getpgrp().as_raw()),
        }
        let mut command = CommandWrap::from(tokio::process::Command::from(command));
        if matches!(self, Self::Fork) {
            command.wrap(ProcessSession);
        }

        // The watchdog starts first, so that the child is never without one.
        let watchdog = Watchdog::start();
        let mut child = command.spawn()?;
        let pipes = child.stdout().take().zip(child.stderr().take());
        let tree = Tree::new(child, watchdog, shutdown_timeout)?;
        let (output, errors) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
        Ok((tree, (Box::new(input), output, errors)))
    }
}
