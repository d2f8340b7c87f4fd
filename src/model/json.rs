//! Reads and builds JSON without changing a number. A `Value` rounds what no `u64`, `i64` or `f64`
//! holds, so whatever may have such numbers stays text here. It also has the small helpers for
//! values and strings that the other files share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Number, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{JsonObject, RawJson};

pub(super) type Members = BTreeMap<String, RawJson>;

/// What a host gives as JSON: a `Value`, a `RawJson`, an SDK's type, or a string of JSON text.
pub(super) fn given(json: &(impl Serialize + ?Sized)) -> Result<RawJson> {
    let invalid = |message| Error::new(ErrorKind::InvalidInput, message);
    let raw = RawJson::new(json).map_err(|cause| invalid(format!("this is not JSON: {cause}")))?;
    let Ok(text) = raw.parse::<String>() else { return Ok(raw) };
    serde_json::from_str(&text)
        .map_err(|cause| invalid(format!("this is not JSON ({cause}): {}", start_of(&text))))
}

/// Enough of a body to recognise a proxy's error page by.
pub(super) fn start_of(body: &str) -> String {
    crate::error::excerpt(&String::from_iter(body.chars().take(100)))
}

/// Encodes maps and lists of JSON, which cannot fail.
pub(super) fn encode(json: &impl Serialize) -> RawJson {
    RawJson::new(json).unwrap_or_default()
}

/// The object `value`, with one member set to JSON that stays text.
pub(super) fn with(value: &Value, key: &str, member: &impl Serialize) -> RawJson {
    let mut members: Members = encode(value).parse().unwrap_or_default();
    members.insert(key.into(), encode(member));
    encode(&members)
}

/// Like `Value::pointer`, for a pointer that needs no escapes.
pub(super) fn at(json: &RawJson, pointer: &str) -> Option<RawJson> {
    pointer.split('/').skip(1).try_fold(json.clone(), |json, step| match step.parse() {
        Ok(index) => json.parse::<Vec<RawJson>>().ok()?.into_iter().nth(index),
        Err(_) => json.parse::<Members>().ok()?.remove(step),
    })
}

/// A number that a `Value` would change becomes a string of its digits.
pub(super) fn to_value(json: &RawJson) -> serde_json::Result<Value> {
    let is_changed = |token: &str| is_number(token) && !fits_value(token);
    serde_json::from_str(&replace(json, |token| is_changed(token).then(|| format!("\"{token}\""))))
}

/// Whether every number survives a provider that reads numbers as `f64`.
pub(super) fn has_short_numbers(json: &RawJson) -> bool {
    let is_short =
        |number: &str| number.len() <= f64::DIGITS as usize && !number.contains(['e', 'E']);
    json.tokens().filter(|token| is_number(token)).all(is_short)
}

/// The text without spaces between its tokens, and with each token that `change` replaces.
pub(super) fn replace(json: &RawJson, change: impl Fn(&str) -> Option<String>) -> String {
    json.tokens().map(|token| change(token).map_or(Cow::Borrowed(token), Cow::Owned)).collect()
}

fn is_number(token: &str) -> bool {
    token.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

fn fits_value(token: &str) -> bool {
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    token.parse::<Number>().is_ok_and(|number| {
        let is_integer = !token.contains(['.', 'e', 'E']) && token != "-0";
        !number.is_f64() || !is_integer && digits(&number.to_string()) == digits(token)
    })
}

/// The members of an object, and none for any other value.
pub(super) fn into_object(value: Value) -> JsonObject {
    match value {
        Value::Object(object) => object,
        _ => JsonObject::new(),
    }
}

/// Removes a member that is an object. Any other value gives an empty one.
pub(super) fn take_object(from: &mut JsonObject, key: &str) -> JsonObject {
    from.remove(key).map(into_object).unwrap_or_default()
}

/// Removes the members of an object that are `null`.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// The longest start of `text` that has at most `max` bytes and ends at a character boundary.
pub(super) fn truncate(text: &str, max: usize) -> &str {
    (0..=max.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
