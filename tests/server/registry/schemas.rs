//! The work of checking a value against a schema is bounded. The client uses the same code.

use mcp_dial::json;
use mcp_dial::server::Registry;
use serde_json::{Map, Value};

use crate::support::ok;

/// The tool's answer to `{"a": value}`, or why the schema was refused.
async fn check(definitions: Value, value: Value) -> String {
    let schema = json!({"type": "object", "properties": {"a": link(0)}, "$defs": definitions});
    let registry = Registry::new();
    match registry.add_tool_fn("t", "T.", schema, ok) {
        Ok(()) => registry.call_tool("t", json!({"a": value})).await.unwrap().text().into_owned(),
        Err(refusal) => refusal.to_string(),
    }
}

fn link(to: usize) -> Value {
    json!({"$ref": format!("#/$defs/{to}")})
}

/// Definitions that each refer to the next, and end in a string.
fn chain(length: usize, step: impl Fn(usize) -> Value) -> Value {
    let mut all: Map<_, _> = (0..length).map(|n| (n.to_string(), step(n + 1))).collect();
    all.insert(length.to_string(), json!({"type": "string"}));
    all.into()
}

#[tokio::test]
async fn references_that_double_at_each_level_get_a_verdict() {
    for keyword in ["allOf", "anyOf"] {
        let doubling = || chain(60, |next| json!({keyword: [link(next), link(next)]}));
        assert_eq!(check(doubling(), json!("text")).await, "ok");
        assert!(check(doubling(), json!(1)).await.contains("would cost too much"));
    }
}

#[tokio::test]
async fn a_tree_of_alternatives_is_checked_at_any_depth() {
    let node = |op| json!({"type": "object", "properties": {"arg": link(0), "op": {"const": op}}});
    let tree = || json!({"0": {"oneOf": [node("add"), node("mul"), {"type": "number"}]}});
    let nest = |leaf| (0..60).fold(leaf, |arg, _| json!({"op": "mul", "arg": arg}));
    assert_eq!(check(tree(), nest(json!(1))).await, "ok");
    assert!(check(tree(), nest(json!("x"))).await.starts_with("invalid arguments"));
}

#[tokio::test]
async fn what_cannot_be_checked_cheaply_is_refused_by_a_stated_limit() {
    let unevaluated = |n| json!({"allOf": [link(n), link(n)], "unevaluatedProperties": false});
    let cyclic = |n| json!({"allOf": [link(n), link(n), link(0)]});
    let anchored = |n: usize| {
        let next =
            json!({"$dynamicRef": if n < 60 { format!("#n{n}") } else { "#/$defs/60".into() }});
        json!({"$dynamicAnchor": format!("n{}", n - 1), "anyOf": [next, next]})
    };
    for (definitions, limit) in [
        (chain(60, unevaluated), "steps"),
        (chain(60, cyclic), "steps"),
        (chain(60, anchored), "steps"),
        (chain(5000, link), "512 levels"),
        (json!({"0": {"description": "x".repeat(1 << 20)}}), "1048576 bytes"),
    ] {
        let said = check(definitions, json!({})).await;
        assert!(said.contains("over the limit") && said.contains(limit), "{said}");
    }
    assert_eq!(check(chain(500, link), json!("text")).await, "ok");
    assert!(check(chain(500, link), json!(1)).await.contains("not of type"));
}

#[tokio::test]
async fn a_large_table_is_checked_and_its_mistake_is_found() {
    let optional = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
    let row =
        json!({"type": "object", "properties": {"id": {"type": "integer"}, "name": optional}});
    let table = || json!({"0": {"type": "array", "items": link(1)}, "1": row});
    let mut rows = Value::from_iter((0..50_000).map(|id| json!({"id": id, "name": "a"})));
    assert_eq!(check(table(), rows.clone()).await, "ok");
    rows[49_999]["id"] = "last".into();
    assert!(check(table(), rows).await.contains("at /a/49999/id"));
}
