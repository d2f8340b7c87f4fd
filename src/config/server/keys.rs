//! The keys of one entry, which remembers those that have been read.

use std::collections::BTreeMap;

use crate::config::field::{Checked, Field};
use crate::config::variables::{Place, Variables};
use crate::protocol::JsonObject;

pub(super) struct Unread<'a>(BTreeMap<&'a str, Field<'a>>);

impl<'a> Unread<'a> {
    pub fn of(object: &Field<'a>) -> Checked<Self> {
        Ok(Self(object.members()?.into_iter().collect()))
    }

    /// Puts the members of the object under `key` in its place.
    pub fn flatten(&mut self, key: &str) -> Checked<()> {
        if let Some(nested) = self.take_if(key, Field::is_map) {
            self.0.extend(nested.members()?);
        }
        Ok(())
    }

    pub fn take(&mut self, key: &str) -> Option<Field<'a>> {
        self.0.remove(key)
    }

    pub fn take_if(&mut self, key: &str, fits: impl Fn(&Field<'a>) -> bool) -> Option<Field<'a>> {
        if fits(self.0.get(key)?) { self.take(key) } else { None }
    }

    pub fn take_first(&mut self, keys: &[&str]) -> Option<Field<'a>> {
        keys.iter().find_map(|key| self.take(key))
    }

    pub fn into_json(self) -> JsonObject {
        self.0.into_iter().map(|(key, value)| (key.to_owned(), value.node.to_json())).collect()
    }
}

/// The text of a field, with its variables filled in.
pub(super) fn expanded(
    field: &Field<'_>,
    variables: &mut Variables<'_>,
    place: Place<'_>,
) -> Checked<String> {
    variables.expand(field.text()?, field.file(), place).map_err(|problem| field.mistake(problem))
}

/// The value of the variable that a field names.
pub(super) fn named_variable(field: &Field<'_>, variables: &mut Variables<'_>) -> Checked<String> {
    let name = field.text()?;
    variables.get(name).ok_or_else(|| {
        // People paste the secret itself here, so only what looks like a name is repeated.
        let is_name =
            name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        field.mistake(format!("{} is not set", if is_name { name } else { "the variable" }))
    })
}
