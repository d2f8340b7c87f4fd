//! As much of JSON Schema as it takes to show the parameters of a tool, and to read their values.

use std::collections::BTreeSet;
use std::{ptr, slice};

use mcp_dial::json;
use mcp_dial::protocol::{JsonObject, Prompt, RawJson, Tool};
use serde_json::Value;

use crate::console::text::{BOLD, DIM, PLAIN, Text};

/// How many subschemas are looked at for one value. References can form circles.
const MAX_BRANCHES: usize = 256;
/// How deep the types of nested lists are spelled out.
const MAX_LIST_DEPTH: usize = 2;
/// A longer signature gives its types only where the tool is shown alone.
const WIDTH: usize = 100;
/// How many levels of objects within objects are shown.
const MAX_OBJECT_DEPTH: usize = 3;
/// Objects that refer to one another multiply at each level, so nesting stops at this many.
const MAX_NESTED: usize = 500;
/// A 64-bit float keeps this many digits of any number.
const EXACT_DIGITS: usize = 15;

static ANYTHING: Value = Value::Bool(true);

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    root: &'a Value,
    node: &'a Value,
    /// In the union that has this branch, the other branches do not count.
    chosen: Option<&'a Value>,
}

pub struct Parameter<'a> {
    pub name: &'a str,
    pub schema: Schema<'a>,
    pub is_required: bool,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, node: root, chosen: None }
    }

    pub fn anything() -> Self {
        Self::new(&ANYTHING)
    }

    /// The first value of a keyword, here or in a branch.
    pub fn get(self, keyword: &str) -> Option<&'a Value> {
        self.branches().into_iter().find_map(|branch| branch.get(keyword))
    }

    pub fn text(self, keyword: &str) -> Option<&'a str> {
        self.get(keyword)?.as_str()
    }

    pub fn items(self) -> Self {
        self.at(self.get("items").unwrap_or(&ANYTHING))
    }

    /// The schema of the members that are not declared, if there is one.
    pub fn other_members(self) -> Option<Self> {
        let patterns = self.get("patternProperties").map(|_| &ANYTHING);
        let others = self.get("additionalProperties").filter(|others| **others != false);
        patterns.or(others).map(|node| self.at(node))
    }

    /// The required ones first.
    pub fn parameters(self) -> Vec<Parameter<'a>> {
        let required = self.walk(true).into_iter().flat_map(|branch| list(branch, "required"));
        let required = required.filter_map(Value::as_str);
        let declared =
            self.branches().into_iter().filter_map(|branch| branch["properties"].as_object());
        let (is_required, mut seen) = (BTreeSet::from_iter(required), BTreeSet::new());
        let mut parameters =
            Vec::from_iter(declared.flatten().filter(|(name, _)| seen.insert(*name)).map(
                |(name, node)| Parameter {
                    name,
                    schema: self.at(node),
                    is_required: is_required.contains(&**name),
                },
            ));
        parameters.sort_by_key(|parameter| !parameter.is_required);
        parameters
    }

    pub fn parameter(self, name: &str) -> Option<Self> {
        self.parameters().into_iter().find(|known| known.name == name).map(|known| known.schema)
    }

    /// One schema for each object of a union, or else just this one.
    pub fn alternatives(self) -> Vec<Self> {
        let objects = |union: &'a [Value]| {
            let is_object = |branch: &&'a Value| {
                let branch = self.at(branch);
                branch.get("properties").or(branch.get("required")).is_some()
            };
            Vec::from_iter(union.iter().take(MAX_BRANCHES).filter(is_object))
        };
        let unions = self.walk(true).into_iter().flat_map(unions);
        match unions.map(objects).find(|objects| objects.len() > 1) {
            Some(objects) => {
                objects.into_iter().map(|one| Self { chosen: Some(one), ..self }).collect()
            }
            None => vec![self],
        }
    }

    pub fn may_be_object(self) -> bool {
        self.kinds().is_empty() || self.allows("object")
    }

    /// The values that it lists, each with its title if it has one.
    pub fn choices(self) -> Vec<(&'a Value, Option<&'a str>)> {
        let of_branch = |branch: &'a Value| {
            let title = move |index: usize| branch["enumNames"][index].as_str();
            let listed = list(branch, "enum").enumerate().map(move |(i, value)| (value, title(i)));
            listed.chain(branch.get("const").map(|value| (value, branch["title"].as_str())))
        };
        self.branches().into_iter().flat_map(of_branch).collect()
    }

    pub fn allows(self, kind: &str) -> bool {
        self.kinds().contains(kind)
    }

    /// Such as `string`, `"a" | "b"` or `integer[]`.
    pub fn type_name(self) -> String {
        self.type_name_at(0)
    }

    /// The value that `text` stands for. It is the text itself where no type is named.
    pub fn read(self, text: &str) -> Option<RawJson> {
        let kinds = self.kinds();
        let takes_text = kinds.is_empty() || kinds.contains("string");
        let json = match &*text.trim().to_lowercase() {
            "true" | "yes" | "y" if !takes_text => "true",
            "false" | "no" | "n" if !takes_text => "false",
            _ => text,
        };
        let fits = |json: &RawJson| match json.parse() {
            Ok(Value::String(_)) | Err(_) => false,
            Ok(Value::Null) if takes_text => false,
            // Most servers would round it, and this one also takes it as text.
            Ok(Value::Number(_)) if takes_text && digits(json.as_str()) > EXACT_DIGITS => false,
            Ok(Value::Number(_)) => {
                let is_integer = !json.as_str().contains(['.', 'e', 'E']);
                kinds.contains("number") || is_integer && kinds.contains("integer")
            }
            Ok(value) => kinds.contains(kind_of(&value)),
        };
        let json = serde_json::from_str(json).ok().filter(fits);
        json.or_else(|| takes_text.then(|| Value::from(text).into()))
    }

    fn type_name_at(self, depth: usize) -> String {
        let choices = self.choices();
        let listed = BTreeSet::from_iter(choices.iter().map(|(value, _)| kind_of(value)));
        let others = self.kinds().into_iter().filter(|kind| !listed.contains(kind));
        let (null, others): (Vec<_>, Vec<_>) = others.partition(|kind| *kind == "null");
        let others = others.into_iter().chain(null).map(|kind| match kind {
            "array" if depth < MAX_LIST_DEPTH => match self.items().type_name_at(depth + 1) {
                union if union.contains(" | ") => format!("({union})[]"),
                name => name + "[]",
            },
            _ => kind.to_owned(),
        });
        let names = Vec::from_iter(choices.iter().map(|choice| choice.0.to_string()).chain(others));
        if names.is_empty() { "any".into() } else { names.join(" | ") }
    }

    fn kinds(self) -> BTreeSet<&'a str> {
        let named = self.branches().into_iter().flat_map(|branch| {
            let implied = branch.get("properties").map(|_| "object");
            list(branch, "type")
                .filter_map(Value::as_str)
                .chain(branch["type"].as_str().or(implied))
        });
        named.chain(self.choices().into_iter().map(|(value, _)| kind_of(value))).collect()
    }

    /// This schema, and all that it refers to or combines.
    fn branches(self) -> Vec<&'a Value> {
        self.walk(false)
    }

    /// With `must_hold`, it enters a union only if that leaves no choice but `null`.
    fn walk(self, must_hold: bool) -> Vec<&'a Value> {
        let of_union = |union: &'a [Value]| {
            let is_chosen = |branch: &&Value| self.chosen.is_some_and(|one| ptr::eq(one, *branch));
            let is_open = union.iter().filter(|branch| branch["type"] != "null").count() > 1;
            match union.iter().find(is_chosen) {
                Some(chosen) => slice::from_ref(chosen),
                None if must_hold && is_open => &[],
                None => union,
            }
        };
        let mut found = vec![self.node];
        for index in 0..MAX_BRANCHES {
            let Some(&branch) = found.get(index) else { break };
            let pointer = branch["$ref"].as_str().and_then(|uri| uri.strip_prefix('#'));
            let target = pointer.and_then(|pointer| self.root.pointer(pointer));
            let combined = unions(branch).flat_map(of_union).chain(list(branch, "allOf"));
            let room = MAX_BRANCHES - found.len();
            found.extend(target.into_iter().chain(combined).take(room));
        }
        found
    }

    fn at(self, node: &'a Value) -> Self {
        Self { node, chosen: None, ..self }
    }
}

