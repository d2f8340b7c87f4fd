//! Fills in variables, in each host's syntax.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use super::document::text_of;
use super::folders::{Folders, after_tilde};
use crate::error::excerpt;

const MAX_NESTING: usize = 8;

/// How a host writes variables.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub form: Form,
    pub unset: Unset,
    /// `file:PATH` stands for the text of that file.
    pub reads_files: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// The host has no variables.
    Literal,
    /// `${NAME}` and `${NAME:-default}`.
    Braces,
    /// Those, and `$NAME`.
    Shell,
    /// `${NAME}` and `$NAME` in a URL or header, for the names in the entry's own environment.
    OwnEnvironment,
    /// `{env:NAME}` and `{file:PATH}`.
    NoDollar,
}

/// What becomes of a variable that has no value and no default.
#[derive(Clone, Copy)]
pub(super) enum Unset {
    Invalid,
    Kept,
    /// `env:NAME` is empty, and any other is invalid.
    EmptyIfPrefixed,
    /// It is empty in `env` and `headers`, and kept elsewhere.
    EmptyInEnvAndHeaders,
}

/// Where in an entry a text stands, with the entry's own environment where that matters.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Argument(&'a BTreeMap<String, String>),
    Url(&'a BTreeMap<String, String>),
    Header(&'a BTreeMap<String, String>),
    Env,
    Other,
}

pub(super) type Hook<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

pub(super) struct Variables<'a> {
    style: Style,
    hook: Hook<'a>,
    /// The hook may have asked a person, who should not be asked twice.
    answers: HashMap<String, Option<String>>,
    folders: &'a Folders,
    /// The folders that the host has names for.
    named: Vec<(&'static str, PathBuf)>,
    file: Option<&'a Path>,
}

impl<'a> Variables<'a> {
    pub fn new(
        style: Style,
        hook: Hook<'a>,
        folders: &'a Folders,
        named: Vec<(&'static str, PathBuf)>,
        file: Option<&'a Path>,
    ) -> Self {
        Self { style, hook, answers: HashMap::new(), folders, named, file }
    }

    /// Replaces each variable in `text`. A value is never searched for further variables.
    pub fn expand(&mut self, text: &str, place: Place<'_>) -> Result<String, String> {
        self.expand_nested(text, place, 0)
    }

    /// Replaces a leading `~` with the home directory.
    pub fn expand_tilde(&mut self, path: String) -> String {
        after_tilde(&path).and_then(|rest| Some(self.get("userHome")? + rest)).unwrap_or(path)
    }

    /// Takes a relative path from the workspace folder, if there is one.
    pub fn in_workspace(&mut self, path: String) -> PathBuf {
        PathBuf::from(self.get("workspaceFolder").unwrap_or_default()).join(self.expand_tilde(path))
    }

    pub fn get(&mut self, name: &str) -> Option<String> {
        let name = name.strip_prefix("env:").unwrap_or(name);
        let answer = self.answers.entry(name.to_owned()).or_insert_with(|| (self.hook)(name));
        answer.clone().or_else(|| match name {
            "userHome" => self.folders.home()?.to_str().map(str::to_owned),
            "workspaceFolderBasename" => {
                Path::new(&self.get("workspaceFolder")?).file_name()?.to_str().map(str::to_owned)
            }
            "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.to_owned()),
            _ => match self.named.iter().find(|(known, _)| *known == name) {
                Some((_, folder)) => folder.to_str().map(str::to_owned),
                None => env::var(name).ok(),
            },
        })
    }

    fn expand_nested(
        &mut self,
        mut text: &str,
        place: Place<'_>,
        depth: usize,
    ) -> Result<String, String> {
        if depth > MAX_NESTING {
            return Err(format!("defaults are nested more than {MAX_NESTING} deep"));
        }
        let mut expanded = String::new();
        while let Some(found) = find(text, self.style.form) {
            let (name, default) = match found.inside.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (found.inside, None),
            };
            // Programs such as `mcp-remote` fill in an argument from their own environment.
            let is_for_child = matches!(place, Place::Argument(env) if env.contains_key(name));
            expanded += found.before;
            expanded += &match (self.value(name, place)?, default) {
                (Some(value), _) => value,
                (None, _) if is_for_child => found.whole.to_owned(),
                (None, Some(default)) => self.expand_nested(default, place, depth + 1)?,
                (None, None) => self.unset(name, found.whole, place)?.to_owned(),
            };
            text = found.after;
        }
        Ok(expanded + text)
    }

    fn value(&mut self, name: &str, place: Place<'_>) -> Result<Option<String>, String> {
        if self.style.form == Form::OwnEnvironment {
            let (Place::Url(env) | Place::Header(env)) = place else { return Ok(None) };
            return Ok(env.get(name.trim()).cloned());
        }
        match (self.get(name), name.strip_prefix("file:")) {
            (None, Some(path)) if self.style.reads_files => {
                let folder = self.file.and_then(Path::parent).unwrap_or(Path::new(""));
                let path = folder.join(self.expand_tilde(path.to_owned()));
                Ok(Some(text_of(&path).map_err(|error| error.to_string())?.trim().to_owned()))
            }
            (value, _) => Ok(value),
        }
    }

    fn unset<'t>(&self, name: &str, written: &'t str, place: Place<'_>) -> Result<&'t str, String> {
        match (self.style.unset, place) {
            (Unset::EmptyIfPrefixed, _) if name.starts_with("env:") => Ok(""),
            (Unset::EmptyInEnvAndHeaders, Place::Env | Place::Header(_)) => Ok(""),
            (Unset::Kept | Unset::EmptyInEnvAndHeaders, _) => Ok(written),
            _ => Err(format!("${{{}}} is not set", excerpt(name))),
        }
    }
}

/// The first variable in a text.
struct Found<'a> {
    before: &'a str,
    whole: &'a str,
    /// Its name, with its default if it has one.
    inside: &'a str,
    after: &'a str,
}

fn find(text: &str, form: Form) -> Option<Found<'_>> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let start = text.match_indices(['$', '{']).map(|(at, _)| at).find(|&at| {
        let rest = text.get(at..).unwrap_or_default();
        let is_bare = rest.strip_prefix('$').is_some_and(|name| name.starts_with(is_name));
        match form {
            Form::Literal => false,
            Form::Braces => rest.starts_with("${"),
            Form::Shell | Form::OwnEnvironment => rest.starts_with("${") || is_bare,
            Form::NoDollar => rest.starts_with("{env:") || rest.starts_with("{file:"),
        }
    })?;
    let (before, rest) = text.split_at(start);
    let body = rest.strip_prefix('$').unwrap_or(rest);
    let (inside, after) = match body.strip_prefix('{') {
        Some(body) => split_at_closing_brace(body)?,
        None => body.split_at(body.find(|c| !is_name(c)).unwrap_or(body.len())),
    };
    Some(Found { before, whole: rest.strip_suffix(after)?, inside, after })
}

fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut open = 1_usize;
    let (end, _) = text.match_indices(['{', '}']).find(|&(_, brace)| {
        open = if brace == "{" { open + 1 } else { open - 1 };
        open == 0
    })?;
    Some((text.get(..end)?, text.get(end + 1..)?))
}
