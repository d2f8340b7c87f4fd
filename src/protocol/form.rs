//! The fields of an elicitation's form, as a host needs them to draw it and to check the answer.

use serde::Deserialize;
use serde_json::{Number, Value};

use super::{ExactObject, RawJson, json};

/// One field of a form. See [`ElicitRequest::fields`](super::ElicitRequest::fields).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FormField {
    /// The key of its value in the answer.
    pub name: String,
    /// A name to show to people.
    pub title: Option<String>,
    /// What belongs in it.
    pub description: Option<String>,
    /// Whether an accepted form must have a value for it.
    pub required: bool,
    /// The value that is sent if the answer leaves the field out.
    pub default: Option<RawJson>,
    /// What it takes.
    pub kind: FieldKind,
    /// Its JSON Schema, for keywords outside the specification.
    pub schema: RawJson,
}

/// What a [`FormField`] takes. Bounds are inclusive.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum FieldKind {
    /// A string.
    #[non_exhaustive]
    Text {
        /// The fewest characters.
        min_length: Option<u64>,
        /// The most characters.
        max_length: Option<u64>,
        /// `email`, `uri`, `date` or `date-time`.
        format: Option<String>,
    },
    /// A number.
    #[non_exhaustive]
    Number {
        /// Whether it must be whole.
        integer: bool,
        /// The least value.
        minimum: Option<f64>,
        /// The greatest value.
        maximum: Option<f64>,
    },
    /// Yes or no.
    Boolean,
    /// The value of one choice.
    #[non_exhaustive]
    OneOf {
        /// What to choose from.
        choices: Vec<Choice>,
    },
    /// A list with the values of several choices.
    #[non_exhaustive]
    ManyOf {
        /// What to choose from.
        choices: Vec<Choice>,
        /// The fewest to choose.
        min_items: Option<u64>,
        /// The most to choose.
        max_items: Option<u64>,
    },
    /// Something that the specification does not allow in a form. Any value is sent as it is.
    Other,
}

/// One of the values that a field offers.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// What is sent. The specification allows only strings.
    pub value: Value,
    /// What is shown: its title, or else its value.
    pub title: String,
}

impl FormField {
    /// The fields of a form's schema, in order.
    pub(super) fn all_of(form: &RawJson) -> Vec<Self> {
        #[derive(Deserialize)]
        struct Form {
            #[serde(deserialize_with = "json::members_in_order")]
            properties: Vec<(String, RawJson)>,
            #[serde(default)]
            required: Value,
        }
        let Ok(Form { properties, required }) = form.parse() else { return Vec::new() };
        let required: std::collections::BTreeSet<_> =
            entries(&required).filter_map(Value::as_str).collect();
        let field = |(name, schema): (String, RawJson)| {
            let keywords: ExactObject = schema.parse().unwrap_or_default();
            let default = keywords.get_raw("default").filter(|json| json.as_str() != "null");
            let keywords = Value::from(keywords);
            Self {
                title: text(&keywords, "title"),
                description: text(&keywords, "description"),
                required: required.contains(name.as_str()),
                kind: FieldKind::of(&keywords),
                name,
                default,
                schema,
            }
        };
        properties.into_iter().map(field).collect()
    }

    /// The value that a person means by `typed`, checked. A boolean is `y`, `yes`, `true` or their
    /// opposites. A choice is its value, its title or its number from 1, and commas part several.
    /// The error is a sentence to show to that person.
    pub fn parse(&self, typed: &str) -> Result<Value, String> {
        let word = typed.trim();
        let value = match &self.kind {
            FieldKind::Text { .. } => typed.into(),
            FieldKind::Number { .. } => number(word)?.into(),
            FieldKind::Boolean => match word.to_lowercase().as_str() {
                "y" | "yes" | "true" => true.into(),
                "n" | "no" | "false" => false.into(),
                _ => return Err("It must be yes or no.".into()),
            },
            FieldKind::OneOf { choices } => choose(choices, word)?,
            FieldKind::ManyOf { choices, .. } => {
                let words = word.split(',').map(str::trim).filter(|word| !word.is_empty());
                words.map(|word| choose(choices, word)).collect::<Result<_, _>>()?
            }
            FieldKind::Other => word.parse().unwrap_or_else(|_| typed.into()),
        };
        self.check(&value).map(|()| value)
    }

    /// Checks a value against the field's type, bounds and choices, as the client does before it
    /// sends an answer. The error is a sentence to show to a person, and does not repeat the value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let float = |count: &Option<u64>| count.map(|count| count as f64);
        match &self.kind {
            FieldKind::Text { min_length, max_length, format } => {
                let text = value.as_str().ok_or("It must be text.")?;
                let length = text.chars().count() as f64;
                within(length, float(min_length), float(max_length), "Its length")?;
                format.as_deref().map_or(Ok(()), |format| check_format(text, format))
            }
            FieldKind::Number { integer, minimum, maximum } => {
                let number = value.as_f64().ok_or("It must be a number.")?;
                if *integer && number.fract() != 0.0 {
                    return Err("It must be a whole number.".into());
                }
                within(number, *minimum, *maximum, "It")
            }
            FieldKind::Boolean if value.is_boolean() => Ok(()),
            FieldKind::Boolean => Err("It must be true or false.".into()),
            FieldKind::OneOf { choices } => check_choice(choices, value),
            FieldKind::ManyOf { choices, min_items, max_items } => {
                let chosen = value.as_array().ok_or("It must be a list.")?;
                chosen.iter().try_for_each(|value| check_choice(choices, value))?;
                within(
                    chosen.len() as f64,
                    float(min_items),
                    float(max_items),
                    "The number of choices",
                )
            }
            FieldKind::Other => Ok(()),
        }
    }
}

