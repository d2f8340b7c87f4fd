//! Compares a request with a recorded one.

use serde_json::Value;

use crate::protocol::{ExactObject, RawJson, method};
use crate::wire::secrets::BLANK;

/// The parameters that must agree. `_meta` and the handshake's differ from run to run.
pub(super) fn essence(message: &Value) -> Value {
    let mut params = message.get("params").and_then(Value::as_object).cloned().unwrap_or_default();
    params.retain(|key, _| key != "_meta" && message["method"] != method::INITIALIZE);
    params.into()
}

/// The numbers among a request's arguments that a `Value` may round, so that they are compared too.
pub(super) fn long_numbers(message: &[u8]) -> Vec<String> {
    let params = serde_json::from_slice::<ExactObject>(message)
        .ok()
        .and_then(|message| message.get_raw("params"));
    let arguments =
        params.and_then(|params| params.parse::<ExactObject>().ok()?.get_raw("arguments"));
    arguments.iter().flat_map(RawJson::long_numbers).map(String::from).collect()
}

/// How many values differ. Zero is a match.
pub(super) fn differences(recorded: &Value, given: &Value) -> usize {
    match (recorded, given) {
        (Value::Object(recorded), Value::Object(given)) => {
            let added = given.keys().filter(|key| !recorded.contains_key(*key)).count();
            let changed =
                |(key, value)| given.get(key).map_or(1, |given| differences(value, given));
            added + recorded.iter().map(changed).sum::<usize>()
        }
        (Value::Array(recorded), Value::Array(given)) => {
            let changed: usize = recorded.iter().zip(given).map(|(a, b)| differences(a, b)).sum();
            changed + recorded.len().abs_diff(given.len())
        }
        (Value::String(recorded), Value::String(given)) => usize::from(!fits(recorded, given)),
        // A formatter may have rewritten 2.0 as 2.
        (Value::Number(recorded), Value::Number(given)) if recorded.is_f64() || given.is_f64() => {
            usize::from(recorded.as_f64() != given.as_f64())
        }
        _ => usize::from(recorded != given),
    }
}

/// Any text fits where a secret was blanked out.
fn fits(recorded: &str, given: &str) -> bool {
    let (Some((start, _)), Some((_, end))) =
        (recorded.split_once(BLANK), recorded.rsplit_once(BLANK))
    else {
        return recorded == given;
    };
    given.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
}
