//! The environment that a host gives its children, beside what an entry sets.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::path::{Path, PathBuf};

use super::locations::{self, Holds, Location};
use super::stack::{Stack, Trust};
use crate::config::document::env_file::{self, Syntax};
use crate::config::document::text_of;
use crate::config::entry::inherited::Inherits;
use crate::error::Error;

/// How a host builds a child's environment.
pub struct Environment {
    pub inherits: Inherits,
    /// What the host sets for every child.
    pub adds: &'static [(&'static str, &'static str)],
    /// The env files that the host loads at its start. Later ones win.
    pub files: &'static [Location],
    /// Only the last of those files that exists counts.
    pub last_file_only: bool,
    /// Whether the host takes the variable with this name from this env file.
    pub takes: fn(&Path, &str) -> bool,
    /// An object in the host's settings that it loads like an env file.
    pub settings_key: Option<&'static str>,
    /// What the host loads wins over its own environment.
    pub loaded_wins: bool,
    pub syntax: Syntax,
    /// An entry's `PATH` is appended to the host's.
    pub appends_path: bool,
}

pub const SHORT_LIST: Environment = Environment {
    inherits: Inherits::ShortList,
    adds: &[],
    files: &[],
    last_file_only: false,
    takes: |_, _| true,
    settings_key: None,
    loaded_wins: false,
    syntax: Syntax::Strict,
    appends_path: false,
};

pub const EVERYTHING: Environment = Environment { inherits: Inherits::All, ..SHORT_LIST };

/// The variables that a host loads from its files.
#[derive(Default)]
pub struct Loaded {
    /// Without those that the host's own environment wins over.
    pub values: BTreeMap<String, String>,
    /// The names that an untrusted file would set.
    pub withheld: HashMap<String, PathBuf>,
}

impl Environment {
    /// Adds the errors of env files that cannot be read to `skipped`.
    pub fn load(&self, stack: &Stack<'_>, trust: &Trust<'_>, skipped: &mut Vec<Error>) -> Loaded {
        let mut loaded = Loaded::default();
        for file in locations::existing(self.files, stack.folders).into_iter().rev() {
            let Ok(text) = text_of(&file.path).map_err(|error| skipped.push(error)) else {
                continue;
            };
            let mut values = env_file::parse(&text, self.syntax).unwrap_or_default();
            values.retain(|name, _| (self.takes)(&file.path, name));
            if !trust.admits(&file, &text) {
                loaded.withheld.extend(values.into_keys().map(|name| (name, file.path.clone())));
                continue;
            }
            values.append(&mut loaded.values);
            loaded.values = values;
            if self.last_file_only {
                break;
            }
        }
        for layer in stack.layers.iter().filter(|layer| layer.holds != Holds::Servers) {
            let object = self.settings_key.and_then(|key| layer.root().get(key)?.members().ok());
            for (name, value) in object.into_iter().flatten() {
                if !layer.is_trusted {
                    loaded.withheld.insert(name.to_owned(), value.file().to_owned());
                } else if let Ok(value) = value.text() {
                    loaded.values.insert(name.to_owned(), value.to_owned());
                }
            }
        }
        loaded.values.retain(|name, _| self.loaded_wins || env::var_os(name).is_none());
        loaded
    }
}
