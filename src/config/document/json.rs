//! JSON with comments and trailing commas.

use std::path::Path;
use std::rc::Rc;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::Lines;
use super::tree::{Kind, Members, Node};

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

pub fn parse(file: &Rc<Path>, text: &str) -> Result<Option<Node>, String> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &OPTIONS)
        .map_err(|e| format!("{}:{}: {}", e.line_display(), e.column_display(), e.kind()))?;
    Ok(parsed.value.map(|root| node(root, file, &Lines::of(text))))
}

fn node(value: Value<'_>, file: &Rc<Path>, lines: &Lines) -> Node {
    let line = lines.at(value.start());
    let kind = match value {
        Value::NullKeyword(_) => Kind::Null,
        Value::BooleanLit(flag) => Kind::Flag(flag.value),
        Value::NumberLit(number) => Kind::Number(number.value.to_owned()),
        Value::StringLit(text) => Kind::Text(text.value.into_owned()),
        Value::Array(array) => {
            Kind::List(array.elements.into_iter().map(|item| node(item, file, lines)).collect())
        }
        Value::Object(object) => {
            let mut members = Members::new();
            for member in object.properties {
                let value = node(member.value, file, lines);
                if let Some(Node { line, .. }) = members.insert(member.name.into_string(), value) {
                    let file = file.display();
                    tracing::warn!(%file, line, "a key is given twice; the later one counts");
                }
            }
            Kind::Map(Box::new(members))
        }
    };
    Node { file: file.clone(), line, kind }
}