fn list<'a>(node: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    node[keyword].as_array().into_iter().flatten()
}

fn unions(node: &Value) -> impl Iterator<Item = &[Value]> {
    ["anyOf", "oneOf"].into_iter().filter_map(|keyword| Some(&node[keyword].as_array()?[..]))
}

/// How many significant digits a JSON number has.
fn digits(number: &str) -> usize {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

pub fn schema_of(tool: &Tool) -> Value {
    tool.input_schema.parse().unwrap_or_default()
}

/// A prompt's arguments are all text.
pub fn schema_of_prompt(prompt: &Prompt) -> Value {
    let arguments = || prompt.arguments.iter().flatten();
    let properties = arguments().map(|argument| (argument.name.clone(), json!({"type": "string"})));
    let required = arguments().filter(|arg| arg.required == Some(true)).map(|arg| &arg.name);
    json!({"properties": JsonObject::from_iter(properties), "required": Vec::from_iter(required)})
}

/// Such as `(query: string, limit?: integer)`, or `(id: integer) | (name: string)`.
pub fn parameter_list(schema: &Value) -> String {
    Vec::from_iter(Schema::new(schema).alternatives().into_iter().map(signature)).join(" | ")
}

fn signature(object: Schema<'_>) -> String {
    let parameters = object.parameters();
    let typed = parameters.iter().map(|one| format!("{}: {}", marked(one), one.schema.type_name()));
    let mut list = Vec::from_iter(typed).join(", ");
    if list.len() > WIDTH {
        list = Vec::from_iter(parameters.iter().map(marked)).join(", ");
    }
    format!("({list})")
}

/// A tool with its description, its arguments and its result.
pub fn describe(tool: &Tool) -> Text {
    let input = schema_of(tool);
    let mut text = Text::of(BOLD, &tool.name);
    text.line(parameter_list(&input));
    text.indented(4, tool.description.as_ref().or(tool.title.as_ref()).map_or("", |text| text));
    if let Some(hints) = &tool.annotations {
        let claims = [
            (hints.read_only_hint, "read-only"),
            (hints.destructive_hint, "destructive"),
            (hints.idempotent_hint, "idempotent"),
        ];
        let claims = Vec::from_iter(
            claims.iter().filter(|claim| claim.0 == Some(true)).map(|claim| claim.1),
        );
        if !claims.is_empty() {
            text.add(DIM, format!("    Marked as {}.", claims.join(", "))).line("");
        }
    }
    let output =
        tool.output_schema.as_ref().and_then(|schema| schema.parse().ok()).unwrap_or_default();
    for (title, schema) in [("Arguments", &input), ("Result", &output)] {
        if !Schema::new(schema).parameters().is_empty() {
            text.add(PLAIN, format!("\n{title}:\n"));
            add_members(&mut text, Schema::new(schema), 1, &mut 0);
        }
    }
    text
}

fn add_members(text: &mut Text, object: Schema<'_>, depth: usize, shown: &mut usize) {
    let (alternatives, indent) = (object.alternatives(), 4 * depth - 2);
    for (index, alternative) in alternatives.iter().enumerate() {
        if alternatives.len() > 1 {
            let word = if index == 0 { "either" } else { "or" };
            text.add(DIM, format!("{:1$}{word}", "", indent - 2)).line("");
        }
        add_parameters(text, *alternative, depth, shown);
    }
}

fn add_parameters(text: &mut Text, object: Schema<'_>, depth: usize, shown: &mut usize) {
    for parameter in object.parameters() {
        let (schema, indent) = (parameter.schema, 4 * depth - 2);
        text.add(BOLD, format!("{:indent$}{}", "", marked(&parameter)));
        text.add(PLAIN, format!(": {}", schema.type_name()));
        text.line(schema.get("default").map(|value| format!(" = {value}")).unwrap_or_default());
        text.indented(indent + 4, schema.text("description").unwrap_or_default());
        *shown += 1;
        if depth < MAX_OBJECT_DEPTH && *shown < MAX_NESTED {
            let inner = if schema.allows("array") { schema.items() } else { schema };
            add_members(text, inner, depth + 1, shown);
        }
    }
}

fn marked(parameter: &Parameter<'_>) -> String {
    format!("{}{}", parameter.name, if parameter.is_required { "" } else { "?" })
}
