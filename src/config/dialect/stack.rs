//! A host's files in the host's order, and which of them are trusted.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::Dialect;
use super::locations::{self, Folders, Holds, HostFile};
use crate::config::document::tree::{Checked, Field, Node};
use crate::config::document::{self, text_of};
use crate::error::{Error, Result};

/// One file.
pub struct Layer {
    /// Absolute. Text from memory has none.
    pub path: Option<PathBuf>,
    /// The folder that it is a project's file of.
    pub project: Option<PathBuf>,
    pub holds: Holds,
    pub is_trusted: bool,
    /// It is the one file that the caller asked for.
    pub is_named: bool,
    /// It is known to be the host's, and so may hold settings and no server.
    pub is_hosts: bool,
    /// The name of the plugin or extension that it belongs to.
    pub extension: Option<String>,
    pub tree: Node,
    /// Other files of the extension that list its servers.
    pub included: Vec<Node>,
}

impl Layer {
    /// A trusted file of the user's.
    pub fn new(path: Option<PathBuf>, mut tree: Node, dialect: &Dialect) -> Self {
        (dialect.prepare)(&mut tree);
        Self {
            path,
            project: None,
            holds: Holds::Both,
            is_trusted: true,
            is_named: false,
            is_hosts: true,
            extension: None,
            tree,
            included: Vec::new(),
        }
    }

    fn read(file: &HostFile, dialect: &Dialect, trust: &Trust<'_>) -> Result<Self> {
        let text = text_of(&file.path)?;
        let is_trusted = trust.admits(file, &text);
        let tree = document::parse(&file.path, &text, dialect.parser)?;
        let layer = Self::new(Some(file.path.clone()), tree, dialect);
        Ok(Self { project: file.project.clone(), holds: file.holds, is_trusted, ..layer })
    }

    /// Marks the file as an extension's if it is one, and reads the files that it includes.
    pub fn with_extension(mut self, dialect: &Dialect, folders: &Folders) -> Result<Self> {
        if let (Some(extensions), Some(path)) = (&dialect.extensions, &self.path)
            && let Some(name) = (extensions.name)(path, folders)
        {
            let included = (extensions.included)(path, &self.root()).into_iter();
            self.included = included
                .map(|file| document::read(&file, dialect.parser))
                .collect::<Result<_>>()?;
            (self.extension, self.holds) = (Some(name), Holds::Servers);
        }
        Ok(self)
    }

    pub fn root(&self) -> Field<'_> {
        Field::new(&self.tree)
    }

    pub fn ends_with(&self, ending: &str) -> bool {
        self.path.as_ref().is_some_and(|path| path.ends_with(ending))
    }

    pub fn folder(&self) -> Option<&Path> {
        self.path.as_deref()?.parent()
    }
}

/// All files of a host, of which later ones win, and the errors of those that were left out.
///
/// A file with settings that cannot be read fails the whole, since it may switch servers or tools
/// off. `named` takes its own place if it has one.
pub fn gather(
    dialect: &Dialect,
    folders: &Folders,
    trust: &Trust<'_>,
    mut named: Option<Layer>,
) -> Result<(Vec<Layer>, Vec<Error>)> {
    let (mut layers, mut skipped) = (Vec::new(), Vec::new());
    let mut found = locations::existing(dialect.files, folders);
    if dialect.last_file_only {
        found = Vec::from_iter(found.pop());
    }
    for file in found {
        if let Some(layer) = named.take_if(|layer| layer.path.as_ref() == Some(&file.path)) {
            layers.push(Layer { project: file.project, ..layer });
            continue;
        }
        match Layer::read(&file, dialect, trust) {
            Ok(layer) => layers.push(layer),
            Err(error) if file.holds == Holds::Servers => skipped.push(error),
            Err(error) => return Err(error),
        }
    }

    let mut extensions = Vec::new();
    for path in enabled_extensions(dialect, folders, &layers) {
        if named.as_ref().is_none_or(|layer| layer.path.as_ref() != Some(&path)) {
            let file = HostFile { path, project: None, holds: Holds::Servers };
            let layer = Layer::read(&file, dialect, trust);
            match layer.and_then(|layer| layer.with_extension(dialect, folders)) {
                Ok(layer) => extensions.push(layer),
                Err(error) => skipped.push(error),
            }
        }
    }
    extensions.extend(named.take_if(|layer| layer.extension.is_some()));
    Ok((extensions.into_iter().chain(layers).chain(named).collect(), skipped))
}

