//! As much of JSON Schema as it takes to name a parameter's type, and to read a value of it.

use std::collections::BTreeSet;

use mcp_dial::protocol::RawJson;
use serde_json::Value;

/// How many subschemas are looked at for one value. References can form circles.
const MAX_BRANCHES: usize = 256;
/// How deep the types of nested lists are spelled out.
const MAX_DEPTH: usize = 2;

static ANYTHING: Value = Value::Bool(true);

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    root: &'a Value,
    node: &'a Value,
}

pub struct Parameter<'a> {
    pub name: &'a str,
    pub schema: Schema<'a>,
    pub is_required: bool,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, node: root }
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
        let others = self.get("additionalProperties").filter(|it| **it != false);
        patterns.or(others).map(|node| self.at(node))
    }

    /// The required ones first.
    pub fn parameters(self) -> Vec<Parameter<'a>> {
        let required = Vec::from_iter(list(self.node, "required").filter_map(Value::as_str));
        let declared = self.branches().into_iter().filter_map(|it| it["properties"].as_object());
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
            "array" if depth < MAX_DEPTH => match self.items().type_name_at(depth + 1) {
                union if union.contains(" | ") => format!("({union})[]"),
                name => name + "[]",
            },
            _ => kind.to_owned(),
        });
        let names = Vec::from_iter(choices.iter().map(|it| it.0.to_string()).chain(others));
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
        let mut found = vec![self.node];
        for index in 0..MAX_BRANCHES {
            let Some(&branch) = found.get(index) else { break };
            let pointer = branch["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
            let target = pointer.and_then(|pointer| self.root.pointer(pointer));
            let combined = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|it| list(branch, it));
            let room = MAX_BRANCHES - found.len();
            found.extend(target.into_iter().chain(combined).take(room));
        }
        found
    }

    fn at(self, node: &'a Value) -> Self {
        Self { node, ..self }
    }
}

fn list<'a>(node: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    node[keyword].as_array().into_iter().flatten()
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
