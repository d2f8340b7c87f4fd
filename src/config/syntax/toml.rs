//! TOML.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::lines::Lines;
use crate::config::tree::{Kind, Node};

pub(in crate::config) fn parse(text: &str) -> Result<Option<Node>, String> {
    let lines = Lines::of(text);
    // The error's own `Display` quotes the line, which may hold a secret.
    let root = DeTable::parse(text).map_err(|error| {
        format!("{}: {}", lines.at(error.span().unwrap_or_default().start), error.message())
    })?;
    Ok(Some(Node { line: 1, kind: table(root.get_ref(), &lines) }))
}

fn table(table: &DeTable<'_>, lines: &Lines) -> Kind {
    let members = table.iter().map(|(key, value)| (key.get_ref().to_string(), node(value, lines)));
    Kind::Map(members.collect())
}

fn node(value: &Spanned<DeValue<'_>>, lines: &Lines) -> Node {
    let kind = match value.get_ref() {
        DeValue::Boolean(flag) => Kind::Flag(*flag),
        DeValue::Integer(number) => Kind::Number(number.to_string()),
        DeValue::Float(number) => Kind::Number(number.to_string()),
        DeValue::String(text) => Kind::Text(text.to_string()),
        DeValue::Datetime(time) => Kind::Text(time.to_string()),
        DeValue::Array(items) => Kind::List(items.iter().map(|item| node(item, lines)).collect()),
        DeValue::Table(members) => table(members, lines),
    };
    Node { line: lines.at(value.span().start), kind }
}
