//! Replaces each `$ref` by its target, within bounds on depth and size.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::keywords::{ANNOTATIONS, describe, for_each_child, push_all_of, quote};
use super::tidy::{tidy, to_object};
use super::{Repair, RepairKind};
use crate::model::json::into_object;
use crate::protocol::JsonObject;

/// How deep subschemas may nest.
const MAX_DEPTH: usize = 24;
/// How many bytes of targets may be inlined, beyond the size of the schema itself.
const MAX_GROWTH: usize = 64 * 1024;
/// How many references deep to follow. The next is tried if the result is too large, so that a
/// schema loses its deepest levels and not its last parameters.
const REFERENCE_DEPTHS: [usize; 7] = [16, 8, 6, 4, 3, 2, 1];

/// Gives a valid 2020-12 schema without references, which accepts all that `source` accepts.
pub fn inline(source: &Value, log: &mut Vec<Repair>) -> JsonObject {
    let budget = source.to_string().len() + MAX_GROWTH;
    let mut result = (JsonObject::new(), Vec::new());
    for max_references in REFERENCE_DEPTHS {
        let mut inliner = Inliner {
            source,
            max_references,
            budget,
            is_over_budget: false,
            open: vec![(String::new(), String::new())],
            sizes: HashMap::new(),
            log: Vec::new(),
        };
        let mut schema = into_object(source.clone());
        inliner.visit(&mut schema, "", 0);
        result = (schema, inliner.log);
        if !inliner.is_over_budget {
            break;
        }
    }
    log.append(&mut result.1);
    result.0
}

struct Inliner<'a> {
    source: &'a Value,
    max_references: usize,
    budget: usize,
    is_over_budget: bool,
    /// The pointer of each target being inlined, and the path where that is. The first is the root.
    open: Vec<(String, String)>,
    /// The size of each target seen so far, by pointer.
    sizes: HashMap<String, usize>,
    log: Vec<Repair>,
}

impl Inliner<'_> {
    fn visit(&mut self, schema: &mut JsonObject, path: &str, depth: usize) {
        if depth > MAX_DEPTH {
            *schema = self.cut(Some(schema), path, "Its schema is nested too deeply to show.");
            return;
        }
        tidy(schema, path, &mut self.log);
        for_each_child(schema, path, |child, path| self.visit(child, path, depth + 1));
        let Some(Value::String(reference)) = schema.remove("$ref") else { return };
        let mut target = self.follow(&reference, path, depth);
        if !schema.keys().all(|keyword| ANNOTATIONS.contains(&keyword.as_str())) {
            return push_all_of(schema, target);
        }
        if let Some(Value::String(more)) = target.remove("description")
            && schema.get("description").and_then(Value::as_str) != Some(&more)
        {
            describe(schema, &more);
        }
        target.append(schema);
        *schema = target;
    }

    fn follow(&mut self, reference: &str, path: &str, depth: usize) -> JsonObject {
        let source = self.source;
        let own_id = source.get("$id").and_then(Value::as_str).unwrap_or_default();
        let fragment = reference.strip_prefix(own_id).unwrap_or(reference).strip_prefix('#');
        let pointer =
            fragment.map(|fragment| percent_decode_str(fragment).decode_utf8_lossy().into_owned());
        let Some((target, pointer)) =
            pointer.and_then(|pointer| Some((source.pointer(&pointer)?, pointer)))
        else {
            let note =
                format!("Its schema is at {}, which is not known.", quote(&reference.into()));
            return self.cut(None, path, &note);
        };
        if let Some((_, place)) = self.open.iter().find(|(open, _)| *open == pointer) {
            let place = if place.is_empty() { "the top level" } else { place };
            let note = format!("Recursive: it has the same schema as {place}.");
            return self.cut(target.as_object(), path, &note);
        }
        if self.open.len() > self.max_references || !self.afford(&pointer, target) {
            return self.cut(target.as_object(), path, "Its schema is too large to show.");
        }
        let mut target = target.clone();
        to_object(&mut target);
        let mut target = into_object(target);
        self.log.push(Repair::new(RepairKind::Rewritten, path, format!("inlined `{reference}`")));
        self.open.push((pointer, path.to_owned()));
        self.visit(&mut target, path, depth);
        self.open.pop();
        target
    }

    /// Takes the size of a target from the budget, if that much is left.
    fn afford(&mut self, pointer: &str, target: &Value) -> bool {
        let size = self.sizes.entry(pointer.to_owned()).or_insert_with(|| target.to_string().len());
        let left = self.budget.checked_sub(*size);
        self.budget = left.unwrap_or(self.budget);
        self.is_over_budget |= left.is_none();
        left.is_some()
    }

    /// What stands for a schema that is left out: its type, and a note for the model.
    fn cut(&mut self, schema: Option<&JsonObject>, path: &str, note: &str) -> JsonObject {
        let is_short = |value: &&Value| match value {
            Value::Array(names) => names.len() < 8 && names.iter().all(is_short_word),
            value => value.is_boolean() || is_short_word(value),
        };
        let kept = ["type", "nullable"].into_iter().filter_map(|keyword| {
            Some((keyword.to_owned(), schema?.get(keyword).filter(is_short)?.clone()))
        });
        let mut stub = kept.collect();
        tidy(&mut stub, path, &mut Vec::new());
        describe(&mut stub, note);
        self.log.push(Repair::new(RepairKind::Cut, path, note));
        stub
    }
}

/// A stub is made for each reference and is outside the budget, so it copies nothing long.
fn is_short_word(value: &Value) -> bool {
    value.as_str().is_some_and(|word| word.len() < 8)
}
