//! A JSON object that can be read and changed, and still passes its numbers on whole.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::lenient::as_received;
use super::{JsonObject, Kept, RawJson};

/// A [`JsonObject`], to which it derefs, that remembers how its numbers were written.
///
/// A [`Value`] rounds a number that does not fit in 64 bits. A member that you have not changed is
/// encoded again with every digit, and [`parse`](Self::parse) reads it whole.
///
/// ```
/// # use mcp_dial::protocol::ExactObject;
/// let mut meta: ExactObject = serde_json::from_str(r#"{"id":100000000000000000001}"#)?;
/// meta.insert("seen".into(), true.into());
/// assert_eq!(serde_json::to_string(&meta)?, r#"{"id":100000000000000000001,"seen":true}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct ExactObject {
    values: JsonObject,
    /// The text of each member that a `Value` may not hold exactly. Few objects have one, and
    /// every protocol type holds an object, so this is kept small.
    #[expect(clippy::box_collection)]
    texts: Option<Box<BTreeMap<String, RawJson>>>,
}

impl ExactObject {
    /// An empty object.
    pub fn new() -> Self {
        Self::default()
    }

    /// Decodes the object into a type of your own, from its numbers as they were written.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        if self.texts.is_none() {
            return T::deserialize(&self.values);
        }
        RawJson::new(self)?.parse()
    }

    /// One member, with its numbers as they were written.
    pub fn get_raw(&self, name: &str) -> Option<RawJson> {
        let value = self.values.get(name)?;
        Some(self.unchanged_text(name, value).cloned().unwrap_or_else(|| value.clone().into()))
    }

    /// The members, with their numbers as they were written.
    pub fn raw_members(&self) -> impl Iterator<Item = (String, RawJson)> {
        self.keys().filter_map(|name| Some((name.clone(), self.get_raw(name)?)))
    }

    /// Adds or replaces a member, whose numbers keep their digits.
    pub fn insert_raw(&mut self, name: String, json: RawJson) {
        let parsed = json.parse::<Value>();
        let is_exact = parsed.as_ref().is_ok_and(|value| !has_float(value));
        let value = parsed.unwrap_or_else(|_| as_received(json.as_str()));
        if !is_exact {
            self.texts.get_or_insert_default().insert(name.clone(), json);
        } else if let Some(texts) = &mut self.texts {
            texts.remove(&name);
        }
        self.values.insert(name, value);
    }

    /// Joins decoded members to the text that they were decoded from.
    #[cfg(feature = "server")]
    pub(crate) fn with_text(values: JsonObject, text: &str) -> Self {
        let exact = values.values().any(has_float).then(|| serde_json::from_str(text).ok());
        exact.flatten().unwrap_or_else(|| values.into())
    }

    fn unchanged_text(&self, name: &str, value: &Value) -> Option<&RawJson> {
        self.texts.as_ref()?.get(name).filter(|text| as_received(text.as_str()) == *value)
    }
}

/// An integer that is too large becomes a float too.
fn has_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64(),
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        _ => false,
    }
}

impl Deref for ExactObject {
    type Target = JsonObject;

    fn deref(&self) -> &JsonObject {
        &self.values
    }
}

impl DerefMut for ExactObject {
    fn deref_mut(&mut self) -> &mut JsonObject {
        &mut self.values
    }
}

impl From<JsonObject> for ExactObject {
    fn from(values: JsonObject) -> Self {
        Self { values, texts: None }
    }
}

impl From<ExactObject> for JsonObject {
    fn from(object: ExactObject) -> Self {
        object.values
    }
}

impl From<ExactObject> for Value {
    fn from(object: ExactObject) -> Self {
        object.values.into()
    }
}

impl FromIterator<(String, Value)> for ExactObject {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(members: I) -> Self {
        JsonObject::from_iter(members).into()
    }
}

impl FromIterator<(String, RawJson)> for ExactObject {
    fn from_iter<I: IntoIterator<Item = (String, RawJson)>>(members: I) -> Self {
        let mut object = Self::new();
        members.into_iter().for_each(|(name, json)| object.insert_raw(name, json));
        object
    }
}

impl<'a> IntoIterator for &'a ExactObject {
    type Item = (&'a String, &'a Value);
    type IntoIter = serde_json::map::Iter<'a>;

    fn into_iter(self) -> Self::IntoIter {
        self.values.iter()
    }
}

impl PartialEq for ExactObject {
    fn eq(&self, other: &Self) -> bool {
        let mut names = self.texts.iter().chain(&other.texts).flat_map(|texts| texts.keys());
        self.values == other.values && names.all(|name| self.get_raw(name) == other.get_raw(name))
    }
}

impl fmt::Debug for ExactObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.values.fmt(f)
    }
}

impl Serialize for ExactObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.len()))?;
        for (name, value) in self {
            match self.unchanged_text(name, value) {
                Some(text) => map.serialize_entry(name, text)?,
                None => map.serialize_entry(name, value)?,
            }
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for ExactObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = ExactObject;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ExactObject, A::Error> {
                let mut object = ExactObject::new();
                while let Some((name, Kept(json))) = map.next_entry()? {
                    object.insert_raw(name, json);
                }
                Ok(object)
            }
        }

        deserializer.deserialize_map(Members)
    }
}
