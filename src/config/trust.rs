//! Which of a project's files may add or change something.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::document::text_of;
use super::locate::Found;

/// The caller's decision on a project's file, from its path and its text.
pub(super) type Approve = dyn Fn(&Path, &str) -> bool + Send + Sync;

#[derive(Default)]
pub(super) struct Trust<'a> {
    pub approve: Option<&'a Approve>,
    /// The project of a file that the caller named. That file could run anything already.
    pub named_project: Option<PathBuf>,
    /// A file that an entry names needs trust if it lies in one of these folders.
    pub projects: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    pub refused: RefCell<IndexSet<PathBuf>>,
}

impl Trust<'_> {
    /// Decides on one of a host's files.
    pub fn admits(&self, file: &Found, text: &str) -> bool {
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
