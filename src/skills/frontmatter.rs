//! Compares the YAML at the start of a `SKILL.md` with the front matter of its entry.

use serde_json::Value;

use crate::protocol::JsonObject;

/// An error says how the file differs.
pub(super) fn compare(file: &[u8], listed: &JsonObject) -> Result<(), String> {
    let text = str::from_utf8(file).map_err(|_| "it is not UTF-8, so it has no front matter")?;
    let yaml = extract(text).ok_or("it does not start with front matter between `---` lines")?;
    // YAML 1.2, in which `no` and `on` are strings. The parser bounds aliases and nesting.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let found: JsonObject = serde_saphyr::from_str_with_options(yaml, options)
        .map_err(|cause| format!("its front matter is not a YAML mapping: {cause}"))?;
    match differing_key(&found, listed) {
        Some(key) => Err(format!("`{key}` in its front matter is not what the entry says")),
        None => Ok(()),
    }
}

fn extract(text: &str) -> Option<&str> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let (first, rest) = text.trim_start_matches('\u{feff}').split_once('\n')?;
    let length = rest.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    rest.get(..length).filter(|_| is_fence(first) && length < rest.len())
}

fn differing_key<'a>(a: &'a JsonObject, b: &'a JsonObject) -> Option<&'a String> {
    let differs = |key: &&String| a.get(*key).zip(b.get(*key)).is_none_or(|(a, b)| !is_same(a, b));
    a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))).find(differs)
}

/// Like `==`, but `1.0` is `1`: a server in JavaScript cannot keep them apart.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => differing_key(a, b).is_none(),
        _ => a == b,
    }
}
