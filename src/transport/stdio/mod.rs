//! A server that is a child process.

mod environment;
mod output;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod process;
mod supervisor;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use self::output::{OnLine, Output};
use self::process::Program;
use self::supervisor::Running;
use super::while_started::WhileStarted;
use super::{Inbox, Location, Outgoing, Response, Transport};
use crate::error::{Error, Result};
use crate::protocol::ProtocolVersion;
use crate::wire::Secrets;

/// Starts a program and talks to it over its standard input and output.
///
/// No shell reads the arguments. The program sees only a few environment variables, such as
/// `PATH`, `HOME` and the proxy settings, and those given here. If it dies, the next call starts it
/// again. It ends, with the processes that it started, when the client is closed or dropped, and
/// when your program ends, even by a crash.
///
/// ```no_run
/// # async fn run(token: String) -> mcp_dial::Result<()> {
/// use mcp_dial::{Client, Stdio};
///
/// let server = Stdio::command("npx").args(["-y", "some-server"]).env("API_TOKEN", token);
/// let client = Client::connect(server).await?;
/// # Ok(()) }
/// ```
///
/// # Starting
///
/// A bare name is looked up on the child's `PATH`, and a relative path starts from its
/// `current_dir`. On Windows, `npx` finds `npx.cmd`, and no console window opens.
///
/// If the child dies, the error has its exit status and the last 20 lines of its standard error. If
/// that happens while it is starting, or the start times out, the error quotes its standard output
/// too, where a prompt to sign in would be.
///
/// On Unix a child has no terminal, even if your program has one. Ctrl-C therefore reaches only
/// your program, and a launcher such as `bash -ic '…'` works. A child that would prompt on
/// `/dev/tty`, as ssh does for a password, fails at once, and the error quotes its complaint.
///
/// Starting a child does not fork your program, so it takes no longer in a large one. There are two
/// exceptions: a program that runs in a terminal on a system without a `setsid` command, such as
/// macOS; and a child with `configure_command`, if it has a bare name or your program runs in a
/// terminal.
///
/// # The environment
///
/// A child inherits only these variables. Any other needs `env` or `inherit_env(true)`.
///
/// | Purpose | Variables |
/// | --- | --- |
/// | Unix | `HOME`, `LANG`, `LC_ALL`, `LOGNAME`, `PATH`, `SHELL`, `TERM`, `TMPDIR`, `TZ`, `USER` |
/// | Windows | `PATH`, `PATHEXT`, `COMSPEC`, the standard folders such as `APPDATA`, `PROGRAMDATA`, `TEMP` and `WINDIR`, and those that describe the user and the machine |
/// | Certificates | `CURL_CA_BUNDLE`, `NODE_EXTRA_CA_CERTS`, `REQUESTS_CA_BUNDLE`, `SSL_CERT_DIR`, `SSL_CERT_FILE` |
/// | Proxies | `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, also in lower case, and `NODE_USE_ENV_PROXY` |
///
/// A proxy's password is blanked out of errors and traces. A proxy variable that you set with `env`
/// replaces the inherited one in both spellings, so an empty value keeps that proxy from the child.
///
/// # What ends with a child
///
/// On Unix a child leads a process group, which always ends with it. If the child has to be
/// terminated, so are its descendants in other groups and sessions, such as a headless browser. If
/// it ends by itself, what it has detached is left alone, since that may be the user's own browser,
/// opened for a login.
///
/// On Windows a child and all that it starts are in one job object, and they end together. Windows
/// cannot tell a child to terminate, so that step is only more time.
///
/// # When your program ends
///
/// No child outlives your program, whether that returns, exits, aborts or is killed.
///
/// On Unix each child has a watchdog: a sleeping `/bin/sh`, listed as `mcp-dial-watchdog`, that
/// notices your program's end. The child's input has then closed. If its group is still there 1 s
/// later, the watchdog sends SIGTERM, and after another 3 s SIGKILL. Both waits scale with
/// `shutdown_timeout`. On Linux a watchdog takes about 100 KiB of private memory and under 2 ms of
/// CPU time, measured with dash. It needs `ps` and `awk` to find descendants outside the group. A
/// container without `/bin/sh` has no watchdog, and its processes end with the container.
///
/// On Windows the system kills the job at once.
#[must_use]
#[doc(alias = "NewStdioMCPClient")]
pub struct Stdio {
    program: Program,
    on_stderr: Option<OnLine>,
    shutdown_timeout: Duration,
    running: WhileStarted<Running>,
    /// Cancelled when the last child has ended. It outlasts `running`, since a wait for it may be cut short.
    ended: WhileStarted<CancellationToken>,
}

