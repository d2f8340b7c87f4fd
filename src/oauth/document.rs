//! Lenient reading of metadata, registrations and tokens. Providers mix up JSON's types, so each
//! member is converted where that has one meaning, and otherwise counts as absent.

use serde_json::Value;

use crate::protocol::JsonObject;

/// The members of a response's body. It is empty if the body cannot be read.
#[derive(Default)]
pub(super) struct Document(JsonObject);

impl Document {
    /// Reads a JSON object, or a form such as GitHub's token endpoint sends. The decoder's error is
    /// dropped, since it may quote a token.
    pub fn parse(body: &[u8]) -> Self {
        let body = body.trim_ascii();
        Self(serde_json::from_slice(body).unwrap_or_else(|_| {
            let is_form = body.iter().all(|byte| byte.is_ascii_graphic() && *byte != b'<');
            let fields = url::form_urlencoded::parse(if is_form { body } else { &[] });
            fields.map(|(name, value)| (name.into_owned(), value.into())).collect()
        }))
    }

    /// A string that is not empty, a number, or a list of one of these.
    pub fn text(&self, name: &str) -> Option<String> {
        match self.0.get(name)? {
            Value::Array(items) if items.len() == 1 => items.first().and_then(as_text),
            value => as_text(value),
        }
    }

    /// A list, or a string with spaces between its items.
    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        match self.0.get(name)? {
            Value::Array(items) => Some(items.iter().filter_map(as_text).collect()),
            Value::String(text) => Some(text.split_whitespace().map(str::to_owned).collect()),
            _ => None,
        }
    }

    /// A list whose items are left as they are.
    #[cfg(feature = "server")]
    pub fn objects(&self, name: &str) -> Option<Vec<Value>> {
        self.0.get(name)?.as_array().cloned()
    }

    pub fn list_has(&self, name: &str, item: &str) -> bool {
        self.list(name).is_some_and(|items| items.iter().any(|it| it == item))
    }

    /// A number of seconds. Zero means "no limit" to many providers, and counts as absent.
    pub fn seconds(&self, name: &str) -> Option<u64> {
        let seconds: f64 = self.text(name)?.trim().parse().ok()?;
        Some(seconds as u64).filter(|&seconds| seconds > 0)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
            || self.text(name).is_some_and(|text| text == "1" || text.eq_ignore_ascii_case("true"))
    }
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
