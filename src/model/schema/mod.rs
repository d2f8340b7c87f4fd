//! Repairs a tool's input schema for a provider.
//!
//! `inline` and `tidy` give a valid schema without references, and `flatten` makes its top level a
//! plain object. Then `strict` or `restrict` applies the provider's rules. A step may make the
//! schema accept more arguments, but not refuse any that the original declares.

mod flatten;
mod inline;
mod keywords;
mod strict;
mod tidy;
pub mod undo;

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use self::flatten::merge_all_of;
use self::keywords::{
    declare_required, describe, for_each_child, quote, relax, relax_unless, strings,
};
use self::undo::Undo;
use super::json::{self, take_object};
use super::provider::{Api, NameRule, Provider};
use crate::error::excerpt;
use crate::protocol::{JsonObject, RawJson};

/// A schema that the provider accepts.
pub struct Repaired {
    pub schema: JsonObject,
    pub undo: Undo,
    pub is_strict: bool,
}

pub fn repair(source: &RawJson, provider: Provider, log: &mut Vec<Repair>) -> Repaired {
    let source = json::to_value(source).ok().filter(Value::is_object).unwrap_or_else(|| {
        let message = "the schema is not an object, or is nested too deeply to read";
        log.push(Repair::new(RepairKind::Cut, "", message));
        json!({"type": "object", "additionalProperties": true})
    });
    let mut schema = inline::inline(&source, log);
    let is_loosened =
        log.iter().any(|repair| matches!(repair.kind, RepairKind::Relaxed | RepairKind::Cut));
    let is_cut = log.iter().any(|repair| repair.kind == RepairKind::Cut && repair.path.is_empty());
    make_plain_object(&mut schema, log);
    if is_cut {
        schema.entry("additionalProperties").or_insert(true.into());
    }

    if provider.is_strict() {
        let logged = log.len();
        match strict::strict(schema.clone(), log) {
            Ok(strict) => {
                return Repaired { schema: strict.schema, undo: strict.undo, is_strict: true };
            }
            Err(reason) => {
                log.truncate(logged);
                let message = format!("not strict, as {reason}");
                log.push(Repair::new(RepairKind::NotStrict, "", message));
            }
        }
    }
    let vocabulary = match provider.api() {
        Api::Gemini => Vocabulary::Gemini,
        Api::Chat => Vocabulary::Compatible,
        _ if is_loosened => Vocabulary::WithoutNegation,
        _ => Vocabulary::All,
    };
    let rule = NameRule::for_parameters(provider.api());
    let undo = rule.map_or(Undo::Keep, |rule| rename_parameters(&mut schema, rule, log));
    if provider.api() == Api::Bedrock {
        // Amazon's own models take only these at the top level.
        let is_kept =
            |keyword: &str, _: &Value| matches!(keyword, "properties" | "required" | "type");
        relax_unless(&mut schema, "", log, is_kept);
    }
    restrict(&mut schema, vocabulary, "", log);
    Repaired { schema, undo, is_strict: false }
}

/// Every provider wants an object with `properties` at the top, and no union or `enum` there.
fn make_plain_object(schema: &mut JsonObject, log: &mut Vec<Repair>) {
    flatten::flatten(schema, "", log);
    for keyword in ["const", "enum", "not"] {
        relax(schema, keyword, "", log);
    }
    if schema.insert("type".into(), "object".into()).is_none_or(|was| was != "object") {
        log.push(Repair::new(RepairKind::Rewritten, "", "set `type` to `object`"));
    }
    if !schema.contains_key("properties") {
        schema.insert("properties".into(), json!({}));
        log.push(Repair::new(RepairKind::Rewritten, "", "added `properties`"));
    }
}

fn rename_parameters(schema: &mut JsonObject, rule: NameRule, log: &mut Vec<Repair>) -> Undo {
    if strings(schema, "required").iter().any(|name| !rule.accepts(name)) {
        declare_required(schema);
    }
    let (mut properties, refused): (JsonObject, JsonObject) =
        take_object(schema, "properties").into_iter().partition(|(name, _)| rule.accepts(name));
    let mut offered_names = BTreeMap::new();
    for (name, mut property) in refused {
        let mut offered = rule.closest(&name);
        while properties.contains_key(&offered) {
            offered = rule.hashed(&format!("{name}{offered}"));
        }
        if let Value::Object(property) = &mut property {
            describe(property, &format!("Also called {}.", quote(&name.as_str().into())));
        }
        let message = format!("the parameter `{name}` is offered as `{offered}`");
        log.push(Repair::new(RepairKind::Renamed, "", message));
        properties.insert(offered.clone(), property);
        offered_names.insert(name, offered);
    }
    schema.insert("properties".into(), properties.into());
    if offered_names.is_empty() {
        return Undo::Keep;
    }
    for name in schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(offered) = name.as_str().and_then(|name| offered_names.get(name)) {
            *name = offered.as_str().into();
        }
    }
    // The other keywords may speak of the real names.
    relax_unless(schema, "", log, |keyword, _| {
        matches!(keyword, "additionalProperties" | "properties" | "required" | "title" | "type")
    });
    Undo::Rename(offered_names.into_iter().map(|(real, offered)| (offered, real)).collect())
}

