//! The forms that one value may take in strict mode.

use serde_json::{Value, json};

use super::keywords::{describe, into_object, quote};
use super::undo::{Shape, Undo};
use crate::protocol::JsonObject;

/// With more branches than this to convert, comparing each pair would take too long.
const MAX_CONVERTED_BRANCHES: usize = 256;

/// A strict schema of one type, and how to convert its values back.
pub struct Branch {
    pub schema: JsonObject,
    pub undo: Undo,
}

impl Branch {
    pub fn new(schema: Value, undo: Undo) -> Self {
        Self { schema: into_object(schema), undo }
    }

    fn is_null(&self) -> bool {
        self.schema.get("type").is_some_and(|name| name == "null")
    }
}

pub struct Choice {
    pub branches: Vec<Branch>,
    pub description: Option<Value>,
}

impl Choice {
    /// A string of JSON text, which can stand for a value of any schema.
    pub fn json_text(schema: &JsonObject) -> Self {
        let mut rest = schema.clone();
        let mut own: JsonObject = rest.remove_entry("description").into_iter().collect();
        describe(
            &mut own,
            &format!("Write it as JSON text, with the schema {}", quote(&rest.into())),
        );
        let branches = vec![Branch::new(json!({"type": "string"}), Undo::Parse)];
        Self { branches, description: own.remove("description") }
    }

    /// Lets `null` stand for an absent member. If the tool tells a real `null` from that, as when
    /// it clears a field, the model gets another way to send one.
    pub fn make_optional(&mut self, null_is_default: bool) {
        if !self.branches.iter().any(Branch::is_null) {
            self.branches.push(Branch::new(json!({"type": "null"}), Undo::Keep));
        } else if !null_is_default {
            let marker = json!({
                "type": "object",
                "description": "Sends null. A plain null leaves the field out.",
                "properties": {"send_null": {"type": "boolean", "enum": [true]}},
                "required": ["send_null"],
                "additionalProperties": false,
            });
            self.branches.push(Branch::new(marker, Undo::Null));
        }
    }

    /// Whether a value could belong to two branches that convert it differently.
    pub fn is_ambiguous(&self) -> bool {
        let all: Vec<_> =
            self.branches.iter().map(|branch| (Shape::of(&branch.schema), &branch.undo)).collect();
        let converted = || all.iter().filter(|(_, undo)| **undo != Undo::Keep);
        converted().count() > MAX_CONVERTED_BRANCHES
            || converted().any(|a| all.iter().any(|b| a.0.overlaps(&b.0) && a.1 != b.1))
    }

    /// The branches, for a larger union. The first carries the description.
    pub fn into_branches(mut self) -> Vec<Branch> {
        if let (Some(first), Some(Value::String(text))) =
            (self.branches.first_mut(), self.description)
        {
            describe(&mut first.schema, &text);
        }
        self.branches
    }

    /// One schema for all branches.
    pub fn join(self) -> Branch {
        let Self { mut branches, description } = self;
        let undo = match branches.as_slice() {
            [only] => only.undo.clone(),
            all if all.iter().all(|branch| branch.undo == Undo::Keep) => Undo::Keep,
            all => Undo::Union(
                all.iter().map(|branch| (Shape::of(&branch.schema), branch.undo.clone())).collect(),
            ),
        };
        let is_plain = |branch: &Branch| {
            !["enum", "items", "properties"]
                .iter()
                .any(|keyword| branch.schema.contains_key(*keyword))
        };
        let mut schema = match branches.as_mut_slice() {
            [only] => std::mem::take(&mut only.schema),
            [value, null] if null.is_null() && !value.is_null() && is_plain(value) => {
                value.schema.entry("type").and_modify(|name| *name = json!([name, "null"]));
                std::mem::take(&mut value.schema)
            }
            _ => {
                let schemas = branches.into_iter().map(|branch| Value::Object(branch.schema));
                JsonObject::from_iter([("anyOf".into(), schemas.collect())])
            }
        };
        if let Some(description) = description
            && let Some(Value::String(own)) = schema.insert("description".into(), description)
        {
            describe(&mut schema, &own);
        }
        Branch { schema, undo }
    }
}
