//! What a tool is called, does and takes: built in code, or read from JSON.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{RawJson, TaskSupport, Tool, ToolAnnotations};
use crate::server::message::revisions::describes_object;
use crate::validator::Validator;
use crate::wire::headers::Mirror;

const LONGEST_NAME: usize = 128;

/// A tool's name, description and schema, and whatever else a [`Tool`] can say.
///
/// ```
/// # use mcp_dial::server::ToolDefinition;
/// let json = r#"{"name": "now", "description": "Tells the time.", "schema": {"type": "object"}}"#;
/// let definition = ToolDefinition::parse(json)?;
/// assert_eq!(definition.tool().name, "now");
/// assert_eq!(definition.schema_bytes(), br#"{"type": "object"}"#);
/// # mcp_dial::Result::<()>::Ok(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct ToolDefinition {
    tool: Tool,
    file: Option<PathBuf>,
}

impl ToolDefinition {
    /// Makes a definition. It is checked when it is added, or by [`validate`](Self::validate).
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: impl Into<RawJson>,
    ) -> Self {
        Tool { description: Some(description.into()), ..Tool::new(name, schema) }.into()
    }

    /// Makes a definition whose schemas are derived from the argument type `A` and the result
    /// type `R`.
    pub fn typed<A: schemars::JsonSchema, R: schemars::JsonSchema>(
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        let settings = SchemaSettings::draft2020_12;
        let input = settings().for_deserialize().into_generator().into_root_schema_for::<A>();
        let output = settings().for_serialize().into_generator().into_root_schema_for::<R>();
        let mut definition = Self::new(name, description, input.to_value());
        definition.tool.output_schema = output.as_object().map(|schema| json!(schema).into());
        definition
    }

    /// Reads and validates `{"name", "description", "schema"}`. `inputSchema` is accepted for
    /// `schema`, and the other members of a [`Tool`] are kept.
    pub fn parse(json: impl AsRef<[u8]>) -> Result<Self> {
        Self::read(json.as_ref(), None)
    }

    /// Like [`parse`](Self::parse), from a file. Every error about the definition names the file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let json = std::fs::read(path).map_err(|cause| {
            let what = format!("cannot read the tool definition {}", path.display());
            Error::caused_by(ErrorKind::Io, what, cause)
        })?;
        Self::read(&json, Some(path))
    }

    /// Sets what the tool claims about its behaviour.
    pub fn annotations(mut self, annotations: ToolAnnotations) -> Self {
        self.tool.annotations = Some(annotations);
        self
    }

    /// Says whether the tool may or must run as a task. See
    /// [`Request::continue_as_task`](crate::server::Request::continue_as_task).
    pub fn task_support(mut self, support: TaskSupport) -> Self {
        self.tool.execution.get_or_insert_default().task_support = Some(support);
        self
    }

    /// The tool as clients see it.
    pub fn tool(&self) -> &Tool {
        &self.tool
    }

    /// The input schema, as JSON text.
    pub fn schema_bytes(&self) -> &[u8] {
        self.tool.input_schema.as_str().as_bytes()
    }

    /// Checks that the name is one that clients accept, that there is a description, and that the
    /// schemas are valid and the input schema describes an object.
    pub fn validate(&self) -> Result<()> {
        self.compile().map(drop)
    }

    /// Validates, and gives the validator of the arguments.
    pub(super) fn compile(&self) -> Result<Validator> {
        let Tool { name, description, input_schema, output_schema, .. } = &self.tool;
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
        if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(allowed) {
            let rule = format!("must be 1 to {LONGEST_NAME} ASCII letters, digits, _, -, . or /");
            return Err(self.invalid("name", rule));
        }
        if description.as_deref().is_none_or(|text| text.trim().is_empty()) {
            return Err(self.invalid("description", "is missing or empty"));
        }
        if !describes_object(input_schema.as_str()) {
            return Err(self.invalid("schema", r#"must be a JSON object with "type": "object""#));
        }
        let not_valid = |field, cause| self.invalid(field, format!("is not valid: {cause}"));
        if let Some(schema) = output_schema {
            Validator::new(schema).map_err(|cause| not_valid("outputSchema", cause))?;
        }
        let validator = Validator::new(input_schema).map_err(|cause| not_valid("schema", cause))?;
        Mirror::find_all(input_schema).map_err(|cause| not_valid("schema", cause))?;
        Ok(validator)
    }

    pub(super) fn invalid(&self, field: &str, problem: impl Display) -> Error {
        let name = excerpt(&self.tool.name);
        invalid(self.file.as_deref(), format!("tool {name:?}: `{field}` {problem}"))
    }

    fn read(json: &[u8], file: Option<&Path>) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let tool = read_tool(json)
            .map_err(|cause| invalid(file, format!("not a tool definition: {cause}")))?;
        let definition = Self { tool, file: file.map(Path::to_owned) };
        definition.validate().map(|()| definition)
    }
}

impl From<Tool> for ToolDefinition {
    fn from(tool: Tool) -> Self {
        Self { tool, file: None }
    }
}

fn invalid(file: Option<&Path>, problem: String) -> Error {
    let place = file.map(|file| format!("{}: ", file.display())).unwrap_or_default();
    Error::new(ErrorKind::InvalidInput, place + &problem)
}

fn read_tool(json: &[u8]) -> Result<Tool, String> {
    /// Decoding this finds a member that is missing or given twice.
    #[derive(Deserialize)]
    struct Required {
        #[serde(rename = "name")]
        _name: Value,
        #[serde(rename = "description")]
        _description: Value,
        #[serde(alias = "inputSchema")]
        schema: RawJson,
    }

    let json = str::from_utf8(json).map_err(|_| "the text is not UTF-8")?;
    let mut members: BTreeMap<String, RawJson> = decode(json)?;
    let schema = decode::<Required>(json)?.schema;
    members.retain(|field, _| !matches!(field.as_str(), "schema" | "inputSchema"));
    // Serde says where a wrong value is, but not whose it is, so each is tried alone.
    for (field, value) in &members {
        let alone = json!({"name": "", field: decode::<serde_json::Value>(value.as_str())?});
        Tool::deserialize(alone).map_err(|cause| excerpt(&format!("`{field}`: {cause}")))?;
    }
    let rest = serde_json::to_string(&members).map_err(|cause| cause.to_string())?;
    Ok(Tool { input_schema: schema, ..decode(&rest)? })
}

fn decode<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|cause| excerpt(&cause.to_string()))
}
