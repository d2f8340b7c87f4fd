//! A seeded generator of schemas, and of arguments for them.

use mcp_dial::json;
use mcp_dial::protocol::JsonObject;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;

/// Only a property of this name has `null` as its default.
pub const NULL_BY_DEFAULT: &str = "unset";
const NAMES: &[&str] = &[
    "a",
    "b",
    "id",
    "type",
    "items",
    "$filter",
    "page[size]",
    "page_size_",
    "2fa",
    "größe",
    "a-b",
];
const STRINGS: &[&str] =
    &["", "a", "null", "12", "{}", "say \"hi\"", "a@example.com", "2026-01-31"];

pub struct Generator(TestRng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn several(&mut self, mut make: impl FnMut(&mut Self) -> Value) -> Vec<Value> {
        (0..2 + self.below(2)).map(|_| make(self)).collect()
    }

    /// A valid 2020-12 schema of a tool's arguments.
    pub fn tool_schema(&mut self) -> Value {
        let mut root = match self.below(8) {
            0 => json!({"$ref": "#/$defs/Node"}),
            1..4 => self.composed_object(3),
            _ => self.object(3),
        };
        let mut node = self.object(1);
        node["properties"]["next"] = json!({"$ref": "#/$defs/Node"});
        root["$defs"] = json!({"Node": node, "a/b c": self.scalar()});
        root
    }

    fn schema(&mut self, depth: usize) -> Value {
        let Some(next) = depth.checked_sub(1) else { return self.scalar() };
        match self.below(20) {
            0..3 => self.object(next),
            3 => self.composed_object(next),
            4 => json!({"type": "array", "items": self.schema(next), "maxItems": 3}),
            5 => {
                json!({"type": ["array", "null"], "items": self.object(next), "uniqueItems": true})
            }
            6 => {
                json!({"type": "array", "prefixItems": self.several(|it| it.schema(next)), "items": self.below(2) == 0})
            }
            7 => json!({"type": "object", "additionalProperties": self.schema(next)}),
            8 | 9 => json!({"anyOf": self.several(|it| it.schema(next))}),
            10 => json!({"oneOf": self.several(|it| it.schema(next))}),
            11 => {
                json!({"anyOf": [self.schema(next), {"type": "null"}], "description": "Or null."})
            }
            12 => {
                json!({"$ref": self.pick(&["#/$defs/Node", "#/$defs/a~1b%20c", "#"]), "title": "Ref"})
            }
            13 => json!({"allOf": [self.scalar(), {"minimum": 1, "maxLength": 20}]}),
            14 => json!({"not": self.schema(next)}),
            _ => self.scalar(),
        }
    }

    fn scalar(&mut self) -> Value {
        self.pick(&[
            json!({"type": "string"}),
            json!({"type": "string", "minLength": 1, "default": "a", "description": "Text."}),
            json!({"type": "string", "format": "uri"}),
            json!({"type": "string", "format": "date", "pattern": "^[0-9-]+$"}),
            json!({"type": "string", "pattern": "^(?!x)"}),
            json!({"type": "string", "oneOf": [{"const": "a", "title": "A"}, {"const": "12"}]}),
            json!({"type": ["string", "null"], "enum": ["a", "12", null]}),
            json!({"type": ["string", "integer", "null"]}),
            json!({"enum": ["say \"hi\"", 1, 2.5, true]}),
            json!({"enum": [[1], {"a": null}]}),
            json!({"const": 2}),
            json!({"type": "integer", "exclusiveMinimum": 0, "multipleOf": 2}),
            json!({"type": "number", "maximum": 3}),
            json!({"type": "boolean"}),
            json!({"type": "array"}),
            json!({"type": "object"}),
            json!({}),
            json!(true),
        ])
    }

    fn object(&mut self, depth: usize) -> Value {
        let mut properties: JsonObject =
            (0..1 + self.below(3)).map(|_| (self.pick(NAMES).into(), self.schema(depth))).collect();
        let required: Vec<_> = properties.keys().filter(|_| self.below(2) == 0).cloned().collect();
        if self.below(4) == 0 {
            let nullable = json!({"anyOf": [self.scalar(), {"type": "null"}], "default": null});
            properties.insert(NULL_BY_DEFAULT.into(), nullable);
        }
        let mut object = json!({"type": "object", "properties": properties, "required": required});
        match self.below(16) {
            0..4 => object["additionalProperties"] = false.into(),
            4 => object["additionalProperties"] = self.scalar(),
            5 => object["unevaluatedProperties"] = false.into(),
            6 => {
                object["patternProperties"] = json!({"^x-": self.scalar()});
                object["additionalProperties"] = false.into();
            }
            _ => {}
        }
        object
    }

    fn composed_object(&mut self, depth: usize) -> Value {
        let (mut base, next) = (self.object(depth), depth.saturating_sub(1));
        match self.below(7) {
            0 => return json!({"allOf": [base, self.object(next)]}),
            1 => return json!({"anyOf": [base, self.object(next)]}),
            2 => {
                let mut branches = self.several(|it| it.object(next));
                for (n, branch) in branches.iter_mut().enumerate() {
                    branch["properties"]["kind"] = json!({"const": format!("k{n}")});
                    branch["required"].as_array_mut().unwrap().push("kind".into());
                }
                return json!({"type": "object", "oneOf": branches});
            }
            3 => {
                let names = base["properties"].as_object().unwrap().keys();
                base["anyOf"] = names.map(|name| json!({"required": [name]})).collect();
            }
            4 => base["oneOf"] = self.several(|it| it.object(next)).into(),
            5 => {
                base["allOf"] =
                    self.several(|it| json!({"anyOf": it.several(|it| it.object(0))})).into()
            }
            _ => {
                base["if"] = json!({"required": ["a"]});
                base["then"] = self.object(next);
            }
        }
        base
    }

    /// Gives some subschemas the faults of older drafts and of careless servers.
    pub fn damage(&mut self, schema: &mut Value) {
        let Some(object) = schema.as_object_mut() else { return };
        for key in ["properties", "$defs"] {
            let children = object.get_mut(key).and_then(Value::as_object_mut).into_iter().flatten();
            children.for_each(|(_, child)| self.damage(child));
        }
        let children = object.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten();
        children.for_each(|child| self.damage(child));
        if self.below(2) == 0 {
            return;
        }
        let keywords = "type required enum const items additionalItems prefixItems properties \
            additionalProperties patternProperties anyOf oneOf allOf not if $ref pattern format \
            description title default examples minimum exclusiveMinimum multipleOf minItems \
            maxLength uniqueItems nullable dependencies dependentRequired $schema $id x-vendor";
        let keyword = self.pick(&keywords.split_whitespace().collect::<Vec<_>>());
        let values = json!([
            null, true, false, -1, 0, 2, 1.5, "", "String", "array", "[", "#/nowhere", "urn:other",
            [], ["a", "a"], ["null", "object"], [{"type": "string"}, true], {}, {"a": ["b"]},
            {"a": "string"}, {"type": "array"},
        ]);
        object.insert(keyword.into(), self.pick(values.as_array().unwrap()));
    }

    /// A value that may well fit `schema`. Its objects have only members that the schema provides for.
    pub fn value(&mut self, schema: &Value, root: &Value, depth: usize) -> Value {
        let list = |keyword| schema.get(keyword).and_then(Value::as_array);
        let mut parts = Vec::new();
        if let Some(reference) = schema.get("$ref").and_then(Value::as_str).filter(|_| depth < 6) {
            parts.push(root.pointer(&reference[1..].replace("%20", " ")).unwrap());
        }
        parts.extend(list("allOf").into_iter().flatten().filter(|it| it.get("minimum").is_none()));
        for union in [list("anyOf"), list("oneOf")].into_iter().flatten() {
            parts.push(&union[self.below(union.len())]);
        }
        parts.retain(|part| part.get("required").is_none() || part.get("type").is_some());
        parts.extend(schema.get("then"));

        let mut values: Vec<_> = parts.iter().map(|it| self.value(it, root, depth + 1)).collect();
        if values.is_empty() || schema.get("properties").is_some() {
            values.push(self.own_value(schema, root, depth));
        }
        let merge = |a, b| match (a, b) {
            (Value::Object(a), Value::Object(b)) => a.into_iter().chain(b).collect(),
            (a, _) => a,
        };
        values.into_iter().reduce(merge).unwrap()
    }

    fn own_value(&mut self, schema: &Value, root: &Value, depth: usize) -> Value {
        if let Some(value) = schema.get("const") {
            return value.clone();
        }
        let kind = match (&schema["enum"], &schema["type"]) {
            (Value::Array(values), _) => return self.pick(values),
            (_, Value::Array(kinds)) => self.pick(kinds),
            (_, Value::Null) => self.pick(&["string", "integer", "null", "array", "object"]).into(),
            (_, kind) => kind.clone(),
        };
        match kind.as_str().unwrap() {
            "string" => self.pick(STRINGS).into(),
            "integer" => self.pick(&[2, 4]).into(),
            "number" => self.pick(&[json!(0.5), json!(2)]),
            "boolean" => self.pick(&[true, false]).into(),
            "array" if depth < 6 => {
                let tuple = schema["prefixItems"].as_array().cloned();
                let items = tuple.unwrap_or_else(|| vec![schema["items"].clone(); self.below(3)]);
                items.iter().map(|item| self.value(item, root, depth + 1)).collect()
            }
            "object" if depth < 8 => {
                let mut members = schema["properties"].as_object().cloned().unwrap_or_default();
                let required = schema["required"].as_array().cloned().unwrap_or_default();
                members.retain(|name, _| required.contains(&json!(name)) || self.below(2) == 0);
                let extra =
                    schema.pointer("/patternProperties/^x-").or(schema.get("additionalProperties"));
                let extra = extra.or(schema.get("properties").is_none().then_some(&Value::Null));
                members
                    .extend(extra.filter(|it| **it != false).map(|it| ("x-1".into(), it.clone())));
                members
                    .into_iter()
                    .map(|(name, it)| (name, self.value(&it, root, depth + 1)))
                    .collect()
            }
            _ => Value::Null,
        }
    }
}
