//! Which files a host has, and which host a file belongs to.

use std::path::{Path, PathBuf};

use super::field::Field;
use super::folders::{Base, Folders};
use super::host::{Host, Scope};
use super::hosts::dialect;
use super::pattern::matches;

/// Where a host looks for files.
pub(super) struct Location {
    base: Base,
    /// Paths from each folder of `base`, in which `*` is any text. Later ones win.
    names: &'static [&'static str],
    holds: Holds,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    Servers,
    Settings,
    Both,
}

pub(super) const fn servers(base: Base, names: &'static [&'static str]) -> Location {
    Location { base, names, holds: Holds::Servers }
}

pub(super) const fn settings(base: Base, names: &'static [&'static str]) -> Location {
    Location { base, names, holds: Holds::Settings }
}

pub(super) const fn both(base: Base, names: &'static [&'static str]) -> Location {
    Location { base, names, holds: Holds::Both }
}

/// A file that exists.
pub(super) struct Found {
    pub path: PathBuf,
    /// The folder that it is a project's file of. The user's files have none.
    pub project: Option<PathBuf>,
    pub holds: Holds,
}

impl Found {
    pub fn scope(&self) -> Scope {
        if self.project.is_some() { Scope::Project } else { Scope::User }
    }
}

/// The files at these locations, each once. Later ones win.
pub(super) fn existing(locations: &[Location], folders: &Folders) -> Vec<Found> {
    let mut found = indexmap::IndexMap::new();
    for &Location { base, names, holds } in locations {
        for folder in folders.all(base) {
            for path in names.iter().flat_map(|name| files(&folder, name)) {
                let project = Some(folder.clone());
                let file = found.entry(path.clone()).or_insert(Found { path, project, holds });
                // `~/.cursor/mcp.json` stays the user's when the home is the project.
                file.project.take_if(|_| base.scope() == Scope::User);
            }
        }
    }
    found.into_values().collect()
}

/// The files below `folder` that match `pattern`, in the order of their names.
pub(super) fn files(folder: &Path, pattern: &str) -> Vec<PathBuf> {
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

/// The host that keeps its servers at this absolute path, and the project if it is a project's.
pub(super) fn owner(file: &Path, folders: &Folders) -> Option<(Host, Option<PathBuf>)> {
    let mut in_projects = Vec::new();
    for &host in Host::ALL {
        for location in
            dialect(Some(host)).files.iter().filter(|location| location.holds != Holds::Settings)
        {
            for folder in location.names.iter().filter_map(|name| without_ending(file, name)) {
                if location.base.scope() == Scope::Project {
                    in_projects.push((host, folder));
                } else if folders.all(location.base).iter().any(|base| base == folder) {
                    return Some((host, None));
                }
            }
        }
    }
    // The longest ending counts: `.opencode/opencode.json` does not make `.opencode` a project.
    let (host, project) =
        in_projects.into_iter().min_by_key(|(_, project)| project.as_os_str().len())?;
    Some((host, Some(project.to_owned())))
}

/// The host whose files end like this one, wherever they lie.
pub(super) fn by_ending(file: &Path) -> Option<Host> {
    let fits = |ending: &&str| without_ending(file, ending).is_some();
    Host::ALL.iter().copied().find(|&host| dialect(Some(host)).endings.iter().any(fits))
}

pub(super) fn by_content(root: &Field<'_>) -> Option<Host> {
    Host::ALL.iter().copied().find(|&host| (dialect(Some(host)).recognizes)(root))
}

fn without_ending<'a>(file: &'a Path, ending: &str) -> Option<&'a Path> {
    ending.rsplit_terminator('/').try_fold(file, |path, part| {
        path.parent()
            .filter(|_| path.file_name().is_some_and(|name| matches(part, &name.to_string_lossy())))
    })
}
