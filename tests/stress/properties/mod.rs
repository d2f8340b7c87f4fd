//! Seeded property tests.

mod events;
mod headers;
mod messages;
mod round_trips;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::support::{seed, size};

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases: cases * size(1, 50),
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Any text, and often text that means something to a framing, an envelope or a header.
fn text() -> impl Strategy<Value = String> + Clone {
    const LOADED: &[&str] = &[
        "\n",
        "\r",
        " ",
        "\t",
        "\0",
        "\"",
        "\\",
        "\u{feff}",
        "\u{2028}",
        "id",
        "result",
        "error",
        "method",
        "resultType",
        "=?base64?",
        "?=",
        r"\ud800",
    ];
    let piece = prop_oneof![
        proptest::sample::select(LOADED).prop_map(String::from),
        any::<char>().prop_map(String::from),
    ];
    vec(piece, 0..5).prop_map(|pieces| pieces.concat())
}

fn json() -> BoxedStrategy<Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<i32>().prop_map(|eighths| Value::from(f64::from(eighths) / 8.0)),
        text().prop_map(Value::from),
    ];
    let nest = |inner: BoxedStrategy<Value>| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    };
    leaf.prop_recursive(3, 16, 4, nest).boxed()
}
