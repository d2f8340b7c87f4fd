//! Starts a program as a process tree of its own. All that differs by platform is here.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdout, Command};

use crate::error::{Error, ErrorKind, Result};
use crate::transport::outbox::Writer;
use crate::wire::Secrets;

/// What a program needs in order to run at all.
#[rustfmt::skip]
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA", "COMSPEC", "HOME", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PATHEXT",
        "PROCESSOR_ARCHITECTURE", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP",
        "USERNAME", "USERPROFILE",
    ]
} else {
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"]
};

/// Where the trusted certificates lie. Behind a company's proxy, npx and uvx need them to fetch.
#[rustfmt::skip]
const CERTIFICATES: &[&str] = &[
    "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE",
];

type Configure = dyn Fn(&mut std::process::Command) + Send + Sync;

#[derive(Default)]
pub(super) struct Program {
    pub name: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub inherit_env: bool,
    pub dir: Option<PathBuf>,
    pub configure: Vec<Box<Configure>>,
}

pub(super) type Pipes = (Writer, ChildStdout, ChildStderr);

impl Program {
    /// Adds to `secrets` the variables that the caller's callbacks set.
    pub fn spawn(&self, secrets: &mut Secrets) -> Result<(Tree, Pipes)> {
        let mut command = self.command();
        if !self.configure.is_empty() {
            self.configure.iter().for_each(|configure| configure(&mut command));
            let is_harmless = |name| INHERITED.iter().chain(CERTIFICATES).any(|it| name == *it);
            let values = command.get_envs().filter(|(name, _)| !is_harmless(*name));
            values.filter_map(|(_, value)| value).for_each(|it| secrets.add(&it.to_string_lossy()));
        }
        Self::try_spawn(command.into()).map_err(|cause| self.explain(cause))
    }

    fn command(&self) -> std::process::Command {
        let program = self.locate().unwrap_or_else(|| self.name.clone().into());
        let mut command = std::process::Command::new(program);
        if !self.inherit_env {
            let names = INHERITED.iter().chain(CERTIFICATES);
            command.env_clear().envs(names.filter_map(|n| Some((n, std::env::var_os(n)?))));
        }
        command.args(&self.args).envs(self.env.iter().map(|(name, value)| (name, value)));
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        command
    }

    fn try_spawn(mut command: Command) -> io::Result<(Tree, Pipes)> {
        #[cfg(unix)]
        let (input, theirs) = super::input::Input::new()?;
        #[cfg(not(unix))]
        let theirs = Stdio::piped();
        command.stdin(theirs).stdout(Stdio::piped()).stderr(Stdio::piped());

        let mut command = CommandWrap::from(command);
        command.wrap(KillOnDrop);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        {
            const CREATE_NO_WINDOW: u32 = 0x0800_0000;
            let mut flags = process_wrap::tokio::CreationFlags(Default::default());
            flags.0.0 = CREATE_NO_WINDOW;
            command.wrap(flags).wrap(process_wrap::tokio::JobObject);
        }

        let mut child = command.spawn()?;
        let no_pipes = || io::Error::other("it has no pipes");
        #[cfg(not(unix))]
        let input = child.stdin().take().ok_or_else(no_pipes)?;
        let (output, errors) =
            child.stdout().take().zip(child.stderr().take()).ok_or_else(no_pipes)?;
        Ok((Tree { child, is_gone: false }, (Box::new(input), output, errors)))
    }

    /// Windows finds `npx.cmd` only by its full name.
    #[cfg(windows)]
    fn locate(&self) -> Option<PathBuf> {
        which::which(&self.name).ok()
    }

    /// Finds a bare name as the child would. Left to do that, `Command` forks when the environment
    /// is not ours, which stalls the whole process for a time that grows with its memory.
    #[cfg(not(windows))]
    fn locate(&self) -> Option<PathBuf> {
        // A callback may yet change the `PATH`.
        if self.name.as_encoded_bytes().contains(&b'/') || !self.configure.is_empty() {
            return None;
        }
        let given = self.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let dir = std::path::absolute(self.dir.as_deref().unwrap_or(".".as_ref())).ok()?;
        which::which_in(&self.name, given.or_else(|| std::env::var_os("PATH")), dir).ok()
    }

    fn explain(&self, cause: io::Error) -> Error {
        let name = self.name.to_string_lossy();
        // A whole command line may hold secrets, so only its first word is repeated.
        let (word, is_line) = match name.split_once(' ') {
            Some((word, _)) if !std::path::Path::new(&self.name).exists() => (word, true),
            _ => (name.as_ref(), false),
        };
        let what = format!("cannot start `{word}{}`", if is_line { " …" } else { "" });
        let error = Error::caused_by(ErrorKind::Connect, what, &cause);
        let error = match &self.dir {
            Some(dir) if !dir.is_dir() => {
                error.and(format_args!("the working directory {} does not exist", dir.display()))
            }
            _ if cause.kind() != io::ErrorKind::NotFound => error,
            _ if is_line => error.and("name the program alone, and give its arguments separately"),
            _ => error.and("install it, or give its full path if it is not on the PATH"),
        };
        error.with_detail(cause)
    }
}

/// A child and its descendants. Dropping this kills them.
pub(super) struct Tree {
    child: Box<dyn ChildWrapper>,
    /// Once they are gone or killed, the group's id may become somebody else's.
    is_gone: bool,
}

impl Tree {
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for the child itself, whatever its descendants do.
    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.inner_mut().wait().await.ok()
    }

    /// Asks them all to end, where the platform has a way to ask. `false` means that none is left.
    pub fn terminate(&mut self) -> bool {
        #[cfg(unix)]
        {
            const SIGTERM: i32 = 15;
            self.is_gone |= self.child.signal(SIGTERM).is_err();
        }
        !self.is_gone
    }

    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_gone, true) {
            let _ = self.child.start_kill();
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}
