//! Folds `allOf` into the schema that has it. The result accepts at least what the original does.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::keywords::{ANNOTATIONS, GROUPS, describe, into_object, strings, take_list, take_map};
use crate::model::repair::{Repair, RepairKind};
use crate::protocol::JsonObject;

/// Merges the parts of `allOf` into `schema`. Keywords that conflict stay in `allOf`.
pub fn merge_all_of(schema: &mut JsonObject, path: &str, log: &mut Vec<Repair>) {
    let mut pending = take_list(schema, "allOf");
    if pending.is_empty() {
        return;
    }
    log.push(Repair::new(RepairKind::Rewritten, path, "merged `allOf`"));
    let mut properties = take_map(schema, "properties");
    let mut required: Vec<_> = strings(schema, "required").into_iter().map(String::from).collect();
    let mut conflicts = Vec::new();
    pending.reverse();
    while let Some(mut part) = pending.pop() {
        pending.extend(take_list(&mut part, "allOf").into_iter().rev());
        required.extend(strings(&part, "required").into_iter().map(String::from));
        part.remove("required");
        let more = take_map(&mut part, "properties");
        let mut conflict = merge_keywords(schema, part);
        if conflict.contains_key("additionalProperties") {
            // "Additional" is relative to the names of that part.
            let names = more.keys().map(|name| (name.clone(), json!({})));
            conflict.insert("properties".into(), names.collect::<JsonObject>().into());
        }
        conflicts.extend((!conflict.is_empty()).then_some(conflict));
        more.into_iter().for_each(|(name, schema)| add_property(&mut properties, name, schema));
    }
    let mut seen = HashSet::new();
    required.retain(|name| seen.insert(name.clone()));
    schema.extend((!properties.is_empty()).then(|| ("properties".into(), properties.into())));
    schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    schema.extend((!conflicts.is_empty()).then(|| ("allOf".into(), conflicts.into())));
}

/// A property that several parts declare must fit them all.
fn add_property(properties: &mut JsonObject, name: String, schema: Value) {
    match properties.get_mut(&name) {
        Some(own) if *own == schema => {}
        Some(own) => match own.get_mut("allOf") {
            Some(Value::Array(parts)) => parts.push(schema),
            _ => *own = Value::from_iter([("allOf", vec![own.take(), schema])]),
        },
        None => drop(properties.insert(name, schema)),
    }
}

/// Adds the keywords of `part` to `schema`, and returns those that conflict.
fn merge_keywords(schema: &mut JsonObject, mut part: JsonObject) -> JsonObject {
    let mut conflict = JsonObject::new();
    for group in GROUPS {
        let is_in = |schema: &JsonObject| group.iter().any(|keyword| schema.contains_key(*keyword));
        if is_in(schema) && group.iter().any(|keyword| schema.get(*keyword) != part.get(*keyword)) {
            conflict.extend(group.iter().filter_map(|keyword| part.remove_entry(*keyword)));
        }
    }
    for (keyword, value) in part {
        match schema.get_mut(&keyword) {
            None => drop(schema.insert(keyword, value)),
            Some(own) if *own == value => {}
            Some(_) if keyword == "description" => describe(schema, value.as_str().unwrap_or("")),
            Some(_) if ANNOTATIONS.contains(&keyword.as_str()) => {}
            Some(own) => match intersect(&keyword, own, &value) {
                Some(both) => *own = both,
                None => drop(conflict.insert(keyword, value)),
            },
        }
    }
    conflict
}

/// The value of a keyword that says what both `a` and `b` say, if there is one.
fn intersect(keyword: &str, a: &Value, b: &Value) -> Option<Value> {
    match keyword {
        "type" => {
            let (a, b) = (into_object(json!({"type": a})), into_object(json!({"type": b})));
            let (a, b) = (strings(&a, "type"), strings(&b, "type"));
            let allows = |types: &[&str], name: &str| {
                types.contains(&name) || name == "integer" && types.contains(&"number")
            };
            let all = a.iter().chain(b.iter().filter(|name| !a.contains(name)));
            match all
                .filter(|name| allows(&a, name) && allows(&b, name))
                .collect::<Vec<_>>()
                .as_slice()
            {
                [] => None,
                [one] => Some(json!(one)),
                many => Some(json!(many)),
            }
        }
        "minimum" | "exclusiveMinimum" | "minItems" | "minLength" | "minProperties" => {
            Some(if a.as_f64()? < b.as_f64()? { b } else { a }.clone())
        }
        "maximum" | "exclusiveMaximum" | "maxItems" | "maxLength" | "maxProperties" => {
            Some(if a.as_f64()? > b.as_f64()? { b } else { a }.clone())
        }
        _ => None,
    }
}
