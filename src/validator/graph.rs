//! Which subschemas a schema applies to what. It errs towards too many, never too few.

use std::collections::{BTreeMap, HashMap};

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// The most targets that the references of one schema may have between them.
const MOST_TARGETS: usize = 200_000;

pub struct Graph {
    /// The root is first.
    pub nodes: Vec<Node>,
    pub patterns: usize,
    /// Whether a subschema's verdict on a value is the same however it was reached.
    pub context_free: bool,
}

/// A subschema. The numbers are positions in [`Graph::nodes`].
#[derive(Default)]
pub struct Node {
    /// Grows with the lists that are searched, such as `enum`.
    pub weight: usize,
    /// Whether it reads all of a string or compares all of a list.
    pub reads_all: bool,
    pub has_alternatives: bool,
    /// `unevaluated*` runs the subschemas in `same_value` and `references` a second time.
    pub has_unevaluated: bool,
    pub same_value: Vec<usize>,
    pub references: Vec<usize>,
    pub named_members: BTreeMap<String, usize>,
    pub other_members: Vec<usize>,
    pub every_member: Vec<usize>,
    pub member_names: Vec<usize>,
    pub first_items: Vec<usize>,
    pub every_item: Vec<usize>,
}

impl Graph {
    pub fn new(schema: &Value) -> Result<Self, String> {
        let mut index = Index::default();
        index.add(schema, &mut Vec::new());
        let mut graph = Self { nodes: Vec::new(), patterns: 0, context_free: true };
        let (mut found, mut positions) = (vec![schema], HashMap::from([(address(schema), 0)]));
        let mut targets = 0;
        while let Some(schema) = found.get(graph.nodes.len()).copied() {
            let mut node = Node { weight: 1, ..Node::default() };
            let mut position = |schema| {
                *positions.entry(address(schema)).or_insert_with(|| {
                    found.push(schema);
                    found.len() - 1
                })
            };
            for (keyword, value) in schema.as_object().into_iter().flatten() {
                let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let named = value.as_object().into_iter().flatten();
                let subschemas = named.clone().map(|(_, schema)| schema);
                match keyword.as_str() {
                    "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
                        node.same_value.extend(listed.iter().map(&mut position));
                    }
                    "dependentSchemas" | "dependencies" => {
                        node.same_value.extend(subschemas.map(&mut position));
                    }
                    "$ref" | "$dynamicRef" | "$recursiveRef" => {
                        let reference = value.as_str().unwrap_or_default();
                        let candidates = index.resolve(schema, reference, keyword != "$ref");
                        targets += candidates.len();
                        node.references.extend(candidates.into_iter().flatten().map(&mut position));
                    }
                    "properties" => {
                        node.named_members
                            .extend(named.map(|(name, schema)| (name.clone(), position(schema))));
                    }
                    "patternProperties" => {
                        graph.patterns += subschemas.clone().count();
                        node.every_member.extend(subschemas.map(&mut position));
                    }
                    "additionalProperties" | "unevaluatedProperties" => {
                        node.other_members.push(position(value));
                    }
                    "propertyNames" => node.member_names.push(position(value)),
                    "prefixItems" | "items" if value.is_array() && node.first_items.is_empty() => {
                        node.first_items.extend(listed.iter().map(&mut position));
                    }
                    "prefixItems" | "items" | "additionalItems" | "unevaluatedItems"
                    | "contains" => {
                        node.every_item.extend(listed.iter().map(&mut position));
                    }
                    "enum" | "const" | "dependentRequired" => node.weight += size(value) / 16,
                    "required" => node.weight += listed.len() / 4,
                    "pattern" | "format" | "minLength" | "maxLength" | "uniqueItems" => {
                        graph.patterns += usize::from(keyword == "pattern");
                        node.reads_all = true;
                    }
                    _ => {}
                }
                node.has_alternatives |= matches!(keyword.as_str(), "anyOf" | "oneOf");
                node.has_unevaluated |= keyword.starts_with("unevaluated");
                graph.context_free &= !node.has_unevaluated
                    && !matches!(keyword.as_str(), "$dynamicRef" | "$recursiveRef");
            }
            if targets > MOST_TARGETS {
                return Err(format!(
                    "its references have over the limit of {MOST_TARGETS} targets"
                ));
            }
            graph.nodes.push(node);
        }
        Ok(graph)
    }
}

/// The number of values in `value`, with one more for each 64 bytes of a string.
pub fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 64,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.values().map(size).sum(),
        _ => 0,
    }
}

pub fn address(value: &Value) -> usize {
    std::ptr::from_ref(value).addr()
}

/// What references can point to.
#[derive(Default)]
struct Index<'a> {
    /// The root and the subschemas with an `$id`, by [`file_name`].
    resources: BTreeMap<String, Vec<&'a Value>>,
    anchors: HashMap<&'a str, Vec<&'a Value>>,
    /// For each subschema with a reference, the resources that it is inside.
    enclosing: HashMap<usize, Vec<&'a Value>>,
}

impl<'a> Index<'a> {
    fn add(&mut self, value: &'a Value, enclosing: &mut Vec<&'a Value>) {
        let text = |keyword| value.get(keyword).and_then(Value::as_str);
        let (id, depth) = (text("$id").or(text("id")).unwrap_or_default(), enclosing.len());
        let (base, old_anchor) =
            id.split_once('#').map_or((id, None), |(base, anchor)| (base, Some(anchor)));
        if !base.is_empty() || enclosing.is_empty() {
            self.resources.entry(file_name(base)).or_default().push(value);
            enclosing.push(value);
        }
        for anchor in [text("$anchor"), text("$dynamicAnchor"), old_anchor].into_iter().flatten() {
            self.anchors.entry(anchor).or_default().push(value);
        }
        if text("$ref").is_some() {
            self.enclosing.insert(address(value), enclosing.clone());
        }
        let members = value.as_object().into_iter().flatten().map(|(_, member)| member);
        for child in members.chain(value.as_array().into_iter().flatten()) {
            self.add(child, enclosing);
        }
        enclosing.truncate(depth);
    }

    /// One entry for each place that was tried.
    fn resolve(&self, from: &Value, reference: &str, dynamic: bool) -> Vec<Option<&'a Value>> {
        let (base, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self
                .anchors
                .get(&*fragment)
                .into_iter()
                .flatten()
                .map(|resource| Some(*resource))
                .collect();
        }
        let name = file_name(base);
        let resources: Vec<_> = if base.is_empty() && !dynamic {
            self.enclosing.get(&address(from)).into_iter().collect()
        } else if name.is_empty() {
            self.resources.values().collect()
        } else {
            [self.resources.get(&name), self.resources.get("")].into_iter().flatten().collect()
        };
        // A root without an id is not the target of a reference that names another resource.
        let named = self.resources.contains_key(&name) && !name.is_empty();
        let possible =
            |resource: &&&Value| !named || resource.get("$id").or(resource.get("id")).is_some();
        resources
            .into_iter()
            .flatten()
            .filter(possible)
            .map(|resource| resource.pointer(&fragment))
            .collect()
    }
}

/// The last segment of a URI's path, which is the same whatever base it is resolved against. It is
/// empty where that does not hold.
fn file_name(uri: &str) -> String {
    let path = uri.split('?').next().unwrap_or_default();
    let name = percent_decode_str(path.rsplit('/').next().unwrap_or_default()).decode_utf8_lossy();
    name.trim_matches('.').to_lowercase()
}
