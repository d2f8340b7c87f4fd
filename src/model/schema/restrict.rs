//! The repairs for providers that read a schema as advice: all but OpenAI's strict mode.

use serde_json::{Value, json};

use super::keywords::{declare_required, describe, for_each_child, relax_unless, strings};
use super::merge::merge_all_of;
use crate::model::repair::{Repair, RepairKind};
use crate::protocol::JsonObject;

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

pub fn restrict(
    schema: &mut JsonObject,
    vocabulary: Vocabulary,
    path: &str,
    log: &mut Vec<Repair>,
) {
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
