//! Folds `allOf`, `anyOf` and `oneOf` into the schema that has them, for places where a provider
//! refuses them. The result accepts at least what the original does.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use super::keywords::{ANNOTATIONS, GROUPS, describe, quote, relax, strings, take_list};
use super::{Repair, RepairKind};
use crate::model::json::{into_object, take_object};
use crate::protocol::JsonObject;

/// `anyOf` or `oneOf`, and its branches.
type Union = (&'static str, Vec<JsonObject>);

/// Removes `allOf`, `anyOf` and `oneOf` from an object's schema. It gets the properties of every
/// branch and requires what all branches require. The description says what each branch asks for.
pub fn flatten(schema: &mut JsonObject, path: &str, log: &mut Vec<Repair>) {
    merge_all_of(schema, path, log);
    let mut conflicts = take_list(schema, "allOf");
    let mut unions = take_unions(schema);
    unions.extend(conflicts.iter_mut().flat_map(take_unions));
    conflicts.retain(|conflict| !conflict.is_empty());
    if unions.is_empty() && conflicts.is_empty() {
        return;
    }
    for (keyword, branches) in &mut unions {
        branches.iter_mut().for_each(|branch| flatten(branch, "", &mut Vec::new()));
        branches.retain(|branch| {
            !branch.contains_key("type") || strings(branch, "type").contains(&"object")
        });
        let message = format!("merged the branches of `{keyword}`, and described them");
        log.push(Repair::new(RepairKind::Relaxed, path, message));
    }
    absorb(schema, unions);
    if !conflicts.is_empty() {
        if conflicts.iter().any(has_undeclared_members) {
            schema.entry("additionalProperties").or_insert(true.into());
        }
        schema.insert("allOf".into(), conflicts.into());
        relax(schema, "allOf", path, log);
    }
    // It would refuse the members that only the removed keywords allowed.
    relax(schema, "unevaluatedProperties", path, log);
}

/// Whether an object's schema provides for members that `properties` does not name.
pub fn has_undeclared_members(schema: &JsonObject) -> bool {
    let allows_more = |keyword| schema.get(keyword).is_some_and(|more| *more != false);
    let conditional = ["then", "else"].into_iter().filter_map(|keyword| schema.get(keyword));
    let dependent = schema.get("dependentSchemas").and_then(Value::as_object);
    let is_declared = |name: &String| {
        schema.get("properties").is_some_and(|properties| properties.get(name).is_some())
    };
    let mut added = conditional
        .chain(dependent.into_iter().flat_map(JsonObject::values))
        .filter_map(|branch| branch.get("properties")?.as_object())
        .flat_map(JsonObject::keys);
    ["additionalProperties", "patternProperties", "unevaluatedProperties"]
        .into_iter()
        .any(allows_more)
        || !added.all(is_declared)
}

fn take_unions(schema: &mut JsonObject) -> Vec<Union> {
    let unions = ["anyOf", "oneOf"].map(|keyword| (keyword, take_list(schema, keyword)));
    unions.into_iter().filter(|(_, branches)| !branches.is_empty()).collect()
}

fn absorb(schema: &mut JsonObject, unions: Vec<Union>) {
    let all_branches = || unions.iter().flat_map(|(_, branches)| branches);
    let mut properties = take_object(schema, "properties");
    for (name, mut variants) in variants_by_name(all_branches()) {
        properties.entry(name).or_insert_with(|| match variants.len() {
            1 => variants.remove(0).clone(),
            _ => json!({"anyOf": variants}),
        });
    }
    let required_by = |schema| strings(schema, "required").into_iter().collect::<BTreeSet<_>>();
    let mut required = required_by(schema);
    for (_, branches) in &unions {
        let by_all = branches.iter().map(required_by).reduce(|all, one| &all & &one);
        required.extend(by_all.into_iter().flatten());
    }
    if !required.is_empty() {
        schema.insert("required".into(), json!(required));
    }
    // A branch with no properties of its own, such as one that was cut, stands for any object.
    let is_free = |branch: &JsonObject| {
        let says = |keyword| branch.contains_key(keyword);
        !["properties", "required", "additionalProperties", "not"].into_iter().any(says)
    };
    if all_branches().any(|branch| has_undeclared_members(branch) || is_free(branch)) {
        schema.entry("additionalProperties").or_insert(true.into());
    }
    unions.into_iter().for_each(|union| describe_union(schema, union, &properties));
    schema.insert("properties".into(), properties.into());
}

/// Lists the branches in the description, without the schemas that `properties` already shows.
fn describe_union(schema: &mut JsonObject, (keyword, branches): Union, properties: &JsonObject) {
    let amount = if keyword == "oneOf" { "exactly" } else { "at least" };
    describe(schema, &format!("It must match {amount} one of these:"));
    for mut branch in branches {
        branch.remove("type");
        if let Some(Value::Object(own)) = branch.get_mut("properties") {
            let repeated =
                own.iter_mut().filter(|(name, property)| properties.get(*name) == Some(property));
            repeated.for_each(|(_, schema)| *schema = json!({}));
        }
        describe(schema, &format!("- {}", quote(&branch.into())));
    }
}

/// The different schemas that the branches have for each property.
fn variants_by_name<'a>(
    branches: impl Iterator<Item = &'a JsonObject>,
) -> BTreeMap<&'a str, Vec<&'a Value>> {
    let mut variants = BTreeMap::<_, Vec<_>>::new();
    let mut seen = HashSet::new();
    for (name, schema) in
        branches.filter_map(|branch| branch.get("properties")?.as_object()).flatten()
    {
        if seen.insert((name, schema)) {
            variants.entry(name.as_str()).or_default().push(schema);
        }
    }
    variants
}

