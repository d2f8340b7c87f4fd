//! Finds the members of an object whose text is known to be JSON.
//!
//! A message is checked once, by serde_json, when it arrives. A later look for its members only has
//! to count brackets and find the ends of strings, which is several times cheaper. For text that is
//! not JSON the members mean nothing, but the search ends and does not panic.

use std::borrow::Cow;

use crate::wire::json::strings::closing_quote;

/// Calls `each` with the name and the text of every member. `None` if `json` is not an object.
pub fn members<'a>(json: &'a str, mut each: impl FnMut(&str, &'a str)) -> Option<()> {
    let mut rest = after(json, '{')?;
    while rest.starts_with('"') {
        let (name, after_name) = split_value(rest)?;
        let (value, after_value) = split_value(after(after_name, ':')?)?;
        each(&unquote(name)?, value);
        rest = after(after_value, ',').unwrap_or(after_value);
    }
    after(rest, '}').map(drop)
}

/// What follows `mark` and the spaces around it.
fn after(json: &str, mark: char) -> Option<&str> {
    Some(json.trim_ascii_start().strip_prefix(mark)?.trim_ascii_start())
}

fn unquote(string: &str) -> Option<Cow<'_, str>> {
    if string.contains('\\') {
        return serde_json::from_str(string).ok().map(Cow::Owned);
    }
    string.get(1..string.len() - 1).map(Cow::Borrowed)
}

/// The value that `json` starts with, and the rest.
fn split_value(json: &str) -> Option<(&str, &str)> {
    let bytes = json.as_bytes();
    if !matches!(bytes.first()?, b'"' | b'{' | b'[') {
        let is_end = |byte: &u8| matches!(byte, b',' | b'}') || byte.is_ascii_whitespace();
        return json.split_at_checked(bytes.iter().position(is_end)?);
    }
    let (mut at, mut depth) = (0, 0usize);
    loop {
        match bytes.get(at)? {
            b'"' => at = closing_quote(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth == 0 {
            return json.split_at_checked(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Map, Value, json};

    use super::members;

    fn values() -> impl Strategy<Value = Value> {
        let text = || r#"(["\\{}\[\],: é\n]|a{1,70}|(a"){1,50}){0,8}"#;
        let plain = prop::sample::select(vec![json!(null), json!(true), json!(-1.5e300)]);
        prop_oneof![plain, text().prop_map(Value::from)].prop_recursive(3, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    #[test]
    fn takes_spaces_and_escaped_names() {
        let mut found = Vec::new();
        let json = "\r{ \"\\u0061\"\t: 1 , \"b\" :[ ]\n}";
        members(json, |name, value| found.push(format!("{name}={value}"))).unwrap();
        assert_eq!(found, ["a=1", "b=[ ]"]);
    }

    proptest! {
        #[test]
        fn finds_what_serde_json_finds(value in values()) {
            for json in [format!("{value}"), format!(" {value:#}\n")] {
                let mut found = Map::new();
                let is_object = members(&json, |name, value| {
                    assert_eq!(value, value.trim());
                    found.insert(name.into(), value.parse().unwrap());
                });
                prop_assert_eq!(is_object.map(|()| &found), value.as_object());
            }
        }

        #[test]
        fn takes_any_text(text in r#"\{["\\{}\[\],: é1]{0,20}"#) {
            members(&text, |_, _| {});
        }
    }
}
