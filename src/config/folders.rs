//! The folders that hosts keep their files in.

use std::env;
use std::path::{Path, PathBuf, is_separator};

/// Where a host's path starts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Base {
    Project,
    Home,
    /// `Library/Application Support`, `%APPDATA%` or `$XDG_CONFIG_HOME`, by system.
    AppData,
    /// `$XDG_CONFIG_HOME`, on every system.
    Xdg,
    /// The folder that this variable names, or else this one in the home directory.
    Variable(&'static str, &'static str),
}

/// What is not set here is taken from this process.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Folders {
    pub home: Option<PathBuf>,
    pub project: Option<PathBuf>,
}

impl Folders {
    pub fn home(&self) -> Option<PathBuf> {
        self.home.clone().or_else(env::home_dir)
    }

    pub fn project(&self) -> Option<PathBuf> {
        self.project.clone().or_else(|| env::current_dir().ok())
    }

    pub fn path(&self, base: Base, relative: &str) -> Option<PathBuf> {
        let folder = match base {
            Base::Project => self.project(),
            Base::Home => self.home(),
            Base::AppData if cfg!(windows) => self.named_by("APPDATA", "AppData/Roaming"),
            Base::AppData if cfg!(target_os = "macos") => {
                Some(self.home()?.join("Library/Application Support"))
            }
            Base::AppData | Base::Xdg => self.named_by("XDG_CONFIG_HOME", ".config"),
            Base::Variable(name, default) => self.named_by(name, default),
        };
        Some(folder?.join(relative))
    }

    /// This process's variables say nothing about a home directory that the caller chose.
    fn named_by(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        let named = env::var_os(variable).filter(|path| self.home.is_none() && !path.is_empty());
        named.map(PathBuf::from).or_else(|| Some(self.home()?.join(in_home)))
    }
}

/// What follows a leading `~` that stands for the home directory.
pub(super) fn after_tilde(path: &str) -> Option<&str> {
    path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(is_separator))
}

pub(super) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}
