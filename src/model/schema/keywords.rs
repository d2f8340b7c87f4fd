//! Reading a schema's keywords, walking its subschemas, and moving keywords into its description.

use serde_json::Value;

use super::{Repair, RepairKind};
use crate::model::json::{into_object, take_object, truncate};
use crate::protocol::JsonObject;

/// Keywords whose value is a schema.
pub const SINGLE: &[&str] = &[
    "additionalProperties",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords whose value is a list of schemas.
pub const LISTS: &[&str] = &["allOf", "anyOf", "oneOf", "prefixItems"];
/// Keywords whose value is a map of schemas.
pub const MAPS: &[&str] = &["dependentSchemas", "patternProperties", "properties"];
/// Keywords that constrain nothing.
pub const ANNOTATIONS: &[&str] =
    &["default", "deprecated", "description", "examples", "readOnly", "title", "writeOnly"];
/// Keywords whose meaning depends on each other, so that they move together.
pub const GROUPS: &[&[&str]] = &[
    &["patternProperties", "additionalProperties"],
    &["prefixItems", "items"],
    &["if", "then", "else"],
    &["contains", "minContains", "maxContains"],
];

/// The most bytes of JSON that one note in a description quotes.
const MAX_QUOTE: usize = 4000;

/// The path of something inside the schema at `path`.
pub fn child_path(path: &str, name: &str) -> String {
    let name: String = name.chars().filter(|c| !c.is_control()).take(64).collect();
    format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"))
}

/// Calls `visit` with each direct subschema that is an object, and its path.
pub fn for_each_child(
    schema: &mut JsonObject,
    path: &str,
    mut visit: impl FnMut(&mut JsonObject, &str),
) {
    for (keyword, value) in schema {
        let keyword = keyword.as_str();
        let mut visit = |child: &mut Value, name: Option<&str>| {
            if let Value::Object(child) = child {
                let path = child_path(path, keyword);
                visit(child, &name.iter().fold(path, |path, name| child_path(&path, name)));
            }
        };
        match value {
            Value::Array(list) if LISTS.contains(&keyword) => {
                for (index, child) in list.iter_mut().enumerate() {
                    visit(child, Some(&index.to_string()));
                }
            }
            Value::Object(map) if MAPS.contains(&keyword) => {
                map.iter_mut().for_each(|(name, child)| visit(child, Some(name)));
            }
            child if SINGLE.contains(&keyword) => visit(child, None),
            _ => {}
        }
    }
}

/// The strings of a keyword such as `type` or `required`, whether it has one or a list.
pub fn strings<'a>(schema: &'a JsonObject, keyword: &str) -> Vec<&'a str> {
    match schema.get(keyword) {
        Some(Value::Array(list)) => list.iter().filter_map(Value::as_str).collect(),
        value => value.and_then(Value::as_str).into_iter().collect(),
    }
}

/// Removes a keyword whose value is a list of schemas.
pub fn take_list(schema: &mut JsonObject, keyword: &str) -> Vec<JsonObject> {
    match schema.remove(keyword) {
        Some(Value::Array(list)) => list.into_iter().map(into_object).collect(),
        _ => Vec::new(),
    }
}

/// Adds a schema to those of `allOf`.
pub fn push_all_of(schema: &mut JsonObject, part: JsonObject) {
    if let Value::Array(parts) = schema.entry("allOf").or_insert(Value::Array(Vec::new())) {
        parts.push(part.into());
    }
}

/// Declares each required property that `properties` lacks. Returns whether there were any.
pub fn declare_required(schema: &mut JsonObject) -> bool {
    let is_declared =
        |name: &&str| schema.get("properties").is_some_and(|all| all.get(name).is_some());
    let missing = strings(schema, "required").into_iter().filter(|name| !is_declared(name));
    let mut missing: JsonObject =
        missing.map(|name| (name.into(), JsonObject::new().into())).collect();
    if missing.is_empty() {
        return false;
    }
    missing.append(&mut take_object(schema, "properties"));
    schema.insert("properties".into(), missing.into());
    true
}

/// Adds a line to the description.
pub fn describe(schema: &mut JsonObject, line: &str) {
    match schema.get_mut("description") {
        Some(Value::String(text)) if !text.is_empty() => text.extend(["\n", line]),
        _ => drop(schema.insert("description".into(), line.into())),
    }
}

/// A value as JSON text of bounded length.
pub fn quote(value: &Value) -> String {
    let json = value.to_string();
    match truncate(&json, MAX_QUOTE) {
        start if start.len() < json.len() => format!("{start}…"),
        _ => json,
    }
}

/// Moves a keyword into the description, with the keywords that would mean more without it.
pub fn relax(schema: &mut JsonObject, keyword: &str, path: &str, log: &mut Vec<Repair>) {
    let group = GROUPS.iter().find(|group| group.first() == Some(&keyword));
    for keyword in group.copied().unwrap_or(&[keyword]) {
        let Some(value) = schema.remove(*keyword) else { continue };
        // A title or a vendor's keyword would only cost the model tokens.
        let message = if *keyword == "title" || keyword.starts_with("x-") {
            format!("dropped `{keyword}`")
        } else {
            describe(schema, &format!("{keyword}: {}", quote(&value)));
            format!("moved `{keyword}` into the description")
        };
        log.push(Repair::new(RepairKind::Relaxed, path, message));
    }
}

/// Relaxes each keyword for which `keep` is false.
pub fn relax_unless(
    schema: &mut JsonObject,
    path: &str,
    log: &mut Vec<Repair>,
    keep: impl Fn(&str, &Value) -> bool,
) {
    let refused = schema.iter().filter(|(key, value)| *key != "description" && !keep(key, value));
    for keyword in refused.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
        relax(schema, &keyword, path, log);
    }
}
