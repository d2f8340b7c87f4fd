//! The second try at data that a strict parse has refused. All tolerance for wrong shapes is here.
//!
//! It rewrites the JSON text, and leaves alone every part that can be read. What cannot moves into
//! its object's [`UNREADABLE`] member, unless it is a block of content or [`DECISIVE`].
//! Well-formed data never comes here.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{ExactObject, JsonObject, RawJson};

pub(crate) const UNREADABLE: &str = "mcp-dial/unreadable";

/// The members that decide an outcome. Leaving out any part of one would give a wrong result, so
/// its object cannot be read either.
#[rustfmt::skip]
const DECISIVE: &[&str] = &[
    "blob", "contents", "error", "inputRequests", "messages", "mode", "nextCursor", "text", "url",
];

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
    left_out: Option<String>,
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
pub(super) fn as_received(json: &str) -> Value {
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
    let mut unreadable = BTreeMap::new();
    for field in fields {
        let name = field.wire_name();
        let Some(json) = members.get(&name).filter(|json| *json != "null") else { continue };
        let is_decisive = DECISIVE.contains(&name.as_str());
        // Whatever else a server puts in `isError`, such as the reason, it reports no success.
        let failure = || Mended { left_out: Some(json.clone()), .."true".into() };
        let left_out = match (field.readable)(json).or_else(|| (name == "isError").then(failure)) {
            Some(Mended { left_out: Some(_), .. }) | None if is_decisive => return None,
            Some(Mended { json, left_out }) => {
                members.insert(name.clone(), json);
                left_out
            }
            None if field.is_payload => return None,
            None => members.remove(&name),
        };
        if let Some(left_out) = left_out {
            tracing::warn!(object = type_name, member = name, "left out what cannot be read");
            unreadable.insert(name, left_out);
        }
    }
    if !unreadable.is_empty() {
        members.insert(UNREADABLE.into(), write_object(unreadable));
    }
    Some(write_object(members).as_str().into())
}

fn write_object(members: BTreeMap<String, String>) -> String {
    let members = members.into_iter().map(|(name, json)| format!("{}:{json}", Value::from(name)));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

/// What cannot be mended is wrapped, so that it keeps its place.
pub(crate) fn mend_tagged<T: Lenient>(json: &str, variants: &[(&str, Mend)]) -> Mended {
    let mend = || {
        // A string where a block belongs can only be text.
        if json.starts_with('"') {
            return Some(format!(r#"{{"type":"text","text":{json}}}"#).as_str().into());
        }
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        let tag: String = strict(members.get("type")?.get())?;
        variants.iter().find(|(name, _)| *name == tag).and_then(|(_, mend)| mend(json))
    };
    mend().filter(|mended| strict::<T>(&mended.json).is_some()).unwrap_or_else(|| {
        tracing::warn!("a block of content cannot be read");
        format!(r#"{{"type":"{UNREADABLE}","sent":{json}}}"#).as_str().into()
    })
}

/// Undoes the wrapping of [`mend_tagged`].
pub(crate) fn unwrap_unreadable<'de, D: Deserializer<'de>>(
    members: D,
) -> Result<RawJson, D::Error> {
    #[derive(Deserialize)]
    struct Wrapped {
        #[serde(deserialize_with = "super::kept")]
        sent: RawJson,
    }
    Wrapped::deserialize(members).map(|wrapped| wrapped.sent)
}

fn mend_list(json: &str, readable: Mend) -> Option<Mended> {
    let entries: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for entry in entries {
        match readable(entry.get()) {
            Some(entry) => kept.push(entry.json),
            None => left_out.push(entry.get()),
        }
    }
    let left_out = (!left_out.is_empty()).then(|| format!("[{}]", left_out.join(",")));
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
        let left_out = (!matches!(json, "[]" | "true")).then(|| json.to_owned());
        (json == "true" || json.starts_with('[')).then(|| Mended { left_out, .."{}".into() })
    }
}

impl Lenient for ExactObject {
    fn mend(json: &str) -> Option<Mended> {
        JsonObject::mend(json)
    }
}

impl Lenient for bool {
    fn mend(json: &str) -> Option<Mended> {
        match json.trim_matches('"').to_lowercase().as_str() {
            "true" | "1" | "1.0" => Some("true".into()),
            "false" | "0" | "0.0" => Some("false".into()),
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

/// Mends the Unicode of JSON that stays text, so that whoever parses it later can.
pub(crate) fn with_whole_characters(json: RawJson) -> RawJson {
    let may_be_broken = json.as_str().contains("\\u");
    let mended = may_be_broken.then(|| repair(json.as_str().as_bytes())).flatten();
    mended.and_then(|mended| serde_json::from_slice(&mended).ok()).unwrap_or(json)
}

/// Replaces invalid UTF-8 and escaped halves of surrogate pairs, which come of cutting text at a
/// fixed length. `None` if there are neither.
pub(crate) fn repair(json: &[u8]) -> Option<Vec<u8>> {
    let mut text = match String::from_utf8_lossy(json) {
        Cow::Borrowed(_) => Cow::Borrowed(json),
        Cow::Owned(mended) => Cow::Owned(mended.into_bytes()),
    };
    let mut at = 0;
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match (code_unit(&text, at), code_unit(&text, at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                text.to_mut().get_mut(at..at + 6)?.copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    matches!(text, Cow::Owned(_)).then(|| text.into_owned())
}

/// The value of the `\uXXXX` escape at `at`.
fn code_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
