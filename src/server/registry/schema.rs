//! Builders for the common shape of schema: an object of simple properties.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::protocol::{JsonObject, RawJson};

/// The JSON Schema of an object, with its properties in the order they were added.
///
/// Whatever takes one of these also takes any other schema, as a [`Value`] or [`RawJson`].
///
/// ```
/// # use mcp_dial::server::{JsonSchema, JsonSchemaProperty as Property};
/// let schema = JsonSchema::new()
///     .required("city", Property::string().description("Where to look"))
///     .optional("unit", Property::string().enum_values(["C", "F"]).default("C"))
///     .optional("days", Property::array(Property::integer()));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(tag = "type", rename = "object")]
#[must_use]
pub struct JsonSchema {
    #[serde(serialize_with = "in_order")]
    properties: Vec<(String, JsonSchemaProperty)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<String>,
}

fn in_order<S: Serializer>(
    properties: &[(String, JsonSchemaProperty)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(properties.iter().map(|(name, property)| (name, property)))
}

impl JsonSchema {
    /// An object with no properties yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a property that must be given, in place of any other of that name.
    pub fn required(self, name: &str, property: JsonSchemaProperty) -> Self {
        let mut schema = self.optional(name, property);
        schema.required.push(name.to_owned());
        schema
    }

    /// Adds a property that may be left out, in place of any other of that name.
    pub fn optional(mut self, name: &str, property: JsonSchemaProperty) -> Self {
        self.required.retain(|other| other != name);
        self.properties.retain(|(other, _)| other != name);
        self.properties.push((name.to_owned(), property));
        self
    }
}

impl From<JsonSchema> for RawJson {
    fn from(schema: JsonSchema) -> Self {
        // Strings and `Value`s always encode.
        Self::new(&schema).unwrap_or_else(|_| Value::Null.into())
    }
}

/// One property of a [`JsonSchema`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[must_use]
pub struct JsonSchemaProperty(JsonObject);

impl JsonSchemaProperty {
    /// Text.
    pub fn string() -> Self {
        Self::of_type("string")
    }

    /// Any number.
    pub fn number() -> Self {
        Self::of_type("number")
    }

    /// A whole number.
    pub fn integer() -> Self {
        Self::of_type("integer")
    }

    /// True or false.
    pub fn boolean() -> Self {
        Self::of_type("boolean")
    }

    /// A list of `items`.
    pub fn array(items: Self) -> Self {
        Self::of_type("array").keyword("items", items.0)
    }

    /// A nested object.
    pub fn object(schema: JsonSchema) -> Self {
        let object = Self::of_type("object").keyword("required", schema.required);
        let properties = schema.properties.into_iter().map(|(name, value)| (name, json!(value)));
        object.keyword("properties", properties.collect::<JsonObject>())
    }

    /// Says what the property means.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.keyword("description", description.into())
    }

    /// Allows only these values.
    pub fn enum_values(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.keyword("enum", Value::from_iter(values))
    }

    /// Tells callers what leaving it out means. The handler still sees it as absent.
    pub fn default(self, value: impl Into<Value>) -> Self {
        self.keyword("default", value)
    }

    /// Sets any other keyword, such as `minimum` or `x-mcp-header`.
    pub fn keyword(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.to_owned(), value.into());
        self
    }

    fn of_type(name: &str) -> Self {
        Self(JsonObject::new()).keyword("type", name)
    }
}
