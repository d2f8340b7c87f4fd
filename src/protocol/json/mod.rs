//! How protocol data is read from JSON and written to it. This file has the readers and writers
//! that fields share.

#[macro_use]
mod macros;

mod exact_object;
pub(crate) mod lenient;
pub(super) mod objects;
mod raw_json;

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::{Number, Value};

pub use self::exact_object::ExactObject;
use self::lenient::with_whole_characters;
pub use self::raw_json::RawJson;

/// A JSON object.
pub type JsonObject = serde_json::Map<String, Value>;

/// JSON from the other side that stays text, and that whoever gets it can parse: its Unicode is
/// mended, and it is refused if it is nested too deeply.
pub(crate) struct Kept(pub RawJson);

impl<'de> Deserialize<'de> for Kept {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = RawJson::deserialize(deserializer)?;
        if json.is_too_deep() {
            return Err(de::Error::custom("recursion limit exceeded"));
        }
        Ok(Self(with_whole_characters(json)))
    }
}

pub(crate) fn kept<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RawJson, D::Error> {
    Kept::deserialize(deserializer).map(|Kept(json)| json)
}

pub(crate) fn optional_kept<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<RawJson>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(|Kept(json)| json))
}

/// Reads `null` as the empty value. Go servers send it for an empty list.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads an object as a list, since a [`JsonObject`] sorts its members.
pub(crate) fn members_in_order<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<(String, T)>, D::Error> {
    struct InOrder<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for InOrder<T> {
        type Value = Vec<(String, T)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    deserializer.deserialize_map(InOrder(PhantomData))
}

/// Reads a count that may have a fraction or a sign. Below zero counts as zero.
pub(crate) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::deserialize(deserializer)?.as_ref().and_then(as_count))
}

pub(crate) fn as_count(number: &Number) -> Option<u64> {
    number.as_u64().or_else(|| number.as_f64().map(|float| float as u64))
}

/// Writes a whole number without a fraction, as it most likely arrived.
pub(crate) fn number<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    const EXACT_UP_TO: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    if value.fract() == 0.0 && value.abs() <= EXACT_UP_TO {
        serializer.serialize_i64(*value as i64)
    } else {
        serializer.serialize_f64(*value)
    }
}

pub(crate) fn optional_number<S: Serializer>(
    value: &Option<f64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match value {
        Some(value) => number(value, serializer),
        None => serializer.serialize_none(),
    }
}
