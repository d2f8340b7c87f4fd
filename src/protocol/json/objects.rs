//! Decodes the objects and the tagged unions of `macros.rs`.
//!
//! Serde's `flatten` and `tag` would do the same, but they buffer members in a form that rounds
//! long numbers.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, DeserializeSeed, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{ExactObject, Kept, RawJson};

#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Decodes the fields of the struct `T`, and beside them the members that it has no field for.
pub(crate) fn fields_and_extra<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<(T, ExactObject), D::Error> {
    deserializer.deserialize_map(ObjectVisitor(PhantomData))
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = (T, ExactObject);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let mut extra = ExactObject::new();
        let known = KnownMembers { map, extra: &mut extra, fields: &[], current: "" };
        Ok((T::deserialize(known)?, extra))
    }
}

/// Shows a struct only its own fields, and puts the other members in `extra`.
struct KnownMembers<'a, A> {
    map: A,
    extra: &'a mut ExactObject,
    fields: &'static [&'static str],
    current: &'static str,
}

impl<'de, A: MapAccess<'de>> Deserializer<'de> for KnownMembers<'_, A> {
    type Error = A::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_map(Self { fields, ..self })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for KnownMembers<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(Text(name)) = self.map.next_key()? {
            if let Some(field) = self.fields.iter().find(|field| **field == name) {
                self.current = field;
                return seed.deserialize(field.into_deserializer()).map(Some);
            }
            self.extra.insert_raw(name.into_owned(), self.map.next_value::<Kept>()?.0);
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        let name_member = |cause| de::Error::custom(format_args!("in `{}`: {cause}", self.current));
        self.map.next_value_seed(seed).map_err(name_member)
    }
}

/// A union of objects that are told apart by their `type` member.
pub(crate) trait Tagged: Sized {
    /// Decodes the members other than `type`.
    fn variant<'de, D: Deserializer<'de>>(tag: &str, members: D) -> Result<Self, D::Error>;
}

pub(crate) struct TaggedVisitor<T>(pub PhantomData<T>);

impl<'de, T: Tagged> Visitor<'de> for TaggedVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a `type`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        // The tag mostly comes first. Otherwise the members are held until it is known.
        let (mut held, mut tag) = (Vec::new(), None);
        while let Some(Text(name)) = map.next_key()? {
            match &*name {
                "type" if held.is_empty() => {
                    let Text(tag) = map.next_value()?;
                    return T::variant(&tag, MapAccessDeserializer::new(map));
                }
                "type" => tag = Some(map.next_value::<Text>()?.0),
                "text" => held.push((name, Held::Text(map.next_value()?))),
                _ => held.push((name, Held::Json(map.next_value()?))),
            }
        }
        let tag = tag.ok_or_else(|| de::Error::missing_field("type"))?;
        let held = held.iter_mut().map(|(name, value)| (&**name, value));
        T::variant(&tag, MapDeserializer::new(held)).map_err(de::Error::custom)
    }
}

/// A member that came before the tag.
enum Held {
    /// A block's text can be huge, so it is parsed only once.
    Text(Value),
    Json(RawJson),
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for &'de mut Held {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! forward_to_held {
    ($($method:ident($($name:ident)?))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: &'static str,)? visitor: V) -> serde_json::Result<V::Value> {
            match self {
                Held::Text(text) => text.take().$method($($name,)? visitor),
                Held::Json(json) => json.as_raw().$method($($name,)? visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &'de mut Held {
    type Error = serde_json::Error;

    forward_to_held! {
        deserialize_any() deserialize_option() deserialize_newtype_struct(name)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
