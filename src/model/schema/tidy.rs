//! Makes one schema object valid JSON Schema 2020-12, whichever draft it was written in.

use std::collections::HashSet;

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassSet, ClassSetItem, GroupKind, Literal, LiteralKind, RepetitionKind,
    RepetitionRange,
};
use serde_json::{Value, json};

use super::keywords::{LISTS, MAPS, SINGLE, relax_unless, strings};
use super::{Repair, RepairKind};
use crate::model::json::take_object;
use crate::protocol::JsonObject;

const TYPES: &[&str] = &["array", "boolean", "integer", "null", "number", "object", "string"];
const NUMERIC: &[&str] = &["integer", "number"];

/// Endpoints read a bound as an `i64` or an `f64`, and refuse one that does not fit.
const MAX_BOUND: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Keywords that say nothing to a model once references are inlined.
const BOOKKEEPING: &[&str] = &[
    "$anchor",
    "$comment",
    "$defs",
    "$dynamicAnchor",
    "$id",
    "$recursiveAnchor",
    "$schema",
    "$vocabulary",
    "definitions",
];

/// Afterwards each keyword has a value of the right type, and each direct subschema is an object.
/// Only `additionalProperties` and the `unevaluated` keywords may still be booleans.
pub fn tidy(schema: &mut JsonObject, path: &str, log: &mut Vec<Repair>) {
    schema.retain(|keyword, value| {
        let is_unset = value.is_null() && !matches!(keyword.as_str(), "const" | "default");
        !is_unset && !BOOKKEEPING.contains(&keyword.as_str())
    });
    let mut rewritten = upgrade(schema);
    for (keyword, value) in schema.iter_mut() {
        if normalize(keyword, value) {
            rewritten.push(keyword.clone());
        }
    }
    for keyword in rewritten {
        let message = format!("rewrote `{keyword}` in its standard form");
        log.push(Repair::new(RepairKind::Rewritten, path, message));
    }
    if let Some(description) = schema.get_mut("description").filter(|text| !text.is_string()) {
        *description = description.to_string().into();
    }
    // A listed number with more digits than a `Value` holds has become a string by now.
    let types = strings(schema, "type");
    let is_numeric = !types.contains(&"string") && types.iter().any(|kind| NUMERIC.contains(kind));
    let is_mistyped = |keyword: &str, value: &Value| match (keyword, value) {
        ("enum", Value::Array(values)) => is_numeric && values.iter().any(Value::is_string),
        _ => is_numeric && keyword == "const" && value.is_string(),
    };
    relax_unless(schema, path, log, |key, value| is_valid(key, value) && !is_mistyped(key, value));
}

/// Replaces the keywords of older drafts and of OpenAPI. Returns those that it found.
fn upgrade(schema: &mut JsonObject) -> Vec<String> {
    let mut found = Vec::new();
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) {
            schema.remove(exclusive);
            if is_exclusive && let Some(bound) = schema.remove(bound) {
                schema.insert(exclusive.into(), bound);
            }
            found.push(exclusive);
        }
    }
    let rest = schema.remove("additionalItems");
    if schema.get("items").is_some_and(Value::is_array) {
        let tuple = schema.remove("items").filter(|tuple| *tuple != json!([]));
        schema.extend(tuple.map(|tuple| ("prefixItems".into(), tuple)));
        schema.extend(rest.map(|rest| ("items".into(), rest)));
        found.push("items");
    }
    if schema.get("items") == Some(&Value::Bool(false)) {
        let length = schema.get("prefixItems").and_then(Value::as_array).map_or(0, Vec::len);
        let stated = schema.get("maxItems").and_then(Value::as_u64).unwrap_or(u64::MAX);
        schema.insert("maxItems".into(), stated.min(length as u64).into());
        schema.remove("items");
        found.push("items");
    }
    if schema.get("dependencies").is_some_and(Value::is_object) {
        let (names, schemas): (JsonObject, JsonObject) = take_object(schema, "dependencies")
            .into_iter()
            .partition(|(_, dependency)| dependency.is_array());
        let split = [("dependentRequired", names), ("dependentSchemas", schemas)];
        let split = split.into_iter().filter(|(_, map)| !map.is_empty());
        schema.extend(split.map(|(keyword, map)| (keyword.into(), map.into())));
        found.push("dependencies");
    }
    if schema.get("nullable") == Some(&Value::Bool(true)) && schema.contains_key("type") {
        let types = [strings(schema, "type"), vec!["null"]].concat();
        schema.insert("type".into(), json!(types));
        schema.remove("nullable");
        found.push("nullable");
    }
    found.dedup();
    found.into_iter().map(String::from).collect()
}

