//! The second try at data that a strict parse has refused. All tolerance for wrong shapes is here.
//!
//! It rewrites the JSON text, and leaves alone every part that can be read. What cannot moves into
//! its object's [`UNREADABLE`] member. Well-formed data never comes here.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::{JsonObject, RawJson};

const UNREADABLE: &str = "mcp-dial/unreadable";

pub(crate) trait Lenient: DeserializeOwned {
    /// A required list is its object's payload: without it, the object cannot be read either.
    const IS_LIST: bool = false;

    /// Rewrites `json`, which does not decode as this type, if it has one plain meaning.
    fn mend(_json: &str) -> Option<Mended> {
        None
    }

    /// JSON that decodes as this type.
    fn readable(json: &str) -> Option<Mended> {
        let decodes = |json: &str| strict::<Self>(json).is_some();
        if decodes(json) {
            Some(json.into())
        } else {
            Self::mend(json).filter(|m| decodes(&m.json))
        }
    }
}

pub(crate) struct Mended {
    json: String,
    /// What had to go, such as some entries of a list.
    left_out: Option<Value>,
}

type Mend = fn(&str) -> Option<Mended>;

impl From<&str> for Mended {
    fn from(json: &str) -> Self {
        Self { json: json.to_owned(), left_out: None }
    }
}

pub(crate) fn parse<T: Lenient>(json: &str) -> Option<T> {
    strict(json).or_else(|| strict(&T::mend(json)?.json))
}

/// Reads from text as the first try does, so that both share their code.
fn strict<T: DeserializeOwned>(json: &str) -> Option<T> {
    serde_json::from_str(json).ok()
}

/// As a value or, where not even that can be read, as its text.
fn as_received(json: &str) -> Value {
    strict(json).unwrap_or_else(|| json.into())
}

pub(crate) struct Field {
    name: &'static str,
    readable: Mend,
    is_optional: bool,
    is_payload: bool,
}

impl Field {
    pub fn required<T: Lenient>(name: &'static str) -> Self {
        Self { name, readable: T::readable, is_optional: false, is_payload: T::IS_LIST }
    }

    pub fn optional<T: Lenient>(name: &'static str) -> Self {
        Self { name, readable: T::readable, is_optional: true, is_payload: false }
    }

    fn wire_name(&self) -> String {
        let mut words = self.name.split('_');
        let first = words.next().unwrap_or_default();
        let first = if first == "meta" { "_meta" } else { first };
        words.fold(first.to_owned(), |name, word| {
            let (initial, rest) = word.split_at(1);
            name + &initial.to_uppercase() + rest
        })
    }
}

/// Of a member that is written twice, the last counts.
pub(crate) fn mend_object(json: &str, type_name: &str, fields: &[Field]) -> Option<Mended> {
    let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) else {
        return JsonObject::mend(json).filter(|_| fields.iter().all(|field| field.is_optional));
    };
    let mut members =
        BTreeMap::from_iter(members.into_iter().map(|(name, json)| (name, json.get().to_owned())));
    let mut unreadable = JsonObject::new();
    for field in fields {
        let name = field.wire_name();
        let Some(json) = members.get(&name).filter(|json| *json != "null") else { continue };
        let left_out = match (field.readable)(json) {
            Some(Mended { json, left_out }) => {
                members.insert(name.clone(), json);
                left_out
            }
            None if field.is_payload => return None,
            None => members.remove(&name).map(|json| as_received(&json)),
        };
        if let Some(left_out) = left_out {
            tracing::warn!(object = type_name, member = name, "left out what cannot be read");
            unreadable.insert(name, left_out);
        }
    }
    if !unreadable.is_empty() {
        members.insert(UNREADABLE.into(), Value::from(unreadable).to_string());
    }
    let members = members.into_iter().map(|(name, json)| format!("{}:{json}", Value::from(name)));
    Some(format!("{{{}}}", Vec::from_iter(members).join(",")).as_str().into())
}

pub(crate) fn mend_tagged(json: &str, variants: &[(&str, Mend)]) -> Option<Mended> {
    // A string where a block belongs can only be text.
    if json.starts_with('"') {
        return Some(format!(r#"{{"type":"text","text":{json}}}"#).as_str().into());
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    let tag: String = strict(members.get("type")?.get())?;
    variants.iter().find(|(name, _)| *name == tag).and_then(|(_, mend)| mend(json))
}

fn mend_list(json: &str, readable: Mend) -> Option<Mended> {
    let entries: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for entry in entries {
        match readable(entry.get()) {
            Some(entry) => kept.push(entry.json),
            None => left_out.push(as_received(entry.get())),
        }
    }
    let left_out = (!left_out.is_empty()).then(|| left_out.into());
    Some(Mended { json: format!("[{}]", kept.join(",")), left_out })
}

impl<T: Lenient> Lenient for Vec<T> {
    const IS_LIST: bool = true;

    fn mend(json: &str) -> Option<Mended> {
        match json.as_bytes() {
            // Lua writes an empty list so.
            b"{}" => Some("[]".into()),
            [b'"', ..] => T::mend(json).map(|only| format!("[{}]", only.json).as_str().into()),
            _ => mend_list(json, T::readable),
        }
    }
}

impl Lenient for JsonObject {
    /// PHP writes an empty map as a list, and some servers declare a capability as `true` or as a
    /// list of what they have.
    fn mend(json: &str) -> Option<Mended> {
        let left_out = (!matches!(json, "[]" | "true")).then(|| as_received(json));
        (json == "true" || json.starts_with('[')).then(|| Mended { left_out, .."{}".into() })
    }
}

impl Lenient for bool {
    /// Taking `"isError": "true"` for absent would turn a failure into a success.
    fn mend(json: &str) -> Option<Mended> {
        match json.trim_matches('"').to_lowercase().as_str() {
            "true" | "1" => Some("true".into()),
            "false" | "0" => Some("false".into()),
            _ => None,
        }
    }
}

impl Lenient for String {
    /// Taking `"nextCursor": 2` for absent would cut a listing short.
    fn mend(json: &str) -> Option<Mended> {
        strict::<f64>(json).map(|_| format!("\"{json}\"").as_str().into())
    }
}

impl Lenient for u64 {
    /// Counts are read by `json::count`, which takes any number.
    fn readable(json: &str) -> Option<Mended> {
        f64::readable(json)
    }
}

impl<T: Lenient> Lenient for Box<T> {
    fn mend(json: &str) -> Option<Mended> {
        T::mend(json)
    }
}

impl<T: Lenient> Lenient for BTreeMap<String, T> {
    fn mend(json: &str) -> Option<Mended> {
        JsonObject::mend(json)
    }
}

impl Lenient for i64 {}
impl Lenient for f64 {}
impl Lenient for Value {}
impl Lenient for RawJson {}
