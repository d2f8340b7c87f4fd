//! OpenAI's strict mode: every value has a type, every object is closed, and every member is
//! required. What does not fit that is written by the model as a string of JSON text.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::flatten::{flatten, has_undeclared_members, merge_all_of};
use super::keywords::{
    child_path, declare_required, describe, push_all_of, quote, relax, relax_unless, strings,
    take_list,
};
use super::undo::{Member, Shape, Undo, kind_of};
use super::{Repair, RepairKind};
use crate::model::json::{into_object, take_object};
use crate::protocol::JsonObject;

/// Objects and arrays both count as levels.
const MAX_LEVELS: usize = 10;
const FORMATS: &[&str] =
    &["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"];
const NUMBER_KEYWORDS: &[&str] =
    &["exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum", "multipleOf"];

/// Converts the flattened schema of a tool, or says why strict mode cannot express it.
pub fn strict(mut root: JsonObject, log: &mut Vec<Repair>) -> Result<Branch, &'static str> {
    root.remove("type");
    if root.get("properties").and_then(Value::as_object).is_some_and(JsonObject::is_empty)
        && !root.contains_key("propertyNames")
    {
        // A tool that declares no parameters takes none.
        root.entry("additionalProperties").or_insert(false.into());
    }
    let mut rewriter = Rewriter { log };
    let object = rewriter.object(&mut root, "", 1).ok_or("its parameters have no fixed names")?;
    let strict = rewriter.describe_rest(vec![object], root, "").join();
    let mut totals = Totals::default();
    totals.add(&strict.schema);
    if totals.is_within_limits() { Ok(strict) } else { Err("its schema is over the size limits") }
}

struct Rewriter<'a> {
    log: &'a mut Vec<Repair>,
}

