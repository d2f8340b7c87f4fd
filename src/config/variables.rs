//! Fills in `${...}`.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use crate::error::excerpt;

const MAX_NESTING: usize = 8;

pub(super) struct Variables<'a> {
    host: &'a mut dyn FnMut(&str) -> Option<String>,
    /// The host may have asked a person, who should not be asked twice.
    answers: HashMap<String, Option<String>>,
    project: Option<PathBuf>,
}

impl<'a> Variables<'a> {
    pub fn new(file: Option<&Path>, host: &'a mut dyn FnMut(&str) -> Option<String>) -> Self {
        Self { host, answers: HashMap::new(), project: file.and_then(project_of) }
    }

    /// Replaces each variable in `text`. A value is never searched for further variables.
    ///
    /// An unset variable that is among `passed_on` stays as written, since programs such as
    /// `mcp-remote` fill it in from their own environment.
    pub fn expand(
        &mut self,
        text: &str,
        passed_on: &BTreeMap<String, String>,
    ) -> Result<String, String> {
        self.expand_nested(text, passed_on, 0)
    }

    /// Takes a relative path from the workspace folder, if there is one.
    pub fn in_workspace(&mut self, path: String) -> PathBuf {
        PathBuf::from(self.get("workspaceFolder").unwrap_or_default()).join(path)
    }

    fn expand_nested(
        &mut self,
        mut text: &str,
        passed_on: &BTreeMap<String, String>,
        depth: usize,
    ) -> Result<String, String> {
        if depth > MAX_NESTING {
            return Err(format!("defaults are nested more than {MAX_NESTING} deep"));
        }
        let mut expanded = String::new();
        while let Some((before, inside, after)) = split_at_variable(text) {
            let (name, default) = match inside.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (inside, None),
            };
            expanded += before;
            expanded += &match (self.get(name), default) {
                (Some(value), _) => value,
                (None, _) if passed_on.contains_key(name) => format!("${{{inside}}}"),
                (None, Some(default)) => self.expand_nested(default, passed_on, depth + 1)?,
                (None, None) => return Err(format!("${{{}}} is not set", excerpt(name))),
            };
            text = after;
        }
        Ok(expanded + text)
    }

    fn get(&mut self, name: &str) -> Option<String> {
        let name = name.strip_prefix("env:").unwrap_or(name);
        let answer = self.answers.entry(name.to_owned()).or_insert_with(|| (self.host)(name));
        answer.clone().or_else(|| match name {
            "userHome" => env::home_dir()?.to_str().map(str::to_owned),
            "workspaceFolder" => self.project.as_ref()?.to_str().map(str::to_owned),
            "workspaceFolderBasename" => {
                Path::new(&self.get("workspaceFolder")?).file_name()?.to_str().map(str::to_owned)
            }
            "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.to_owned()),
            _ => env::var(name).ok(),
        })
    }
}

/// The text before the first `${`, inside it, and after its matching `}`.
fn split_at_variable(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let mut open = 1_usize;
    let (end, _) = rest.match_indices(['{', '}']).find(|&(_, brace)| {
        open = if brace == "{" { open + 1 } else { open - 1 };
        open == 0
    })?;
    Some((before, rest.get(..end)?, rest.get(end + 1..)?))
}

/// The project that a file belongs to, if it lies where a host keeps a project's servers.
fn project_of(file: &Path) -> Option<PathBuf> {
    let file = std::path::absolute(file).ok()?;
    let folder = file.parent()?;
    if folder.ends_with(".vscode") || folder.ends_with(".cursor") {
        folder.parent().map(Path::to_owned)
    } else {
        file.ends_with(".mcp.json").then(|| folder.to_owned())
    }
}
