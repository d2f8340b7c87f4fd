//! A shell that ends a child's process group once this process has ended, however that came.
//!
//! The shell reads its script from a pipe that only this process holds, so the kernel itself tells
//! it of our end. Linux's parent-death signal is no substitute: macOS lacks it, it comes when the
//! starting *thread* ends, it reaches no grandchild, and setting it takes a fork.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::time::Duration;

use nix::unistd::Pid;
use tokio::process::{Child, Command};

/// It must fit in one page, the least that a pipe holds, or writing it could block.
const SCRIPT: &str = include_str!("watchdog.sh");
const _: () = assert!(SCRIPT.len() < 4000);

/// The shares of the shutdown timeout that pass before SIGTERM, and from then until SIGKILL. The
/// rest allows for a busy machine.
const WAITS: [f64; 2] = [0.2, 0.6];
/// More than this is too much for some versions of `sleep`.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// Dropping this has the same effect as the end of this process.
pub(super) struct Watchdog {
    shell: Child,
    script: PipeWriter,
}

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let (theirs, script) = io::pipe()?;
        let mut path = OsString::from("/usr/bin:/bin");
        path.extend(std::env::var_os("PATH").into_iter().flat_map(|ours| [":".into(), ours]));
        let mut shell = Command::new("/bin/sh");
        // The argument names it in a list of processes. Its own group keeps Ctrl-C from it.
        shell.args(["-s", "mcp-dial-watchdog"]).env_clear().env("PATH", path).process_group(0);
        let shell = shell.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { shell, script })
    }

    pub fn watch(mut self, group: Pid, shutdown_timeout: Duration) -> io::Result<Self> {
        let seconds = shutdown_timeout.min(LONGEST_TIMEOUT).as_secs_f64();
        let [term, kill] = WAITS.map(|share| share * seconds);
        let script = format!("group={group} before_term={term:.3} before_kill={kill:.3}\n{SCRIPT}");
        self.script.write_all(script.as_bytes())?;
        Ok(self)
    }

    /// Ends the shell before it can act.
    pub async fn stop(mut self) {
        let _ = self.shell.kill().await;
    }
}
