//! What to start, and how a failure to start it is explained.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, io};

use tokio::process::{ChildStderr, ChildStdout};

use super::environment;
use super::platform::{Launcher, Tree};
use crate::error::{Error, ErrorKind, Result};
use crate::transport::outbox::Writer;
use crate::wire::Secrets;

type Configure = dyn Fn(&mut Command) + Send + Sync;

#[derive(Default)]
pub(super) struct Program {
    pub name: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub inherit_env: bool,
    /// The variables that are not inherited in any case.
    pub withheld: Vec<OsString>,
    pub dir: Option<PathBuf>,
    pub configure: Vec<Box<Configure>>,
}

pub(super) type Pipes = (Writer, ChildStdout, ChildStderr);

/// The `PATH` of the user's login shell or why it is not known, if the caller has asked for it.
pub(super) type LoginPath<'a> = Option<&'a Result<OsString>>;

impl Program {
    /// Adds to `secrets` those among the child's arguments and variables.
    pub fn spawn(
        &self,
        login_path: LoginPath<'_>,
        shutdown_timeout: Duration,
        secrets: &mut Secrets,
    ) -> Result<(Tree, Pipes)> {
        let path = self.path(login_path);
        let located = self.locate(path.as_deref());
        // A callback must see the program's own command, so no launcher can go before it.
        let launcher = Launcher::choose(located.is_some() && self.configure.is_empty());
        let mut command = launcher.command(located.as_deref().map_or(&self.name, Path::as_os_str));
        if !self.inherit_env {
            command.env_clear().envs(environment::inherited(&self.env));
        }
        for name in &self.withheld {
            command.env_remove(name);
        }
        command.args(&self.args).envs(self.env.iter().map(|(name, value)| (name, value)));
        command.envs(path.map(|path| ("PATH", path)));
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        self.configure.iter().for_each(|configure| configure(&mut command));
        // A callback may have replaced the command with one that inherits everything.
        secrets.add_command(&command, self.inherit_env || !self.configure.is_empty());
        launcher.spawn(command, shutdown_timeout).map_err(|cause| self.explain(cause, login_path))
    }

    /// The child's `PATH`.
    fn path(&self, login_path: LoginPath<'_>) -> Option<OsString> {
        let given = self.env.iter().rfind(|(name, _)| environment::is_named(name, "PATH"));
        let path = given.map(|(_, path)| path).or_else(|| login_path?.as_ref().ok());
        path.cloned().or_else(|| env::var_os("PATH"))
    }

    /// Finds the program as the child would, on its `PATH` or from its directory.
    ///
    /// `Command` cannot be left to do that. On Unix it would fork, which stalls the whole process
    /// for a time that grows with its memory. On Windows it finds no `npx.cmd` by the name `npx`,
    /// and starts a relative path from our own directory.
    fn locate(&self, path: Option<&OsStr>) -> Option<PathBuf> {
        // A callback may yet change the `PATH` or the directory.
        if cfg!(unix) && !self.configure.is_empty() {
            return None;
        }
        let dir = std::path::absolute(self.dir.as_deref().unwrap_or(".".as_ref())).ok()?;
        let found = which::which_in(&self.name, path, &dir).ok();
        found.or_else(|| (cfg!(windows) && !self.is_bare()).then(|| dir.join(&self.name)))
    }

    /// Whether the name is one to look up on the `PATH`.
    fn is_bare(&self) -> bool {
        Path::new(&self.name).components().count() == 1
    }

    fn explain(&self, cause: io::Error, login_path: LoginPath<'_>) -> Error {
        let name = self.name.to_string_lossy();
        // A whole command line may hold secrets, so only its first word is repeated.
        let (word, is_line) = match name.split_once(' ') {
            Some((word, _)) if !Path::new(&self.name).exists() => (word, true),
            _ => (name.as_ref(), false),
        };
        let what = format!("cannot start `{word}{}`", if is_line { " …" } else { "" });
        let error = Error::new(ErrorKind::Connect, format!("{what}: {cause}"));
        let error = match &self.dir {
            Some(dir) if !dir.is_dir() => {
                error.and(format_args!("the working directory {} does not exist", dir.display()))
            }
            _ if cause.kind() != io::ErrorKind::NotFound => error,
            _ if is_line => error.and("name the program alone, and give its arguments separately"),
            _ => {
                let error = error.and("install it, or give its full path if it is not on the PATH");
                match login_path {
                    _ if cfg!(windows) || !self.is_bare() => error,
                    None => error.and(
                        "a host that is started from the desktop gets the user's PATH with \
                         `Stdio::use_login_shell_path`",
                    ),
                    Some(Err(unknown)) => error.and(unknown),
                    Some(Ok(_)) => error,
                }
            }
        };
        error.with_source(cause)
    }
}