/// Mends the value of a keyword where its meaning is plain. Returns whether it changed.
fn normalize(keyword: &str, value: &mut Value) -> bool {
    let any_to_object = |changed, child: &mut Value| to_object(child) | changed;
    match (keyword, value) {
        ("additionalProperties" | "unevaluatedItems" | "unevaluatedProperties", _) => false,
        ("type", Value::String(name)) => lowercase(name),
        ("type" | "required", Value::Array(list)) => {
            let (length, mut seen) = (list.len(), HashSet::new());
            list.retain(|name| seen.insert(name.to_string()));
            list.len() < length
        }
        (_, Value::Array(list)) if LISTS.contains(&keyword) => {
            list.iter_mut().fold(false, any_to_object)
        }
        (_, Value::Object(map)) if MAPS.contains(&keyword) => {
            map.values_mut().fold(false, any_to_object)
        }
        (_, child) => SINGLE.contains(&keyword) && to_object(child),
    }
}

fn lowercase(name: &mut str) -> bool {
    let had_capitals = name.bytes().any(|byte| byte.is_ascii_uppercase());
    name.make_ascii_lowercase();
    had_capitals
}

/// Turns a subschema that is not an object into one. Returns whether it changed.
pub fn to_object(schema: &mut Value) -> bool {
    *schema = match &*schema {
        Value::Object(_) => return false,
        Value::Bool(true) | Value::Null => json!({}),
        Value::Bool(false) => json!({"not": {}}),
        Value::String(name) if TYPES.contains(&name.as_str()) => json!({"type": name}),
        Value::String(text) => json!({"description": text}),
        other => json!({"description": other.to_string()}),
    };
    true
}

fn is_valid(keyword: &str, value: &Value) -> bool {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    let is_names =
        |list: &Value| list.as_array().is_some_and(|names| names.iter().all(Value::is_string));
    let filled_list = value.as_array().filter(|list| !list.is_empty());
    match keyword {
        "type" => is_type(value) || filled_list.is_some_and(|list| list.iter().all(is_type)),
        "required" => is_names(value),
        "dependentRequired" => value.as_object().is_some_and(|map| map.values().all(is_names)),
        "enum" => filled_list.is_some(),
        "examples" => value.is_array(),
        "pattern" => value.as_str().is_some_and(is_simple_pattern),
        "patternProperties" => value
            .as_object()
            .is_some_and(|map| map.keys().all(|pattern| is_portable_pattern(pattern))),
        "$ref" | "contentEncoding" | "contentMediaType" | "format" | "title" => value.is_string(),
        "deprecated" | "readOnly" | "uniqueItems" | "writeOnly" => value.is_boolean(),
        "exclusiveMaximum" | "exclusiveMinimum" | "maximum" | "minimum" => {
            value.as_f64().is_some_and(|bound| bound.abs() <= MAX_BOUND)
        }
        "multipleOf" => value.as_f64().is_some_and(|step| step > 0.0),
        "maxContains" | "maxItems" | "maxLength" | "maxProperties" | "minContains" | "minItems"
        | "minLength" | "minProperties" => value
            .as_f64()
            .is_some_and(|count| (0.0..=MAX_COUNT.into()).contains(&count) && count.fract() == 0.0),
        "$dynamicRef" | "$recursiveRef" | "dependencies" => false,
        _ if SINGLE.contains(&keyword) => value.is_object() || value.is_boolean(),
        _ if LISTS.contains(&keyword) => filled_list.is_some(),
        _ if MAPS.contains(&keyword) => value.is_object(),
        _ => true,
    }
}