impl Rewriter<'_> {
    /// `level` is the one that this value has if it is an object or an array.
    fn value(
        &mut self,
        schema: &JsonObject,
        path: &str,
        level: usize,
        is_optional: bool,
    ) -> Branch {
        let logged = self.log.len();
        let finish = |mut choice: Choice| {
            if is_optional {
                choice.make_optional(schema.get("default") == Some(&Value::Null));
            }
            choice
        };
        let mut choice = finish(self.choice(schema, path, level));
        let is_too_deep = |branch: &Branch| branch.undo == Undo::Null && level > MAX_LEVELS;
        if choice.is_ambiguous() || choice.branches.iter().any(is_too_deep) {
            self.log.truncate(logged);
            choice = finish(self.json_text(schema, path));
        }
        if is_optional {
            self.log.push(Repair::new(RepairKind::Encoded, path, "null stands for leaving it out"));
        }
        choice.join()
    }

    fn choice(&mut self, schema: &JsonObject, path: &str, level: usize) -> Choice {
        let (logged, mut rest) = (self.log.len(), schema.clone());
        match self.branches(&mut rest, path, level).filter(|branches| !branches.is_empty()) {
            Some(branches) => self.describe_rest(branches, rest, path),
            None => {
                self.log.truncate(logged);
                self.json_text(schema, path)
            }
        }
    }

    fn json_text(&mut self, schema: &JsonObject, path: &str) -> Choice {
        self.log.push(Repair::new(RepairKind::Encoded, path, "the model writes it as JSON text"));
        Choice::json_text(schema)
    }

    /// Puts the keywords that no branch took into the description.
    fn describe_rest(&mut self, branches: Vec<Branch>, mut rest: JsonObject, path: &str) -> Choice {
        rest.retain(|keyword, value| !(keyword == "default" && value.is_null()));
        relax_unless(&mut rest, path, self.log, |_, _| false);
        Choice { branches, description: rest.remove("description") }
    }

    /// Takes from `schema` the keywords that strict mode has. `None` if they are not enough.
    fn branches(
        &mut self,
        schema: &mut JsonObject,
        path: &str,
        level: usize,
    ) -> Option<Vec<Branch>> {
        merge_all_of(schema, path, self.log);
        let has_own_form = ["const", "enum", "items", "prefixItems", "properties"]
            .iter()
            .any(|keyword| schema.contains_key(*keyword));
        let union = ["anyOf", "oneOf"].into_iter().find(|keyword| schema.contains_key(*keyword));
        if let Some(keyword) = union.filter(|_| !has_own_form) {
            return self.union(schema, keyword, path, level);
        }

        let values = match (schema.remove("const"), schema.remove("enum")) {
            (Some(value), _) => Some(vec![value]),
            (_, Some(Value::Array(values))) => Some(values),
            _ => None,
        };
        let mut branches = Vec::new();
        for kind in take_types(schema, values.as_deref()) {
            let is_of_kind =
                |value: &&Value| kind_of(value) == kind || kind == "number" && value.is_number();
            let values =
                values.as_ref().map(|all| all.iter().filter(is_of_kind).collect::<Vec<_>>());
            branches.push(match (kind.as_str(), values) {
                (_, Some(values)) if values.is_empty() => continue,
                ("array" | "object", values) if values.is_some() || level > MAX_LEVELS => {
                    return None;
                }
                ("array", _) => self.array(schema, path, level)?,
                ("object", _) => self.object(schema, path, level)?,
                (_, values) => self.scalar(schema, &kind, values, path),
            });
        }
        Some(branches)
    }

    fn union(
        &mut self,
        schema: &mut JsonObject,
        keyword: &str,
        path: &str,
        level: usize,
    ) -> Option<Vec<Branch>> {
        let parts = take_list(schema, keyword);
        // A second union, or undeclared members, would be lost when the objects are closed.
        if ["allOf", "oneOf"].iter().any(|keyword| schema.contains_key(*keyword))
            || has_undeclared_members(schema)
        {
            return None;
        }
        if keyword == "oneOf" {
            self.log.push(Repair::new(RepairKind::Relaxed, path, "wrote `oneOf` as `anyOf`"));
        }
        let shared_type: JsonObject = schema.remove_entry("type").into_iter().collect();
        let mut branches = Vec::new();
        for (index, mut part) in parts.into_iter().enumerate() {
            if part.get("not") == Some(&json!({})) {
                continue;
            }
            if !shared_type.is_empty() && part.get("type") != shared_type.get("type") {
                push_all_of(&mut part, shared_type.clone());
            }
            let path = format!("{path}/{keyword}/{index}");
            branches.extend(self.choice(&part, &path, level).into_branches());
        }
        Some(branches)
    }

    fn scalar(
        &mut self,
        schema: &mut JsonObject,
        kind: &str,
        values: Option<Vec<&Value>>,
        path: &str,
    ) -> Branch {
        let mut strict = into_object(json!({"type": kind}));
        if let Some(values) = values.filter(|_| kind != "null") {
            strict.insert("enum".into(), json!(values));
            if !values.iter().filter_map(|value| value.as_str()).all(is_literal) {
                relax(&mut strict, "enum", path, self.log);
            }
        }
        let format = schema.get("format").and_then(Value::as_str);
        let keywords: &[&str] = match kind {
            "string" if format.is_some_and(|format| FORMATS.contains(&format)) => {
                &["format", "pattern"]
            }
            "string" => &["pattern"],
            "integer" | "number" => NUMBER_KEYWORDS,
            _ => &[],
        };
        strict.extend(keywords.iter().filter_map(|keyword| schema.remove_entry(*keyword)));
        Branch { schema: strict, undo: Undo::Keep }
    }

    fn array(&mut self, schema: &mut JsonObject, path: &str, level: usize) -> Option<Branch> {
        // These may give the items members that `items` does not name.
        if ["allOf", "anyOf", "oneOf"].iter().any(|keyword| schema.contains_key(*keyword)) {
            return None;
        }
        let mut items = take_object(schema, "items");
        // A tuple becomes a list of any of its types. `prefixItems` stays, for the description.
        if let Some(Value::Array(tuple)) = schema.get("prefixItems") {
            let max = schema.get("maxItems").and_then(Value::as_u64);
            if max.is_none_or(|max| max > tuple.len() as u64) {
                return None;
            }
            items = into_object(json!({"anyOf": tuple}));
        }
        let items = self.value(&items, &child_path(path, "items"), level + 1, false);
        let undo =
            if items.undo == Undo::Keep { Undo::Keep } else { Undo::Items(items.undo.into()) };
        let mut array = Branch::new(json!({"type": "array"}), undo);
        array.schema.insert("items".into(), items.schema.into());
        array.schema.extend(
            ["maxItems", "minItems"].iter().filter_map(|keyword| schema.remove_entry(*keyword)),
        );
        Some(array)
    }

    fn object(&mut self, schema: &mut JsonObject, path: &str, level: usize) -> Option<Branch> {
        flatten(schema, path, self.log);
        if has_undeclared_members(schema) {
            return None;
        }
        let is_closed = schema.remove("additionalProperties").is_some();
        let is_free = !is_closed && schema.get("properties").is_none_or(|all| *all == json!({}));
        declare_required(schema);
        let mut properties = take_object(schema, "properties");
        if is_free || !properties.keys().all(|name| is_literal(name)) {
            return None;
        }
        if !is_closed {
            let message = "allowed only declared members";
            self.log.push(Repair::new(RepairKind::Rewritten, path, message));
        }
        let required: HashSet<_> = strings(schema, "required").into_iter().collect();
        let mut members = BTreeMap::new();
        for (name, property) in &mut properties {
            let path = child_path(&child_path(path, "properties"), name);
            let is_optional = !required.contains(name.as_str());
            let Branch { schema, undo } =
                self.value(&into_object(property.take()), &path, level + 1, is_optional);
            *property = schema.into();
            if is_optional || undo != Undo::Keep {
                members.insert(name.clone(), Member { is_optional, undo });
            }
        }
        schema.remove("required");
        let names: Vec<_> = properties.keys().collect();
        let undo = if members.is_empty() { Undo::Keep } else { Undo::Members(members) };
        let closed = json!({"type": "object", "required": names, "additionalProperties": false});
        let mut object = Branch::new(closed, undo);
        object.schema.insert("properties".into(), properties.into());
        Some(object)
    }
}