impl FieldKind {
    fn of(schema: &Value) -> Self {
        let count = |keyword| schema.get(keyword)?.as_number().and_then(json::as_count);
        let bound = |keyword| schema.get(keyword)?.as_f64();
        let (choices, items) = (choices_of(schema), schema.get("items").map(choices_of));
        match (schema.get("type").and_then(Value::as_str), items) {
            _ if !choices.is_empty() => Self::OneOf { choices },
            (Some("array"), Some(choices)) if !choices.is_empty() => {
                Self::ManyOf { choices, min_items: count("minItems"), max_items: count("maxItems") }
            }
            (Some("string"), _) => Self::Text {
                min_length: count("minLength"),
                max_length: count("maxLength"),
                format: text(schema, "format"),
            },
            (Some(name @ ("number" | "integer")), _) => Self::Number {
                integer: name == "integer",
                minimum: bound("minimum"),
                maximum: bound("maximum"),
            },
            (Some("boolean"), _) => Self::Boolean,
            _ => Self::Other,
        }
    }
}

/// Choices are written as `enum`, perhaps with `enumNames`, or as branches that each have a `const`.
fn choices_of(schema: &Value) -> Vec<Choice> {
    let choice = |value: &Value, title: Option<&Value>| Choice {
        title: title.and_then(Value::as_str).map_or_else(|| shown(value), str::to_owned),
        value: value.clone(),
    };
    if let Some(values) = schema.get("enum") {
        let title = |index| schema.get("enumNames")?.get(index);
        return entries(values).enumerate().map(|(index, it)| choice(it, title(index))).collect();
    }
    let branches = schema.get("oneOf").or(schema.get("anyOf")).into_iter().flat_map(entries);
    let choices = branches.map(|branch| Some(choice(branch.get("const")?, branch.get("title"))));
    choices.collect::<Option<_>>().unwrap_or_default()
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(schema: &Value, keyword: &str) -> Option<String> {
    schema.get(keyword)?.as_str().map(str::to_owned)
}

fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn not_among(choices: &[Choice]) -> String {
    const LISTED: usize = 20;
    let titles =
        Vec::from_iter(choices.iter().take(LISTED).map(|choice| format!("{:?}", choice.title)));
    let more = if choices.len() > LISTED { ", …" } else { "" };
    format!("It must be one of the choices: {}{more}.", titles.join(", "))
}

fn choose(choices: &[Choice], word: &str) -> Result<Value, String> {
    let by_value = choices.iter().find(|choice| shown(&choice.value) == word);
    let by_title = || choices.iter().find(|choice| choice.title == word);
    let by_number = || choices.get(word.parse::<usize>().ok()?.checked_sub(1)?);
    Ok(by_value
        .or_else(by_title)
        .or_else(by_number)
        .ok_or_else(|| not_among(choices))?
        .value
        .clone())
}

fn check_choice(choices: &[Choice], value: &Value) -> Result<(), String> {
    choices.iter().find(|choice| choice.value == *value).map(drop).ok_or_else(|| not_among(choices))
}

/// Refuses a number that would be rounded.
fn number(word: &str) -> Result<Number, String> {
    let number: Number = word.parse().map_err(|_| "It must be a number.")?;
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let is_exact = digits(word) == digits(&number.to_string());
    if is_exact { Ok(number) } else { Err("It has too many digits.".into()) }
}

fn within(size: f64, least: Option<f64>, most: Option<f64>, what: &str) -> Result<(), String> {
    match (least, most) {
        (Some(least), _) if size < least => Err(format!("{what} must be at least {least}.")),
        (_, Some(most)) if size > most => Err(format!("{what} must be at most {most}.")),
        _ => Ok(()),
    }
}

/// Checks only the outline. Whether the address or the day exists is for the server to say.
fn check_format(text: &str, format: &str) -> Result<(), String> {
    let outline = || text.to_uppercase().replace(|c: char| c.is_ascii_digit(), "0");
    let (fits, example) = match format {
        "email" => {
            let parts = text.rsplit_once('@');
            (
                parts.is_some_and(|(user, host)| !user.is_empty() && !host.is_empty()),
                "ada@example.com",
            )
        }
        "uri" => (url::Url::parse(text).is_ok(), "https://example.com/"),
        "date" => (outline() == "0000-00-00", "2030-12-31"),
        "date-time" => (outline().starts_with("0000-00-00T00:00:00"), "2030-12-31T23:59:00Z"),
        _ => return Ok(()),
    };
    if fits { Ok(()) } else { Err(format!("It must be written like {example}.")) }
}