/// The largest count of repetitions, characters or items that is left in a schema. llama.cpp writes
/// a rule of its grammar for each, and gives up on a grammar with too many.
const MAX_COUNT: u32 = 100;

/// Whether every provider's engine compiles a pattern. One that it cannot compile fails the whole
/// request. The parser rejects look-around and back-references; Python rejects `\p` and `(?<name>`.
fn is_portable_pattern(pattern: &str) -> bool {
    parse_pattern(pattern).is_some()
}

/// Whether llama.cpp also turns it into a grammar that means the same. That needs both anchors, and
/// has no `\d` or other classes by name. It must not match a quote, which would end the string.
fn is_simple_pattern(pattern: &str) -> bool {
    let is_anchor = |ast: &Ast, kind| matches!(ast, Ast::Assertion(anchor) if anchor.kind == kind);
    let Some(Ast::Concat(all)) = &parse_pattern(pattern) else { return false };
    let [first, inner @ .., last] = all.asts.as_slice() else { return false };
    is_anchor(first, AssertionKind::StartLine)
        && is_anchor(last, AssertionKind::EndLine)
        && !inner.is_empty()
        && inner.iter().all(|ast| is_plain(ast, MAX_COUNT))
}

fn parse_pattern(pattern: &str) -> Option<Ast> {
    let is_known = !["\\p", "\\P", "(?<"].iter().any(|syntax| pattern.contains(syntax));
    Parser::new().parse(pattern).ok().filter(|_| is_known)
}

/// `room` is how often this part may still be repeated, since nested counts multiply.
fn is_plain(ast: &Ast, room: u32) -> bool {
    match ast {
        Ast::Literal(literal) => is_plain_char(literal, "^$.[]()|{}*+?"),
        Ast::ClassBracketed(class) => {
            !class.negated && matches!(&class.kind, ClassSet::Item(item) if is_plain_item(item))
        }
        Ast::Repetition(repetition) => {
            use RepetitionRange::{AtLeast, Bounded, Exactly};
            let count = match repetition.op.kind {
                RepetitionKind::Range(Exactly(count) | AtLeast(count) | Bounded(_, count)) => count,
                _ => 1,
            };
            repetition.greedy
                && (1..=room).contains(&count)
                && is_plain(&repetition.ast, room / count)
        }
        Ast::Group(group) => {
            matches!(group.kind, GroupKind::CaptureIndex(_)) && is_plain(&group.ast, room)
        }
        Ast::Alternation(alternation) => alternation.asts.iter().all(|ast| is_plain(ast, room)),
        Ast::Concat(concat) => concat.asts.iter().all(|ast| is_plain(ast, room)),
        _ => false,
    }
}

fn is_plain_item(item: &ClassSetItem) -> bool {
    match item {
        ClassSetItem::Literal(literal) => is_plain_char(literal, ""),
        ClassSetItem::Range(range) => {
            [&range.start, &range.end].iter().all(|end| is_plain_char(end, ""))
                && !['"', '\\'].iter().any(|c| (range.start.c..=range.end.c).contains(c))
        }
        ClassSetItem::Union(union) => union.items.iter().all(is_plain_item),
        _ => false,
    }
}

fn is_plain_char(literal: &Literal, escapable: &str) -> bool {
    match literal.kind {
        LiteralKind::Verbatim => (' '..='~').contains(&literal.c) && !"\"[]{}".contains(literal.c),
        _ => literal.kind == LiteralKind::Meta && escapable.contains(literal.c),
    }
}
