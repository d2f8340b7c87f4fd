//! The folders that hosts keep their files in, and the files that exist there.

use std::env;
use std::path::{Path, PathBuf, is_separator};

use crate::config::pattern::matches;

/// Where a host's path starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    Project,
    /// The root of the git repository around the project.
    Repository,
    /// The project and the folders above it. The nearest wins.
    Parents(UpTo),
    /// The same folders, but the farthest wins.
    ParentsReversed(UpTo),
    Home,
    /// `Library/Application Support`, `%APPDATA%` or `$XDG_CONFIG_HOME`, by system.
    AppData,
    /// `$XDG_CONFIG_HOME`, on every system.
    Xdg,
    /// The folder that this variable names, or else this one in the home directory.
    Variable(&'static str, &'static str),
    /// The path that this variable names, if it is set.
    OnlyVariable(&'static str),
}

/// The last of a project's parents that counts.
#[derive(Clone, Copy, PartialEq)]
pub enum UpTo {
    /// Outside a repository, no parent counts.
    Repository,
    /// Outside a repository, every parent counts.
    RepositoryOrRoot,
    Root,
}

impl Base {
    pub fn scope(self) -> Scope {
        match self {
            Self::Project | Self::Repository | Self::Parents(_) | Self::ParentsReversed(_) => {
                Scope::Project
            }
            _ => Scope::User,
        }
    }
}

/// The user's home and the project. One that is not set is taken from this process.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Folders {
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

    pub fn repository(&self) -> Option<PathBuf> {
        self.project()?.ancestors().find(|folder| folder.join(".git").exists()).map(Into::into)
    }

    /// The folders that `base` stands for. Later ones win.
    pub fn all(&self, base: Base) -> Vec<PathBuf> {
        Vec::from_iter(match base {
            Base::Parents(limit) => return self.parents(limit).into_iter().rev().collect(),
            Base::ParentsReversed(limit) => return self.parents(limit),
            Base::Project => self.project(),
            Base::Repository => self.repository(),
            Base::Home => self.home(),
            Base::AppData if cfg!(windows) => self.named_by("APPDATA", "AppData/Roaming"),
            Base::AppData if cfg!(target_os = "macos") => {
                self.home().map(|home| home.join("Library/Application Support"))
            }
            Base::AppData | Base::Xdg => self.named_by("XDG_CONFIG_HOME", ".config"),
            Base::Variable(name, default) => self.named_by(name, default),
            Base::OnlyVariable(name) => self.variable(name),
        })
    }

    pub fn path(&self, base: Base, relative: &str) -> Option<PathBuf> {
        Some(self.all(base).pop()?.join(relative))
    }

    /// The project first.
    fn parents(&self, limit: UpTo) -> Vec<PathBuf> {
        let Some(project) = self.project() else { return Vec::new() };
        let last = match limit {
            UpTo::Repository => self.repository().or_else(|| Some(project.clone())),
            UpTo::RepositoryOrRoot => self.repository(),
            UpTo::Root => None,
        };
        let counts = |folder: &&Path| last.as_ref().is_none_or(|last| folder.starts_with(last));
        project.ancestors().take_while(counts).map(Into::into).collect()
    }

    fn named_by(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        self.variable(variable).or_else(|| Some(self.home()?.join(in_home)))
    }

    /// This process's variables say nothing about a home directory that the caller chose.
    fn variable(&self, name: &str) -> Option<PathBuf> {
        let path = env::var_os(name).filter(|path| self.home.is_none() && !path.is_empty())?;
        Some(absolute(path.as_ref()))
    }
}

/// What follows a leading `~` that stands for the home directory.
pub(super) fn after_tilde(path: &str) -> Option<&str> {
    path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(is_separator))
}

/// Also takes `..` out, so that the ancestors of the result are the folders above it.
pub fn absolute(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let up = path.ancestors().find(|folder| folder.ends_with(".."));
    up.and_then(|up| Some(up.canonicalize().ok()?.join(path.strip_prefix(up).ok()?)))
        .map_or_else(|| path.clone(), |resolved| resolved.components().collect())
}

/// Whom a file belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// The file is the user's, and applies in every folder.
    User,
    /// The file is a project's. Its author chose the programs, so ask before you start them.
    Project,
}

impl Scope {
    pub(crate) fn of(project: Option<&PathBuf>) -> Self {
        if project.is_some() { Self::Project } else { Self::User }
    }
}

/// Where a host looks for files.
pub struct Location {
    pub base: Base,
    /// Paths from each folder of `base`, in which `*` is any text. Later ones win.
    pub names: &'static [&'static str],
    pub holds: Holds,
}

/// What a host reads from a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Servers,
    Settings,
    Both,
}

pub const fn servers(base: Base, names: &'static [&'static str]) -> Location {
    Location { base, names, holds: Holds::Servers }
}

pub const fn settings(base: Base, names: &'static [&'static str]) -> Location {
    Location { base, names, holds: Holds::Settings }
}

pub const fn both(base: Base, names: &'static [&'static str]) -> Location {
    Location { base, names, holds: Holds::Both }
}

/// A file that exists.
pub struct HostFile {
    pub path: PathBuf,
    /// The folder that it is a project's file of. The user's files have none.
    pub project: Option<PathBuf>,
    pub holds: Holds,
}

/// The files at these locations, each once. Later ones win.
pub fn existing(locations: &[Location], folders: &Folders) -> Vec<HostFile> {
    let mut found = indexmap::IndexMap::new();
    for &Location { base, names, holds } in locations {
        for folder in folders.all(base) {
            for path in names.iter().flat_map(|name| files(&folder, name)) {
                let project = Some(folder.clone());
                let file = found.entry(path.clone()).or_insert(HostFile { path, project, holds });
                // `~/.cursor/mcp.json` stays the user's when the home is the project.
                file.project.take_if(|_| base.scope() == Scope::User);
            }
        }
    }
    found.into_values().collect()
}

/// The files below `folder` that match `pattern`, in the order of their names.
pub fn files(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![folder.to_owned()];
    for part in pattern.split_terminator('/') {
        if part.contains('*') {
            let entries =
                paths.iter().flat_map(|path| path.read_dir().into_iter().flatten().flatten());
            let fitting =
                entries.filter(|entry| matches(part, &entry.file_name().to_string_lossy()));
            paths = fitting.map(|entry| entry.path()).collect();
        } else {
            paths.iter_mut().for_each(|path| path.push(part));
        }
    }
    paths.retain(|path| path.is_file());
    paths.sort();
    paths
}
