//! Repairs a tool's input schema for a provider.
//!
//! `inline` and `tidy` give a valid schema without references, and `flatten` makes its top level a
//! plain object. Then `strict` or `restrict` applies the provider's rules. A step may make the
//! schema accept more arguments, but not refuse any that the original declares.

mod choice;
mod flatten;
mod inline;
mod keywords;
mod merge;
mod patterns;
mod restrict;
mod strict;
mod tidy;
mod undo;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::keywords::{declare_required, describe, quote, relax, relax_unless, strings, take_map};
use self::restrict::{Vocabulary, restrict};
pub(super) use self::undo::Undo;
use super::names::NameRule;
use super::provider::{Api, Provider};
use super::repair::{Repair, RepairKind};
use crate::protocol::{JsonObject, RawJson};

/// A schema that the provider accepts.
pub(super) struct Repaired {
    pub schema: JsonObject,
    pub undo: Undo,
    pub is_strict: bool,
}

pub(super) fn repair(source: &RawJson, provider: Provider, log: &mut Vec<Repair>) -> Repaired {
    let source = super::json::to_value(source).ok().filter(Value::is_object).unwrap_or_else(|| {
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
                log.push(Repair::new(
                    RepairKind::NotStrict,
                    "",
                    format!("not strict, as {reason}"),
                ));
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
        take_map(schema, "properties").into_iter().partition(|(name, _)| rule.accepts(name));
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
