//! Fills in variables in each host's syntax, including the inputs that VS Code asks its user for.

use std::collections::{BTreeMap, HashMap};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::{env, fmt};

use indexmap::IndexSet;

use super::environment::Loaded;
use super::locations::{Folders, absolute, after_tilde};
use super::stack::Trust;
use crate::config::document::tree::Field;
use crate::error::excerpt;

const MAX_NESTING: usize = 8;

/// How a host writes variables.
#[derive(Clone, Copy)]
pub struct Style {
    pub form: Form,
    pub unset: Unset,
    /// `file:PATH` stands for the text of that file.
    pub reads_files: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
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
    /// `${{ secrets.NAME }}`, and `${NAME}`.
    Secrets,
}

/// What becomes of a variable that has no value and no default.
#[derive(Clone, Copy)]
pub enum Unset {
    Invalid,
    Kept,
    /// `env:NAME` is empty, and any other is invalid.
    EmptyIfPrefixed,
    /// It is empty in `env` and `headers`, and kept elsewhere.
    EmptyInEnvAndHeaders,
}

/// Where in an entry a text stands, with the entry's own environment where that matters.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Argument(&'a BTreeMap<String, String>),
    Url(&'a BTreeMap<String, String>),
    Header(&'a BTreeMap<String, String>),
    Env,
    Other,
}

pub type Hook<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

pub struct Variables<'a> {
    style: Style,
    hook: Hook<'a>,
    /// The hook may have asked a person, who should not be asked twice.
    answers: HashMap<String, Option<String>>,
    folders: &'a Folders,
    loaded: &'a Loaded,
    pub trust: &'a Trust<'a>,
    /// The variables of each file that the current entry comes from. Later ones win.
    pub own: Vec<&'a HashMap<String, String>>,
    /// The ids of the inputs that the current entry has used.
    pub inputs: IndexSet<String>,
}

impl<'a> Variables<'a> {
    pub fn new(
        style: Style,
        hook: Hook<'a>,
        folders: &'a Folders,
        loaded: &'a Loaded,
        trust: &'a Trust<'a>,
    ) -> Self {
        let (answers, own, inputs) = Default::default();
        Self { style, hook, answers, folders, loaded, trust, own, inputs }
    }

    /// Notes the inputs in `text`. Expanding stops at the first missing one, but the caller needs
    /// to know them all.
    pub fn note_inputs(&mut self, text: &str) {
        let starts = text.split("${input:").skip(1).filter(|_| self.style.form == Form::Braces);
        self.inputs.extend(starts.filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())));
    }

    /// Replaces each variable in `text`, which stands in `file`. A value is never searched for
    /// further variables.
    pub fn expand(&mut self, text: &str, file: &Path, place: Place<'_>) -> Result<String, String> {
        self.expand_nested(text, file, place, 0)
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
            _ => {
                let own = self.own.iter().rev().find_map(|own| own.get(name));
                own.or(self.loaded.values.get(name)).cloned().or_else(|| env::var(name).ok())
            }
        })
    }

    fn expand_nested(
        &mut self,
        mut text: &str,
        file: &Path,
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
            let name = if self.style.form == Form::Secrets { secret(name) } else { name };
            // Programs such as `mcp-remote` fill in an argument from their own environment.
            let is_for_child = matches!(place, Place::Argument(env) if env.contains_key(name));
            expanded += found.before;
            expanded += &match (self.value(name, file, place)?, default) {
                (Some(value), _) => value,
                (None, _) if is_for_child => found.whole.to_owned(),
                (None, Some(default)) => self.expand_nested(default, file, place, depth + 1)?,
                (None, None) => self.unset(name, found.whole, place)?.to_owned(),
            };
            text = found.after;
        }
        Ok(expanded + text)
    }

    fn value(
        &mut self,
        name: &str,
        file: &Path,
        place: Place<'_>,
    ) -> Result<Option<String>, String> {
        if self.style.form == Form::OwnEnvironment {
            let (Place::Url(env) | Place::Header(env)) = place else { return Ok(None) };
            return Ok(env.get(name.trim()).cloned());
        }
        match (self.get(name), name.strip_prefix("file:")) {
            (None, Some(path)) if self.style.reads_files => {
                let folder = absolute(file).parent().map(Path::to_owned).unwrap_or_default();
                let path = folder.join(self.expand_tilde(path.to_owned()));
                Ok(Some(self.trust.text_of(&path)?.trim().to_owned()))
            }
            (value, _) => Ok(value),
        }
    }

    fn unset<'t>(&self, name: &str, written: &'t str, place: Place<'_>) -> Result<&'t str, String> {
        if let Some(file) = self.loaded.withheld.get(name) {
            let (name, file) = (excerpt(name), file.display());
            return Err(format!("${{{name}}} is set only in {file}, which is not trusted"));
        }
        match (self.style.unset, place) {
            (Unset::EmptyIfPrefixed, _) if name.starts_with("env:") => Ok(""),
            (Unset::EmptyInEnvAndHeaders, Place::Env | Place::Header(_)) => Ok(""),
            (Unset::Kept | Unset::EmptyInEnvAndHeaders, _) => Ok(written),
            _ => Err(format!("${{{}}} is not set", excerpt(name))),
        }
    }
}

