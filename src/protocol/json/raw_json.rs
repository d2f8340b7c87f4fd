//! JSON that stays text.

use std::fmt::{self, Write};

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// JSON that is kept as text until it is asked for, so that its numbers keep every digit. Schemas
/// and structured results are held like this.
///
/// Encode what holds one with [`RawJson::new`] or `serde_json::to_string`. `json!` and `to_value` go
/// through a [`Value`], which rounds long numbers and cannot hold `1e999`.
///
/// `{}` prints the text as it is, and `{:#}` indents it.
///
/// ```
/// # use mcp_dial::protocol::RawJson;
/// let json: RawJson = serde_json::from_str("[100000000000000000001]")?;
/// assert_eq!(json.parse::<Vec<u128>>()?, [100000000000000000001]);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct RawJson(Box<RawValue>);

impl RawJson {
    /// Encodes a value.
    pub fn new(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(value).map(Self)
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Decodes the text, into a type of your own or into a [`Value`]. A `Value` rounds the numbers
    /// that do not fit in 64 bits.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    pub(super) fn as_raw(&self) -> &RawValue {
        &self.0
    }

    /// Whether it reaches the depth at which serde_json refuses to parse.
    pub(super) fn is_too_deep(&self) -> bool {
        const LIMIT: usize = 128;
        let mut depth = 0;
        let reaches_limit = |token| {
            depth += usize::from(matches!(token, "{" | "["));
            depth -= usize::from(matches!(token, "}" | "]"));
            depth >= LIMIT
        };
        memchr::memchr2_iter(b'{', b'[', self.as_str().as_bytes()).nth(LIMIT - 1).is_some()
            && self.tokens().any(reaches_limit)
    }

    /// The strings, numbers, words and punctuation marks, without the spacing between them.
    pub(crate) fn tokens(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.as_str();
        std::iter::from_fn(move || {
            rest = rest.trim_ascii_start();
            let mut is_escaped = true;
            let ends_string = |byte: u8| {
                let was_escaped = std::mem::take(&mut is_escaped);
                is_escaped = byte == b'\\' && !was_escaped;
                byte == b'"' && !was_escaped
            };
            let length = match rest.bytes().next()? {
                b'"' => rest.bytes().position(ends_string)? + 1,
                b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
                _ => rest.find([',', '}', ']', ' ', '\t', '\r', '\n']).unwrap_or(rest.len()),
            };
            let token;
            (token, rest) = rest.split_at_checked(length)?;
            Some(token)
        })
    }

    /// The numbers that a [`Value`] may round, in sorted order.
    pub(crate) fn long_numbers(&self) -> Vec<&str> {
        let is_long = |token: &&str| !token.starts_with('"') && token.len() > f64::DIGITS as usize;
        let mut numbers = Vec::from_iter(self.tokens().filter(is_long));
        numbers.sort_unstable();
        numbers
    }

    fn write_indented(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Deeper levels are not indented further, or the output would grow quadratically.
        const DEEPEST: usize = 64;
        let (mut depth, mut previous) = (0, "");
        for token in self.tokens() {
            let (follows_opening, closes) =
                (matches!(previous, "{" | "["), matches!(token, "}" | "]"));
            depth = depth + usize::from(follows_opening) - usize::from(closes);
            if previous == "," || follows_opening != closes {
                write!(f, "\n{:1$}", "", 2 * depth.min(DEEPEST))?;
            } else if previous == ":" {
                f.write_char(' ')?;
            }
            f.write_str(token)?;
            previous = token;
        }
        Ok(())
    }
}

impl From<Value> for RawJson {
    fn from(value: Value) -> Self {
        // Encoding a `Value` cannot fail.
        Self::new(&value).unwrap_or_default()
    }
}

impl From<Box<RawValue>> for RawJson {
    fn from(raw: Box<RawValue>) -> Self {
        Self(raw)
    }
}

/// Spacing and the order of members do not count.
impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
            || other.parse::<Value>().is_ok_and(|value| *self == value)
                && self.long_numbers() == other.long_numbers()
    }
}

impl PartialEq<Value> for RawJson {
    fn eq(&self, other: &Value) -> bool {
        self.parse::<Value>().is_ok_and(|value| value == *other)
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() { self.write_indented(f) } else { f.write_str(self.as_str()) }
    }
}

/// Where serde has no text to give, as inside a flattened field or an untagged enum, this goes
/// through a [`Value`].
impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(AnySource(deserializer)).map(Self)
    }
}

/// `RawValue` asks for a newtype with a special name. serde_json answers with the text in a map,
/// and every other deserializer with the newtype's contents.
struct AnySource<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for AnySource<D> {
    type Error = D::Error;

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(name, TextOrValue(name, visitor))
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct TextOrValue<V>(&'static str, V);

impl<'de, V: Visitor<'de>> Visitor<'de> for TextOrValue<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, text: A) -> Result<V::Value, A::Error> {
        self.1.visit_map(text)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, contents: D) -> Result<V::Value, D::Error> {
        let value = Value::deserialize(contents)?;
        value.deserialize_newtype_struct(self.0, self.1).map_err(de::Error::custom)
    }
}