impl Stdio {
    /// Names the program, by its path or by a name on the `PATH`.
    pub fn command(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: Program { name: program.as_ref().into(), ..Program::default() },
            on_stderr: None,
            shutdown_timeout: Duration::from_secs(5),
            running: WhileStarted::default(),
            ended: WhileStarted::default(),
        }
    }

    /// Gives every child that starts from now on the `PATH` of the user's login shell.
    ///
    /// A program that is started from the macOS Dock or a Linux desktop has a bare `PATH`, on which
    /// there is no `npx` or `uvx`. Such a program should call this once, before it connects. It also
    /// applies to the servers of a config file or a hub, but not to one that is given a `PATH`.
    ///
    /// This returns at once. The first child to start waits for the shell, for up to 10 s, and the
    /// answer is kept. If there is none, children get your program's own `PATH`, and the error for
    /// a missing program says why. On Windows this does nothing.
    ///
    /// Folders that only your program's own `PATH` has come after those of the shell.
    pub fn use_login_shell_path() {
        platform::use_login_path();
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.program.args.extend(args.into_iter().map(|arg| OsString::from(&arg)));
        self
    }

    /// Sets an environment variable. A key or a password is blanked out of errors and logs.
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    /// Sets environment variables, like [`env`](Self::env).
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        for (name, value) in variables {
            self.program.env.push(((&name).into(), (&value).into()));
        }
        self
    }

    /// Passes on this process's whole environment, secrets included. Off by default.
    pub fn inherit_env(mut self, inherit: bool) -> Self {
        self.program.inherit_env = inherit;
        self
    }

    /// Keeps these variables from being inherited.
    #[cfg(feature = "config")]
    pub(crate) fn withhold_env(mut self, names: Vec<OsString>) -> Self {
        self.program.withheld = names;
        self
    }

    /// Sets the program's working directory.
    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.program.dir = Some(dir.into());
        self
    }

    /// Adjusts the command at every start, after the arguments, environment and directory are set.
    /// It may also replace it. The three standard streams, the process group and on Windows the
    /// creation flags are set afterwards.
    ///
    /// A new `Command` inherits your whole environment unless you call `env_clear`. Secrets among
    /// the arguments and variables that are set here are blanked out like any others.
    pub fn configure_command(
        mut self,
        configure: impl Fn(&mut std::process::Command) + Send + Sync + 'static,
    ) -> Self {
        self.program.configure.push(Box::new(configure));
        self
    }

    /// Hands each line of the program's standard error to a brief callback, with secrets blanked out.
    /// Without one, the lines go to `tracing` at the debug level.
    pub fn on_stderr(mut self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_stderr = Some(Arc::new(callback));
        self
    }

    /// Sets how long the program gets to end: half of it after its input closes, and half after
    /// it is told to terminate. Then it is killed. The default is 5 s. On Unix this is also the
    /// longest that it can outlive your program.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.shutdown_timeout = timeout;
        self
    }

    /// All that tells the program who calls, and the secrets in that. `None` if a callback has
    /// the last word on it.
    #[cfg(feature = "hub")]
    pub(crate) fn credentials(&self) -> Option<(String, Secrets)> {
        let Program { name, args, env, inherit_env, dir, configure, .. } = &self.program;
        let (mut command, mut secrets) = (std::process::Command::new(name), Secrets::default());
        secrets.add_command(command.args(args).envs(env.iter().cloned()), *inherit_env);
        // Of the inherited variables, only the secrets count. Others differ from run to run.
        let mut inherited = Vec::from_iter(std::env::vars_os().filter(|(_, value)| {
            *inherit_env && secrets.redact(&value.to_string_lossy()) != value.to_string_lossy()
        }));
        inherited.sort();
        configure.is_empty().then(|| (format!("{:?}", (name, args, env, dir, inherited)), secrets))
    }

    /// The id of the process that was started last.
    pub fn process_id(&self) -> Option<u32> {
        self.running.get(|running| running.process_id).ok()?
    }
}

#[async_trait]
impl Transport for Stdio {
    async fn start(&self, inbox: Inbox) -> Result<()> {
        // Two instances at once might fight over a file or a port. `shutdown_timeout` bounds this.
        let pause = self.running.get(|old| old.pipe.replace()).map(|()| inbox.pause());
        self.close().await?;
        drop(pause);
        let login_path = platform::login_path(&inbox).await;
        let (mut secrets, grace) = (Secrets::default(), self.shutdown_timeout);
        let child = self.program.spawn(login_path, grace, &mut secrets)?;
        let output = Output::new(&self.program, secrets, self.on_stderr.clone());
        let ended = CancellationToken::new();
        self.ended.set(ended.clone());
        self.running.set(Running::start(child, output, grace, inbox, ended.drop_guard()));
        Ok(())
    }

    async fn request(&self, request: Outgoing) -> Result<Response> {
        let (pipe, secrets) =
            self.running.get(|it| (it.pipe.clone(), it.output.secrets.clone()))?;
        let mut response = pipe.request(&request).await?;
        response.secrets = secrets;
        Ok(response)
    }

    async fn send(&self, message: Outgoing) -> Result<()> {
        self.running.get(|running| running.pipe.clone())?.send(&message).await
    }

    async fn close(&self) -> Result<()> {
        if let Some(running) = self.running.take() {
            // The supervisor closes the child's input, once it has noted the descendants.
            running.pipe.multiplexer.fail(Error::closed());
        }
        if let Some(ended) = self.ended.cloned() {
            ended.cancelled().await;
        }
        Ok(())
    }

    async fn established(&self, _: &ProtocolVersion) -> Result<()> {
        let _ = self.running.get(|running| running.output.end_startup());
        Ok(())
    }

    fn location(&self) -> Option<Location> {
        Some(Location::Pipe)
    }

    fn startup_output(&self) -> Option<String> {
        let output = self.running.get(|running| running.output.clone()).ok()?;
        output.is_starting().then(|| output.quote())?
    }
}

/// Arguments and the environment are left out, since they often hold secrets.
impl fmt::Debug for Stdio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stdio").field("program", &self.program.name).finish_non_exhaustive()
    }
}
