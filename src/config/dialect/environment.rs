//! The environment that a host gives its children, beside what an entry sets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::text_of;
use super::env_file::{self, Syntax};
use super::locate::{self, Holds, Location};
use super::redaction;
use super::stack::Stack;
use super::trust::Trust;
use crate::error::Error;
use crate::transport::Stdio;

/// This program's own variables, which include the token of a gateway.
const OWN_PREFIX: &str = "MCP_DIAL_";

/// How a host builds a child's environment.
pub(super) struct Environment {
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

pub(super) const SHORT_LIST: Environment = Environment {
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

pub(super) const EVERYTHING: Environment = Environment { inherits: Inherits::All, ..SHORT_LIST };

/// Which of the host's variables reach a child.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Inherits {
    /// Those that [`Stdio`] passes on by default.
    #[default]
    ShortList,
    /// Those without the proxies and the folder of certificates, as in Codex.
    ShortListWithoutProxies,
    All,
    /// All but those that Gemini CLI takes for secrets.
    Redacted,
}

impl Inherits {
    fn is_short(self) -> bool {
        matches!(self, Self::ShortList | Self::ShortListWithoutProxies)
    }

    fn withholds(self, name: &str, value: &str) -> bool {
        let name = name.to_ascii_uppercase();
        name.starts_with(OWN_PREFIX)
            || match self {
                Self::ShortList | Self::All => false,
                Self::ShortListWithoutProxies => name.ends_with("_PROXY") || name == "SSL_CERT_DIR",
                Self::Redacted => !redaction::passes(&name, value),
            }
    }
}

/// The variables that a host loads from its files.
#[derive(Default)]
pub(super) struct Loaded {
    /// Without those that the host's own environment wins over.
    pub values: BTreeMap<String, String>,
    /// The names that an untrusted file would set.
    pub withheld: HashMap<String, PathBuf>,
}

impl Environment {
    /// Adds the errors of env files that cannot be read to `skipped`.
    pub fn load(&self, stack: &Stack<'_>, trust: &Trust<'_>, skipped: &mut Vec<Error>) -> Loaded {
        let mut loaded = Loaded::default();
        for file in locate::existing(self.files, stack.folders).into_iter().rev() {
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

    pub fn for_children(&self, loaded: &Loaded) -> Inherited {
        let mut shared = loaded.values.clone();
        shared.retain(|name, value| {
            !self.inherits.is_short() && !self.inherits.withholds(name, value)
        });
        shared.extend(self.adds.iter().map(|&(name, value)| (name.into(), value.into())));
        Inherited { inherits: self.inherits, shared: Arc::new(shared), ..Inherited::default() }
    }
}

/// What one child gets from its host. The entry's own `env` wins over all of it.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Inherited {
    inherits: Inherits,
    /// What the host sets for all children.
    shared: Arc<BTreeMap<String, String>>,
    /// What the host sets for this one.
    pub added: BTreeMap<String, String>,
    /// The names that the entry sets to `null`.
    pub removed: BTreeSet<String>,
}

impl Inherited {
    pub fn apply(&self, stdio: Stdio) -> Stdio {
        let set = self.shared.iter().chain(&self.added);
        let stdio = stdio.envs(set.filter(|(name, _)| !self.removed.contains(*name)));
        let is_withheld = |(name, value): &(OsString, OsString)| {
            let name = name.to_string_lossy();
            self.removed.contains(&*name)
                || self.inherits.withholds(&name, &value.to_string_lossy())
        };
        let withheld = env::vars_os().filter(is_withheld).map(|(name, _)| name);
        stdio.inherit_env(!self.inherits.is_short()).withhold_env(withheld.collect())
    }
}
