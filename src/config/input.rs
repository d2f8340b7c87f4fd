//! The values that VS Code asks its user for.

use std::collections::HashMap;
use std::fmt;

use super::field::Field;

/// A value that an entry names as `${input:ID}`, with what the file says for asking a person.
/// Give the answer through [`Loader::variables`](super::Loader::variables).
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

/// The inputs that a file declares, by id.
pub(super) fn declared(root: &Field<'_>) -> HashMap<String, Input> {
    let lists = [root.get("inputs"), root.at(&["mcp", "inputs"])].into_iter().flatten();
    let fields = lists.flat_map(|list| list.elements().unwrap_or_default());
    fields.filter_map(|field| read(&field)).map(|input| (input.id.clone(), input)).collect()
}

fn read(field: &Field<'_>) -> Option<Input> {
    let text = |field: Option<Field<'_>>| Some(field?.text().ok()?.to_owned());
    let options = field.get("options").and_then(|list| list.elements().ok()).into_iter().flatten();
    Some(Input {
        id: text(field.get("id"))?,
        description: text(field.get("description")),
        default: text(field.get("default")),
        options: options.filter_map(|option| text(option.get("value").or(Some(option)))).collect(),
        password: field.get("password").is_some_and(|switch| switch.flag().unwrap_or(true)),
    })
}
