//! The environment variables of an entry.

use std::collections::{BTreeMap, BTreeSet};

use super::keys::{Unread, expanded, named_variable};
use crate::config::dialect::Dialect;
use crate::config::env_file;
use crate::config::field::{Checked, Field};
use crate::config::tree::Kind;
use crate::config::variables::{Place, Variables};

pub(super) fn read(
    keys: &mut Unread<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
) -> Checked<BTreeMap<String, String>> {
    let mut env = match keys.take("envFile") {
        Some(file) => from_file(&file, dialect, variables)?,
        None => BTreeMap::new(),
    };
    if let Some(passed_on) = keys.take("env_vars") {
        for variable in passed_on.elements()? {
            if let Some(source) =
                variable.get("source").filter(|source| source.text().ok() != Some("local"))
            {
                return Err(source.mistake("this program has only its own environment"));
            }
            let name = variable.get("name").unwrap_or(variable).text()?;
            env.extend(variables.get(name).map(|value| (name.to_owned(), value)));
        }
    }
    if let Some(own) = keys.take_first(dialect.keys.env) {
        for (name, value) in own.members()? {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(own.mistake("a variable's name is empty, or holds `=` or NUL"));
            }
            let mut value = expanded(&value, variables, Place::Env)?;
            if dialect.environment.appends_path
                && name.eq_ignore_ascii_case("PATH")
                && let Some(before) = env.get(name).cloned().or_else(|| std::env::var(name).ok())
            {
                value = format!("{before}{}{value}", if cfg!(windows) { ';' } else { ':' });
            }
            env.insert(name.to_owned(), value);
        }
    }
    if let Some(required) = dialect.keys.required_env.and_then(|key| keys.take(key)) {
        for name in required.elements()? {
            if !env.contains_key(name.text()?) {
                env.insert(name.text()?.to_owned(), named_variable(&name, variables)?);
            }
        }
    }
    Ok(env)
}

/// The variables that the entry sets to `null`, which a child does not inherit.
pub(super) fn removed(server: &Field<'_>, dialect: &Dialect) -> BTreeSet<String> {
    let env = dialect.keys.env.iter().find_map(|key| server.get(key)?.node.members());
    let nulls = env.into_iter().flatten().filter(|(_, value)| matches!(value.kind, Kind::Null));
    nulls.map(|(name, _)| name.clone()).collect()
}

fn from_file(
    file: &Field<'_>,
    dialect: &Dialect,
    variables: &mut Variables<'_>,
) -> Checked<BTreeMap<String, String>> {
    let path = expanded(file, variables, Place::Other)?;
    if path.is_empty() {
        return Ok(BTreeMap::new());
    }
    let path = variables.in_workspace(path);
    let text = variables.trust.text_of(&path).map_err(|error| file.mistake(error))?;
    env_file::parse(&text, dialect.environment.syntax)
        .map_err(|line| file.mistake(format!("{}:{line}: expected NAME=value", path.display())))
}
