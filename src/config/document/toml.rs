//! TOML.

use std::path::Path;
use std::rc::Rc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Lines;
use super::tree::{Kind, Node};

pub fn parse(file: &Rc<Path>, text: &str) -> Result<Option<Node>, String> {
    let lines = Lines::of(text);
    // The error's own `Display` quotes the line, which may hold a secret.
    let root = DeTable::parse(text).map_err(|error| {
        format!("{}: {}", lines.at(error.span().unwrap_or_default().start), error.message())
    })?;
    Ok(Some(Node { file: file.clone(), line: 1, kind: table(root.get_ref(), file, &lines) }))
}

fn table(table: &DeTable<'_>, file: &Rc<Path>, lines: &Lines) -> Kind {
    let members =
        table.iter().map(|(key, value)| (key.get_ref().to_string(), node(value, file, lines)));
    Kind::map(members)
}

fn node(value: &Spanned<DeValue<'_>>, file: &Rc<Path>, lines: &Lines) -> Node {
    let kind = match value.get_ref() {
        DeValue::Boolean(flag) => Kind::Flag(*flag),
        DeValue::Integer(number) => Kind::Number(number.to_string()),
        DeValue::Float(number) => Kind::Number(number.to_string()),
        DeValue::String(text) => Kind::Text(text.to_string()),
        DeValue::Datetime(time) => Kind::Text(time.to_string()),
        DeValue::Array(items) => {
            Kind::List(items.iter().map(|item| node(item, file, lines)).collect())
        }
        DeValue::Table(members) => table(members, file, lines),
    };
    Node { file: file.clone(), line: lines.at(value.span().start), kind }
}