/// The types that a schema names or, failing that, implies. With none, it takes any value.
fn take_types(schema: &mut JsonObject, values: Option<&[Value]>) -> Vec<String> {
    let mut types = strings(schema, "type");
    if types.is_empty() {
        let implied = [("properties", "object"), ("items", "array"), ("prefixItems", "array")];
        let implied = implied.into_iter().filter(|(keyword, _)| schema.contains_key(*keyword));
        types = match values {
            Some(values) => values.iter().map(kind_of).collect(),
            None => implied.map(|(_, kind)| kind).collect(),
        };
    }
    if types.contains(&"number") {
        types.retain(|kind| *kind != "integer");
    }
    types.sort_by_key(|kind| (*kind == "null", *kind));
    types.dedup();
    let types = types.into_iter().map(String::from).collect();
    schema.remove("type");
    types
}

/// Whether strict mode allows a string as a name or in an `enum`.
fn is_literal(text: &str) -> bool {
    !text.contains(|c: char| c == '"' || c.is_control())
}

/// What OpenAI counts over a whole schema.
#[derive(Default)]
struct Totals {
    properties: usize,
    enum_values: usize,
    characters: usize,
    has_oversized_enum: bool,
}

impl Totals {
    fn add(&mut self, schema: &JsonObject) {
        let list = |keyword| schema.get(keyword).and_then(Value::as_array).into_iter().flatten();
        let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        let length =
            |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), str::len);
        let (values, characters) = (list("enum").count(), list("enum").map(length).sum::<usize>());
        self.has_oversized_enum |= values > 250 && characters > 15_000;
        self.enum_values += values;
        self.properties += properties.clone().count();
        self.characters +=
            characters + properties.clone().map(|(name, _)| name.len()).sum::<usize>();
        let children = properties
            .map(|(_, property)| property)
            .chain(list("anyOf"))
            .chain(schema.get("items"));
        children.filter_map(Value::as_object).for_each(|child| self.add(child));
    }

    fn is_within_limits(&self) -> bool {
        self.properties <= 5000
            && self.enum_values <= 1000
            && self.characters <= 120_000
            && !self.has_oversized_enum
    }
}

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

/// The forms that one value may take in strict mode.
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
