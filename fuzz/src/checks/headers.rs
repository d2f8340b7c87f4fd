//! Header values, and the `x-mcp-header` annotations of a schema.

use std::collections::HashSet;

use http::HeaderValue;
use serde_json::{Value, json};

use crate::protocol::RawJson;
use crate::wire::headers::{self, Mirror};

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let encoded = headers::encode(&text);
    let sent = encoded.to_str().expect("a header is ASCII");
    assert!(sent.trim() == sent && !sent.contains(char::is_control));
    assert_eq!(headers::decode(&encoded).as_deref(), Some(&*text));
    let _ = HeaderValue::from_bytes(input).map(|value| headers::decode(&value));

    let (name, value) = text.split_once('\n').unwrap_or(("name", &text));
    if let Ok((_, parsed)) = headers::parse(name, value) {
        assert!(parsed.is_sensitive() && parsed == value && !value.contains(['\r', '\n', '\0']));
    }

    if let Ok(schema) = serde_json::from_str::<Value>(&text) {
        check_schema(&schema);
        // Spares the fuzzer from finding the way down by itself.
        check_schema(&json!({"properties": {"a": schema}}));
    }
}

/// A schema is refused, or else exactly its annotated properties are mirrored, each once.
fn check_schema(schema: &Value) {
    let Ok(mirrors) = Mirror::find_all(&RawJson::from(schema.clone())) else { return };
    let mut expected = HashSet::new();
    let arguments = fill(schema, &mut expected);
    assert_eq!(mirrors.len(), expected.len());
    for mirror in mirrors {
        assert!(expected.remove(mirror.header.as_str()), "{mirror:?} is not in {schema}");
        let property = arguments.as_object().and_then(|arguments| mirror.text(arguments));
        // An annotated property with annotated properties of its own was given an object.
        assert!(property.is_none_or(|text| text == mirror.header.as_str()));
    }
}

/// Arguments in which each annotated property holds the name of its header.
fn fill(schema: &Value, headers: &mut HashSet<String>) -> Value {
    let name = schema["x-mcp-header"].as_str();
    let header = name.map(|name| format!("mcp-param-{}", name.to_ascii_lowercase()));
    headers.extend(header.clone());
    let before = headers.len();
    let properties = schema["properties"].as_object().into_iter().flatten();
    let object = properties.map(|(key, property)| (key, fill(property, headers))).collect();
    header.filter(|_| headers.len() == before).map_or(object, Value::String)
}
