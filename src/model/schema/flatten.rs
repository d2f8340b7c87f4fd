//! Turns a union of objects into one object, for places where `anyOf` and `oneOf` are refused.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use super::keywords::{describe, quote, relax, strings, take_list, take_map};
use super::merge::merge_all_of;
use crate::model::repair::{Repair, RepairKind};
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
    let mut properties = take_map(schema, "properties");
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