/// An untrusted file can switch an extension off, but not on.
fn enabled_extensions(dialect: &Dialect, folders: &Folders, layers: &[Layer]) -> Vec<PathBuf> {
    let Some(extensions) = &dialect.extensions else { return Vec::new() };
    let by_all = (extensions.enabled)(&Stack::of(folders, layers));
    let mut by_trusted = (extensions.enabled)(&Stack::of(folders, layers).trusted());
    by_trusted.retain(|path| by_all.contains(path));
    by_trusted
}

/// Some of a host's files. Later ones win.
pub struct Stack<'a> {
    pub folders: &'a Folders,
    pub layers: Vec<&'a Layer>,
}

impl<'a> Stack<'a> {
    pub fn of(folders: &'a Folders, layers: &'a [Layer]) -> Self {
        Self { folders, layers: layers.iter().collect() }
    }

    pub fn trusted(mut self) -> Self {
        self.layers.retain(|layer| layer.is_trusted);
        self
    }

    /// The files that the host takes settings from.
    pub fn settings(&self) -> impl DoubleEndedIterator<Item = Field<'a>> + use<'a, '_> {
        self.layers.iter().filter(|layer| layer.holds != Holds::Servers).map(|&layer| layer.root())
    }

    /// The value at `path` in the settings that win.
    pub fn setting(&self, path: &[&str]) -> Option<Field<'a>> {
        self.settings().rev().find_map(|root| root.at(path))
    }

    /// The strings of the lists at `path` in all files.
    pub fn lists(&self, path: &[&str]) -> Checked<Vec<&'a str>> {
        let lists = self.layers.iter().map(|&layer| layer.root().texts_at(path));
        Ok(lists.collect::<Checked<Vec<_>>>()?.concat())
    }
}

/// The caller's decision on a project's file, from its path and its text.
pub type Approve = dyn Fn(&Path, &str) -> bool + Send + Sync;

/// Decides which of a project's files may add or change something.
#[derive(Default)]
pub struct Trust<'a> {
    pub approve: Option<&'a Approve>,
    /// The project of a file that the caller named. That file could run anything already.
    pub named_project: Option<PathBuf>,
    /// A file that an entry names needs trust if it lies in one of these folders.
    pub projects: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    pub refused: RefCell<IndexSet<PathBuf>>,
}

impl Trust<'_> {
    /// Whether one of a host's files is trusted.
    pub fn admits(&self, file: &HostFile, text: &str) -> bool {
        file.project.is_none() || file.project == self.named_project || self.asks(&file.path, text)
    }

    /// Asks the caller, and notes a refusal.
    fn asks(&self, path: &Path, text: &str) -> bool {
        let is_trusted = self.approve.is_some_and(|approve| approve(path, text));
        if !is_trusted {
            self.refused.borrow_mut().insert(path.to_owned());
        }
        is_trusted
    }

    /// The text of a file that an entry names, such as its `envFile`.
    pub fn text_of(&self, path: &Path) -> Result<String, String> {
        let path = PathBuf::from_iter(path.components());
        let text = text_of(&path).map_err(|error| error.to_string())?;
        if self.is_in_project(&path) && !self.asks(&path, &text) {
            return Err(format!("{} is not trusted", path.display()));
        }
        Ok(text)
    }

    /// Working in the home directory, or above it, does not make the user's own files a project's.
    fn is_in_project(&self, path: &Path) -> bool {
        let home = self.home.as_ref().filter(|home| path.starts_with(home));
        let holds = |project: &PathBuf| {
            path.starts_with(project) && home.is_none_or(|home| !home.starts_with(project))
        };
        self.projects.iter().any(holds)
    }
}
