//! The HTTP headers of MCP, and how 2026-07-28 mirrors parts of a request into them.

use std::collections::HashSet;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use memchr::memmem::Finder;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{JsonObject, RawJson};

pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

const ANNOTATION: &str = "x-mcp-header";
/// Far more than a server takes, and far fewer than a `HeaderMap` holds.
const MAX_MIRRORS: usize = 256;
const BASE64_START: &str = "=?base64?";
const BASE64_END: &str = "?=";

/// Checks a header of the caller's. The value counts as a secret, so no error repeats it.
pub fn parse(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let invalid = |message: String| Error::new(ErrorKind::InvalidInput, message);
    let name = HeaderName::try_from(name).map_err(|_| {
        // A whole "Name: value" line given as the name holds the secret.
        let start = name.split([':', ' ', '=']).next().unwrap_or_default();
        invalid(format!("the header name that starts with {start:?} is not valid"))
    })?;
    let mut value = HeaderValue::try_from(value).map_err(|_| {
        invalid(format!("the value of header `{name}` has a line break or a control character"))
    })?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// Makes any text fit a header: as it is where that is safe, and otherwise in base64.
pub fn encode(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with(BASE64_START) && text.ends_with(BASE64_END));
    let value = if plain {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::try_from(format!("{BASE64_START}{}{BASE64_END}", BASE64_STANDARD.encode(text)))
    };
    // Both forms are printable ASCII, which is always accepted.
    value.unwrap_or(HeaderValue::from_static(""))
}

/// Undoes [`encode`]. `None` if the value is not validly encoded.
#[cfg(feature = "server")]
pub fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    match text.strip_prefix(BASE64_START).and_then(|rest| rest.strip_suffix(BASE64_END)) {
        Some(base64) => String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok(),
        None => Some(text.to_owned()),
    }
}

/// An argument of a tool that is mirrored into an `Mcp-Param-*` header.
#[derive(Debug, Clone, PartialEq)]
pub struct Mirror {
    pub header: HeaderName,
    path: Vec<String>,
}

impl Mirror {
    /// Finds the `x-mcp-header` annotations of an input schema, or says why one is invalid.
    pub fn find_all(schema: &RawJson) -> Result<Vec<Self>, String> {
        static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(ANNOTATION));
        let mut found = Vec::new();
        if FINDER.find(schema.as_str().as_bytes()).is_some() {
            let schema = schema.parse().map_err(|error| error.to_string())?;
            collect(&schema, Some(&mut Vec::new()), &mut found)?;
        }
        if found.len() > MAX_MIRRORS {
            return Err(format!("over {MAX_MIRRORS} arguments have an {ANNOTATION}"));
        }
        let mut headers = HashSet::new();
        match found.iter().find(|mirror| !headers.insert(&mirror.header)) {
            Some(twice) => Err(format!("`{}` is used twice", twice.header)),
            None => Ok(found),
        }
    }

    /// The text that the header carries for these arguments, if they have a value for it.
    pub fn text(&self, arguments: &JsonObject) -> Option<String> {
        let (first, rest) = self.path.split_first()?;
        match rest.iter().try_fold(arguments.get(first)?, |value, key| value.get(key))? {
            Value::String(text) => Some(text.clone()),
            Value::Bool(flag) => Some(flag.to_string()),
            // Rust writes a whole float without a fraction, as an integer parameter needs.
            Value::Number(number) if number.is_f64() => number.as_f64().map(|n| n.to_string()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }
}

/// Walks a schema. `path` is `None` once the way down has left the chain of `properties`.
fn collect(
    schema: &Value,
    mut path: Option<&mut Vec<String>>,
    found: &mut Vec<Mirror>,
) -> Result<(), String> {
    if let Value::Array(schemas) = schema {
        return schemas.iter().try_for_each(|schema| collect(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let named = value.as_object().into_iter().flatten();
        match (keyword.as_str(), path.as_deref_mut()) {
            (ANNOTATION, path) => found.push(mirror(schema, value, path.map(|p| p.as_slice()))?),
            ("properties", Some(path)) => {
                for (name, property) in named {
                    path.push(name.clone());
                    collect(property, Some(path), found)?;
                    path.pop();
                }
            }
            // The keys of these are names, which may happen to spell the annotation.
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                _,
            ) => {
                named.into_iter().try_for_each(|(_, schema)| collect(schema, None, found))?;
            }
            // These hold data, not schemas.
            ("default" | "const" | "enum" | "examples", _) => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn mirror(property: &Value, annotation: &Value, path: Option<&[String]>) -> Result<Mirror, String> {
    let invalid = |reason: &str| format!("{ANNOTATION} {annotation} {reason}");
    let path = path.filter(|path| !path.is_empty());
    let path = path.ok_or_else(|| invalid("is not on a chain of `properties`"))?;
    let name = annotation.as_str().filter(|name| !name.is_empty());
    let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    let header = header.ok_or_else(|| invalid("is not a header name"))?;

    let primitive = |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
    let allowed = match property.get("type") {
        Some(Value::Array(kinds)) => {
            kinds.iter().any(primitive) && kinds.iter().all(|k| primitive(k) || k == "null")
        }
        kind => kind.is_some_and(primitive),
    };
    if !allowed {
        return Err(invalid("is not on a string, an integer or a boolean"));
    }
    Ok(Mirror { header, path: path.to_vec() })
}
