//! JSON with comments and trailing commas.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::lines::Lines;
use crate::config::tree::{Kind, Node};

const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(in crate::config) fn parse(text: &str) -> Result<Option<Node>, String> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &OPTIONS)
        .map_err(|e| format!("{}:{}: {}", e.line_display(), e.column_display(), e.kind()))?;
    Ok(parsed.value.map(|root| node(root, &Lines::of(text))))
}

fn node(value: Value<'_>, lines: &Lines) -> Node {
    let line = lines.at(value.start());
    let kind = match value {
        Value::NullKeyword(_) => Kind::Null,
        Value::BooleanLit(flag) => Kind::Flag(flag.value),
        Value::NumberLit(number) => Kind::Number(number.value.to_owned()),
        Value::StringLit(text) => Kind::Text(text.value.into_owned()),
        Value::Array(array) => {
            Kind::List(array.elements.into_iter().map(|item| node(item, lines)).collect())
        }
        Value::Object(object) => {
            let members = object.properties.into_iter();
            Kind::Map(members.map(|it| (it.name.into_string(), node(it.value, lines))).collect())
        }
    };
    Node { line, kind }
}
