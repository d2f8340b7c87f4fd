//! Converts the arguments that a model wrote for a repaired schema back to what the tool takes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::keywords::child_path;
use crate::model::json::{Members, encode};
use crate::protocol::{JsonObject, RawJson};

/// What to do to one value.
#[derive(Debug, Clone, PartialEq)]
pub enum Undo {
    Keep,
    /// It is a string of JSON text.
    Parse,
    /// It stands for `null`.
    Null,
    /// Each key is the name that the model knows, and its value the real name.
    Rename(BTreeMap<String, String>),
    Items(Box<Undo>),
    /// The members that need something done.
    Members(BTreeMap<String, Member>),
    /// The value's shape tells which of these applies.
    Union(Vec<(Shape, Undo)>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// `null` stands for leaving the member out.
    pub is_optional: bool,
    pub undo: Undo,
}

impl Undo {
    /// An error names the value that is not the JSON text that it should be.
    pub fn apply(&self, json: RawJson, path: &str) -> Result<RawJson, String> {
        Ok(match self {
            Self::Keep => json,
            Self::Null => Value::Null.into(),
            Self::Parse => {
                let Ok(text) = json.parse::<String>() else { return Ok(json) };
                serde_json::from_str(&text)
                    .map_err(|cause| format!("{path} must be a string of JSON text: {cause}"))?
            }
            Self::Rename(names) => {
                let Ok(mut object) = json.parse::<Members>() else { return Ok(json) };
                for (offered, real) in names {
                    let member = object.remove(offered);
                    object.extend(member.map(|member| (real.clone(), member)));
                }
                encode(&object)
            }
            Self::Items(undo) => {
                let Ok(items) = json.parse::<Vec<RawJson>>() else { return Ok(json) };
                let restore = |(index, item)| undo.apply(item, &format!("{path}/{index}"));
                encode(&items.into_iter().enumerate().map(restore).collect::<Result<Vec<_>, _>>()?)
            }
            Self::Members(members) => {
                let Ok(mut object) = json.parse::<Members>() else { return Ok(json) };
                for (name, Member { is_optional, undo }) in members {
                    let is_given = |member: &RawJson| !is_optional || member.as_str() != "null";
                    if let Some(member) = object.remove(name).filter(is_given) {
                        object.insert(name.clone(), undo.apply(member, &child_path(path, name))?);
                    }
                }
                encode(&object)
            }
            Self::Union(branches) => {
                // This copy only chooses the branch, so it may round a number.
                let value = json.parse().map_err(|cause| format!("cannot read {path}: {cause}"))?;
                let same_type =
                    || branches.iter().filter(|(shape, _)| shape.kind == kind_of(&value));
                // An endpoint that does not enforce the schema may leave members out.
                let closest = || same_type().find(|(_, undo)| *undo != Self::Null);
                match same_type().find(|(shape, _)| shape.fits(&value)).or_else(closest) {
                    Some((_, undo)) => undo.apply(json, path)?,
                    None => json,
                }
            }
        })
    }
}

/// What tells one branch of a strict union from the others.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    kind: String,
    /// An object's members, each with the strings that it is limited to, if it is.
    members: BTreeMap<String, Option<BTreeSet<String>>>,
}

impl Shape {
    /// The shape of a strict schema that has one type.
    pub fn of(schema: &JsonObject) -> Self {
        let kind = schema.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
        let tags = |member: &Value| {
            member
                .get("enum")?
                .as_array()?
                .iter()
                .map(|tag| tag.as_str().map(String::from))
                .collect()
        };
        let members = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        Self { kind, members: members.map(|(name, member)| (name.clone(), tags(member))).collect() }
    }

    /// Whether one value could have both shapes.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.members.keys().eq(other.members.keys())
            && self.members.values().zip(other.members.values()).all(|tags| match tags {
                (Some(own), Some(other)) => !own.is_disjoint(other),
                _ => true,
            })
    }

    fn fits(&self, value: &Value) -> bool {
        let has = |(name, tags): (&String, &Option<BTreeSet<String>>)| {
            let is_tag = |tags: &BTreeSet<_>, member: &Value| {
                member.as_str().is_some_and(|tag| tags.contains(tag))
            };
            value
                .get(name)
                .is_some_and(|member| tags.as_ref().is_none_or(|tags| is_tag(tags, member)))
        };
        value.as_object().map_or(0, JsonObject::len) == self.members.len()
            && self.members.iter().all(has)
    }
}

/// The name of a value's type in JSON Schema.
pub fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|float| float.fract() == 0.0) => {
            "integer"
        }
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
