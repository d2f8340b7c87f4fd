//! Which host a file belongs to, and which files each host has.

use std::path::{Path, PathBuf};

use super::field::Field;
use super::folders::{Base, Folders};
use super::host::{Host, Scope};
use super::hosts::HOSTS;

/// The host that keeps a file at this absolute path, and the project if it is a project's file.
pub(super) fn by_path(file: &Path, folders: &Folders) -> Option<(Host, Option<PathBuf>)> {
    let places = || HOSTS.iter().flat_map(|(host, it)| it.files.iter().map(|place| (*host, place)));
    // The user's files come first: `~/.cursor/mcp.json` does not make the home a project.
    let users = places().find(|&(_, &(base, relative))| {
        base != Base::Project && folders.path(base, relative).is_some_and(|path| path == file)
    });
    if let Some((host, _)) = users {
        return Some((host, None));
    }
    let projects =
        places().find(|&(_, &(base, relative))| base == Base::Project && file.ends_with(relative));
    if let Some((host, (_, relative))) = projects {
        let project = file.ancestors().nth(Path::new(relative).components().count());
        return Some((host, project.map(Path::to_owned)));
    }
    let ends_with = |ending: &&str| match ending.strip_prefix("*.") {
        Some(extension) => file.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension)),
        None => file.ends_with(ending),
    };
    HOSTS.iter().find(|(_, it)| it.endings.iter().any(ends_with)).map(|(host, _)| (*host, None))
}

pub(super) fn by_content(root: &Field<'_>) -> Option<Host> {
    HOSTS.iter().find(|(_, dialect)| (dialect.recognizes)(root)).map(|(host, _)| *host)
}

/// The files that exist, the user's before the project's.
pub(super) fn existing(folders: &Folders) -> Vec<(PathBuf, Host, Scope)> {
    let mut found: Vec<(PathBuf, Host, Scope)> = Vec::new();
    for scope in [Scope::User, Scope::Project] {
        for (host, dialect) in HOSTS {
            let places = dialect.files.iter();
            let places =
                places.filter(|(base, _)| (*base == Base::Project) == (scope != Scope::User));
            let fixed = places.filter_map(|&(base, relative)| folders.path(base, relative));
            let more =
                if scope == Scope::User { (dialect.more_files)(folders) } else { Vec::new() };
            for path in fixed.chain(more) {
                if path.is_file() && found.iter().all(|(listed, ..)| *listed != path) {
                    found.push((path, host, scope));
                }
            }
        }
    }
    found
}
