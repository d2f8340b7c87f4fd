//! Checks that headers say what the body says, since a proxy may have routed by them.

use http::{HeaderMap, HeaderName};
use serde_json::{Number, Value};

use crate::protocol::{JsonObject, RpcError};
use crate::wire::headers::{self, Mirror};

pub fn check_mirror(
    headers: &HeaderMap,
    mirror: &Mirror,
    arguments: &JsonObject,
) -> Result<(), RpcError> {
    check_header(headers, &mirror.header, mirror.text(arguments).as_deref()).or_else(|mismatch| {
        // A number has several spellings, such as 42 and 42.0. A string has one.
        let number = mirror.text(&only_numbers(arguments));
        let sent = headers.get(&mirror.header).and_then(headers::decode);
        match number.zip(sent) {
            Some((number, sent)) if same_number(&number, &sent) => {
                check_header(headers, &mirror.header, Some(&sent))
            }
            _ => Err(mismatch),
        }
    })
}

pub fn check_header(
    headers: &HeaderMap,
    name: &HeaderName,
    body: Option<&str>,
) -> Result<(), RpcError> {
    let mut values = headers.get_all(name).iter().map(headers::decode);
    let problem = match (values.next(), values.next()) {
        (None, _) if body.is_none() => return Ok(()),
        (Some(Some(value)), None) if Some(value.as_str()) == body => return Ok(()),
        (None, _) => "is missing",
        (_, Some(_)) => "is given twice",
        (Some(None), _) => "is not validly encoded",
        (Some(_), _) => "does not match the body",
    };
    Err(RpcError::new(RpcError::HEADER_MISMATCH, format!("the header `{name}` {problem}")))
}

fn only_numbers(object: &JsonObject) -> JsonObject {
    let keep = |(name, value): (&String, &Value)| match value {
        Value::Number(_) => Some((name.clone(), value.clone())),
        Value::Object(inner) => Some((name.clone(), only_numbers(inner).into())),
        _ => None,
    };
    object.iter().filter_map(keep).collect()
}

/// Past 2^53 different integers are one float, so there only the same spelling counts.
fn same_number(a: &str, b: &str) -> bool {
    let read = |text: &str| text.parse::<Number>().ok()?.as_f64();
    read(a).is_some_and(|a| a.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64 && Some(a) == read(b))
}