/// Merges the parts of `allOf` into `schema`. Keywords that conflict stay in `allOf`.
pub fn merge_all_of(schema: &mut JsonObject, path: &str, log: &mut Vec<Repair>) {
    let mut pending = take_list(schema, "allOf");
    if pending.is_empty() {
        return;
    }
    log.push(Repair::new(RepairKind::Rewritten, path, "merged `allOf`"));
    let mut properties = take_object(schema, "properties");
    let mut required: Vec<_> = strings(schema, "required").into_iter().map(String::from).collect();
    let mut conflicts = Vec::new();
    pending.reverse();
    while let Some(mut part) = pending.pop() {
        pending.extend(take_list(&mut part, "allOf").into_iter().rev());
        required.extend(strings(&part, "required").into_iter().map(String::from));
        part.remove("required");
        let more = take_object(&mut part, "properties");
        let mut conflict = merge_keywords(schema, part);
        if conflict.contains_key("additionalProperties") {
            // "Additional" is relative to the names of that part.
            let names = more.keys().map(|name| (name.clone(), json!({})));
            conflict.insert("properties".into(), names.collect::<JsonObject>().into());
        }
        conflicts.extend((!conflict.is_empty()).then_some(conflict));
        more.into_iter().for_each(|(name, schema)| add_property(&mut properties, name, schema));
    }
    let mut seen = HashSet::new();
    required.retain(|name| seen.insert(name.clone()));
    schema.extend((!properties.is_empty()).then(|| ("properties".into(), properties.into())));
    schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    schema.extend((!conflicts.is_empty()).then(|| ("allOf".into(), conflicts.into())));
}

/// A property that several parts declare must fit them all.
fn add_property(properties: &mut JsonObject, name: String, schema: Value) {
    match properties.get_mut(&name) {
        Some(own) if *own == schema => {}
        Some(own) => match own.get_mut("allOf") {
            Some(Value::Array(parts)) => parts.push(schema),
            _ => *own = Value::from_iter([("allOf", vec![own.take(), schema])]),
        },
        None => drop(properties.insert(name, schema)),
    }
}

/// Adds the keywords of `part` to `schema`, and returns those that conflict.
fn merge_keywords(schema: &mut JsonObject, mut part: JsonObject) -> JsonObject {
    let mut conflict = JsonObject::new();
    for group in GROUPS {
        let is_in = |schema: &JsonObject| group.iter().any(|keyword| schema.contains_key(*keyword));
        if is_in(schema) && group.iter().any(|keyword| schema.get(*keyword) != part.get(*keyword)) {
            conflict.extend(group.iter().filter_map(|keyword| part.remove_entry(*keyword)));
        }
    }
    for (keyword, value) in part {
        match schema.get_mut(&keyword) {
            None => drop(schema.insert(keyword, value)),
            Some(own) if *own == value => {}
            Some(_) if keyword == "description" => describe(schema, value.as_str().unwrap_or("")),
            Some(_) if ANNOTATIONS.contains(&keyword.as_str()) => {}
            Some(own) => match intersect(&keyword, own, &value) {
                Some(both) => *own = both,
                None => drop(conflict.insert(keyword, value)),
            },
        }
    }
    conflict
}

/// The value of a keyword that says what both `a` and `b` say, if there is one.
fn intersect(keyword: &str, a: &Value, b: &Value) -> Option<Value> {
    match keyword {
        "type" => {
            let (a, b) = (into_object(json!({"type": a})), into_object(json!({"type": b})));
            let (a, b) = (strings(&a, "type"), strings(&b, "type"));
            let allows = |types: &[&str], name: &str| {
                types.contains(&name) || name == "integer" && types.contains(&"number")
            };
            let all = a.iter().chain(b.iter().filter(|name| !a.contains(name)));
            match all
                .filter(|name| allows(&a, name) && allows(&b, name))
                .collect::<Vec<_>>()
                .as_slice()
            {
                [] => None,
                [one] => Some(json!(one)),
                many => Some(json!(many)),
            }
        }
        "minimum" | "exclusiveMinimum" | "minItems" | "minLength" | "minProperties" => {
            Some(if a.as_f64()? < b.as_f64()? { b } else { a }.clone())
        }
        "maximum" | "exclusiveMaximum" | "maxItems" | "maxLength" | "maxProperties" => {
            Some(if a.as_f64()? > b.as_f64()? { b } else { a }.clone())
        }
        _ => None,
    }
}