/// The name in `{ secrets.NAME }`. Any other text stays as it is.
fn secret(inside: &str) -> &str {
    let braced = inside.strip_prefix('{').and_then(|inner| inner.strip_suffix('}'));
    braced.and_then(|inner| inner.trim().strip_prefix("secrets.")).unwrap_or(inside)
}

/// The first variable in a text.
struct Occurrence<'a> {
    before: &'a str,
    whole: &'a str,
    /// Its name, with its default if it has one.
    inside: &'a str,
    after: &'a str,
}

fn find(text: &str, form: Form) -> Option<Occurrence<'_>> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let start = text.match_indices(['$', '{']).map(|(at, _)| at).find(|&at| {
        let rest = text.get(at..).unwrap_or_default();
        let is_bare = rest.strip_prefix('$').is_some_and(|name| name.starts_with(is_name));
        match form {
            Form::Literal => false,
            Form::Braces | Form::Secrets => rest.starts_with("${"),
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
    Some(Occurrence { before, whole: rest.strip_suffix(after)?, inside, after })
}

fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut open = 1_usize;
    let (end, _) = text.match_indices(['{', '}']).find(|&(_, brace)| {
        open = if brace == "{" { open + 1 } else { open - 1 };
        open == 0
    })?;
    Some((text.get(..end)?, text.get(end + 1..)?))
}

/// A value that an entry names as `${input:ID}`, with what the file says for asking a person.
/// Give the answer through [`Loader::variables`](crate::config::Loader::variables).
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// The name after `input:`.
    pub id: String,
    /// What to ask.
    pub description: Option<String>,
    /// The value that counts without an answer. `Debug` leaves it out.
    pub default: Option<String>,
    /// The values to choose from. If there are none, any text will do.
    pub options: Vec<String>,
    /// The answer is a secret, and should not be shown as it is typed.
    pub password: bool,
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Input {
    /// The inputs that a file declares, by id.
    pub(crate) fn declared_in(root: &Field<'_>) -> HashMap<String, Self> {
        let lists = [root.get("inputs"), root.at(&["mcp", "inputs"])].into_iter().flatten();
        let fields = lists.flat_map(|list| list.elements().unwrap_or_default());
        fields
            .filter_map(|field| Self::read(&field))
            .map(|input| (input.id.clone(), input))
            .collect()
    }

    fn read(field: &Field<'_>) -> Option<Self> {
        let text = |field: Option<Field<'_>>| Some(field?.text().ok()?.to_owned());
        let options =
            field.get("options").and_then(|list| list.elements().ok()).into_iter().flatten();
        Some(Self {
            id: text(field.get("id"))?,
            description: text(field.get("description")),
            default: text(field.get("default")),
            options: options
                .filter_map(|option| text(option.get("value").or(Some(option))))
                .collect(),
            password: field.get("password").is_some_and(|switch| switch.flag().unwrap_or(true)),
        })
    }
}
