//! Arguments that fit a tool's own schema can be written for the repaired one, and come back whole.

use mcp_dial::json;
use mcp_dial::model::{Provider, RepairKind};
use serde_json::Value;

use crate::generator::{Generator, NULL_BY_DEFAULT};
use crate::support::{define, schema_of};

/// One provider for each set of rules.
const PROVIDERS: [Provider; 5] = [
    Provider::OpenAiChat,
    Provider::OpenAiResponsesStrict,
    Provider::Anthropic,
    Provider::Gemini,
    Provider::Bedrock,
];

#[test]
fn valid_arguments_survive_the_way_there_and_back() {
    let schemas = std::env::var("MCP_DIAL_SCHEMAS").map_or(300, |count| count.parse().unwrap());
    let (mut tried, mut strict, mut converted) = (0, 0, 0);
    for seed in 0..schemas {
        let mut random = Generator::new(seed);
        let original = random.tool_schema();
        let validators = [&original, &closed(original.clone(), true)];
        let validators = validators.map(|schema| jsonschema::validator_for(schema).unwrap());
        let samples = (0..12).map(|_| random.value(&original, &original, 0));
        let samples: Vec<_> =
            samples.filter(|it| validators.iter().all(|by| by.is_valid(it))).collect();
        for provider in PROVIDERS {
            let definition = define(provider, original.clone());
            let schema = schema_of(&definition);
            let offered = jsonschema::validator_for(schema).unwrap();
            let is_strict = definition.json()["strict"] == true;
            let gave_up = definition.repairs().iter().any(|it| it.kind == RepairKind::NotStrict);
            assert_eq!(is_strict || gave_up, provider == Provider::OpenAiResponsesStrict);
            for arguments in &samples {
                // The writer does not know which branch of a union is meant, so it may try again.
                let mut attempts =
                    (0..if is_strict { 200 } else { 1 }).filter_map(|_| match is_strict {
                        true => write_strict(schema, arguments, &mut random),
                        false => Some(write_renamed(schema, arguments)),
                    });
                let written = attempts.find(|written| {
                    let back = definition.restore(written.clone()).map(Value::from);
                    offered.is_valid(written) && back.is_ok_and(|it| same(&it, arguments))
                });
                let Some(written) = written else {
                    panic!(
                        "seed {seed}, {provider}:\n{arguments}\noriginal: {original}\noffered: {schema}"
                    );
                };
                tried += 1;
                strict += u64::from(is_strict);
                converted += u64::from(written != *arguments);
            }
        }
    }
    println!("{tried} round trips, {strict} in strict mode, {converted} with a conversion");
    assert!(strict > 3 * schemas && converted > 3 * schemas, "too few of the cases test anything");
}

/// A schema that refuses the members which `schema` allows only by not mentioning them. Strict
/// mode cannot send those. `is_whole` is false for one of several schemas of a value.
fn closed(schema: Value, is_whole: bool) -> Value {
    let mut schema = if schema == true { json!({}) } else { schema };
    let Some(object) = schema.as_object_mut() else { return schema };
    let parts = ["$ref", "allOf", "anyOf", "oneOf", "properties"];
    if !parts.iter().any(|keyword| object.contains_key(*keyword)) {
        object.entry("additionalProperties").or_insert(true.into());
    } else if is_whole {
        object.insert("unevaluatedProperties".into(), false.into());
    }
    for (keyword, value) in object {
        let is_whole = matches!(keyword.as_str(), "items" | "prefixItems" | "properties");
        let close = |child: &mut Value| *child = closed(child.take(), is_whole);
        match (keyword.as_str(), value) {
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => {
                all.iter_mut().for_each(close)
            }
            ("$defs" | "properties", Value::Object(all)) => all.values_mut().for_each(close),
            ("items" | "then", child) => close(child),
            _ => {}
        }
    }
    schema
}

/// Equal, except that a `null` which is the default may be left out.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(x), Value::Object(y)) => x.keys().chain(y.keys()).all(|key| {
            (key == NULL_BY_DEFAULT || x.contains_key(key) == y.contains_key(key))
                && same(&a[key], &b[key])
        }),
        _ => a == b,
    }
}

// The writers act as a model does: they know only what the offered schema says.

fn says(schema: &Value, text: &str) -> bool {
    schema["description"].as_str().is_some_and(|description| description.contains(text))
}

fn write_renamed(schema: &Value, arguments: &Value) -> Value {
    let offered = |name: &String| {
        let mut properties = schema["properties"].as_object().unwrap().iter();
        let renamed = properties.find(|(_, it)| says(it, &format!("Also called {}.", json!(name))));
        renamed.map_or(name, |(offered, _)| offered).clone()
    };
    arguments.as_object().unwrap().iter().map(|(name, it)| (offered(name), it.clone())).collect()
}

fn write_strict(schema: &Value, value: &Value, random: &mut Generator) -> Option<Value> {
    if let Some(branches) = schema["anyOf"].as_array() {
        if value.is_null() && branches.iter().any(|branch| says(branch, "Sends null.")) {
            return Some(json!({"send_null": true}));
        }
        let mut fitting: Vec<_> =
            branches.iter().filter_map(|it| write_strict(it, value, random)).collect();
        return (!fitting.is_empty()).then(|| fitting.swap_remove(random.below(fitting.len())));
    }
    if says(schema, "Write it as JSON text") {
        return Some(value.to_string().into());
    }
    let is = |kind: &str| {
        schema["type"] == kind
            || schema["type"].as_array().is_some_and(|it| it.contains(&kind.into()))
    };
    let fits = match value {
        Value::Object(members) => {
            let properties = schema["properties"].as_object()?;
            members.keys().all(|name| properties.contains_key(name)).then_some(())?;
            let write = |(name, schema): (&String, _)| match members.get(name) {
                Some(member) => Some((name.clone(), write_strict(schema, member, random)?)),
                None => Some((name.clone(), Value::Null)),
            };
            return properties.iter().map(write).collect();
        }
        Value::Array(items) => {
            let schema = schema.get("items")?;
            return items.iter().map(|item| write_strict(schema, item, random)).collect();
        }
        Value::Null => is("null"),
        Value::Bool(_) => is("boolean"),
        Value::Number(number) => is("number") || number.is_i64() && is("integer"),
        Value::String(_) => is("string"),
    };
    (fits && schema["enum"].as_array().is_none_or(|all| all.contains(value))).then(|| value.clone())
}