/// What both Gemini's documentation and its SDK's `JSONSchema` type list.
const GEMINI: &[&str] = &[
    "additionalProperties",
    "anyOf",
    "format",
    "items",
    "maxItems",
    "maximum",
    "minItems",
    "minimum",
    "properties",
    "required",
    "title",
    "type",
];

/// What Ollama passes on to a model. It drops all else without a word, `additionalProperties` too,
/// but llama.cpp needs that to let a model write a map.
const COMPATIBLE: &[&str] =
    &["additionalProperties", "anyOf", "enum", "items", "properties", "required", "type"];

/// Keywords that accept less when one of their subschemas accepts more.
const NEGATING: &[&str] =
    &["if", "maxContains", "not", "oneOf", "unevaluatedItems", "unevaluatedProperties"];

/// The keywords that a schema may keep.
#[derive(Clone, Copy, PartialEq)]
pub enum Vocabulary {
    All,
    /// For a schema of which a part was cut or relaxed. `not` around such a part, say, would
    /// refuse valid arguments.
    WithoutNegation,
    Gemini,
    /// For every endpoint that speaks Chat Completions.
    Compatible,
}

/// Applies the repairs for a provider that reads a schema as advice: any but OpenAI's strict mode.
fn restrict(schema: &mut JsonObject, vocabulary: Vocabulary, path: &str, log: &mut Vec<Repair>) {
    let is_subset = matches!(vocabulary, Vocabulary::Gemini | Vocabulary::Compatible);
    if is_subset {
        merge_all_of(schema, path, log);
        if let Some(value) = schema.remove("const") {
            schema.insert("enum".into(), json!([value]));
            log.push(Repair::new(RepairKind::Rewritten, path, "wrote `const` as `enum`"));
        }
    }
    if vocabulary != Vocabulary::All
        && !schema.contains_key("anyOf")
        && let Some(branches) = schema.remove("oneOf")
    {
        schema.insert("anyOf".into(), branches);
        log.push(Repair::new(RepairKind::Relaxed, path, "wrote `oneOf` as `anyOf`"));
    }
    relax_unless(schema, path, log, |keyword, value| match vocabulary {
        Vocabulary::All => true,
        Vocabulary::WithoutNegation => !NEGATING.contains(&keyword),
        Vocabulary::Gemini if keyword == "enum" => {
            let is_allowed = |value: &Value| value.is_string() || value.is_number();
            value.as_array().is_some_and(|values| values.iter().all(is_allowed))
        }
        Vocabulary::Gemini => GEMINI.contains(&keyword),
        Vocabulary::Compatible => COMPATIBLE.contains(&keyword),
    });
    if is_subset && declare_required(schema) {
        log.push(Repair::new(RepairKind::Rewritten, path, "declared each required property"));
    }
    if strings(schema, "type").contains(&"array") && !schema.contains_key("items") {
        schema.insert("items".into(), json!({}));
        log.push(Repair::new(RepairKind::Rewritten, path, "added `items`"));
    }
    // llama.cpp takes an empty schema for that of an object.
    if vocabulary == Vocabulary::Compatible && schema.is_empty() {
        describe(schema, "Any value.");
    }
    for_each_child(schema, path, |child, path| restrict(child, vocabulary, path, log));
}

/// One change that was made to a tool, so that a provider accepts it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repair {
    /// What kind of change it is.
    pub kind: RepairKind,
    /// Where in the input schema it was made, such as `/properties/tags`. It is empty for the
    /// tool itself and the top of its schema.
    pub path: String,
    /// What was done, for a person to read.
    pub message: String,
}

/// What kind of change a [`Repair`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RepairKind {
    /// The tool or a parameter has another name.
    Renamed,
    /// The same thing is said in another way.
    Rewritten,
    /// A keyword is now only in a description, or gone, so the provider does not enforce it.
    Relaxed,
    /// A recursive, oversized or unknown part was left out, and any value is accepted there.
    Cut,
    /// The model writes this value in another form, which is converted back.
    Encoded,
    /// Strict mode cannot express the tool, so it is offered with `strict: false`.
    NotStrict,
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

impl Repair {
    /// The message may quote the server, so it is shortened and has no control characters.
    pub(super) fn new(kind: RepairKind, path: &str, message: impl AsRef<str>) -> Self {
        Self { kind, path: path.to_owned(), message: excerpt(message.as_ref()) }
    }
}
