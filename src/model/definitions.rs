//! Tools as a provider's request defines them.

use std::collections::HashSet;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::provider::{Api, NameRule, Provider};
use super::response::invalid;
use super::schema::undo::Undo;
use super::schema::{self, Repair, RepairKind, Repaired};
use crate::error::Result;
use crate::protocol::{ExactObject, JsonObject, RawJson, Tool};

/// A list of tools, repaired for a provider. It serializes to the `tools` of a request, which in
/// Bedrock are those of its `toolConfig`.
///
/// ```
/// use mcp_dial::model::{Definitions, Provider};
/// use mcp_dial::{json, protocol::Tool};
///
/// let schema = json!({"type": "object", "properties": {"tags": {"type": "array"}}});
/// let definitions = Definitions::new(Provider::Anthropic, &[Tool::new("label", schema)]);
/// let request = json!({"tools": definitions});
///
/// assert_eq!(request["tools"][0]["input_schema"]["properties"]["tags"]["items"], json!({}));
/// let repairs = definitions.get("label").unwrap().repairs();
/// assert_eq!(repairs[0].to_string(), "/properties/tags: added `items`");
/// ```
///
/// # Repairs
///
/// One schema that a provider refuses fails the whole request, so each is repaired.
///
/// | In the tool | In the definition |
/// | --- | --- |
/// | A name that is refused | The closest one, with a hash: `1st__find` starts with `_1st__find_` for Gemini. Calls are mapped back. |
/// | A parameter name that is refused | The closest one, and it is mapped back too. |
/// | No description | The title, or the name. |
/// | `anyOf`, `oneOf` or `allOf` at the top | One object with the properties of all branches. The description lists the branches. |
/// | An array without `items` | `items: {}` |
/// | Draft 4 or 7, OpenAPI's `nullable` | The same in 2020-12. |
/// | `oneOf`, `allOf` or `const`, for Chat Completions and Gemini | `anyOf`, one merged schema, and `enum`. |
/// | A keyword that the provider lacks, or one with an invalid value | A line of the description, such as `minLength: 2`, of up to 4,000 bytes. |
/// | What llama.cpp cannot compile: a bound past 2⁵³, a length or count past 100, or a pattern that is not simple | The same. A simple pattern has both anchors, and between them only ASCII characters, lists such as `[a-z]`, groups and repetitions. |
/// | `$ref` | Its target. |
/// | A `$ref` that is recursive, or not a pointer into the schema | Any value of its type, with a note. Nothing is fetched. |
/// | Over 24 levels, or references that would add 64 KiB more than the schema's own size | The same, for the deepest levels. |
/// | `$schema`, `$id`, `$comment`, `$defs`, a keyword set to `null` | Dropped, with no record. |
///
/// Arguments that fit the tool's own schema can be written for the repaired one, as long as the
/// schema (in a union, the branch that they fit) declares them. They are not validated: the server
/// does that. Properties come out sorted by name, unless your build has `serde_json`'s
/// `preserve_order`.
///
/// # Strict mode
///
/// `OpenAiChatStrict` and `OpenAiResponsesStrict` close every object and require every member.
/// `Toolbox::read`, or `Definition::restore`, converts the arguments back.
///
/// | In the tool | The model writes |
/// | --- | --- |
/// | An optional member | `null` to leave it out. |
/// | An optional member that may be `null`, where that is not its default | `{"send_null": true}` for a real `null`. So a model that means "no change" does not clear a field. |
/// | A map, a value of any type, a union whose branches cannot be told apart, an eleventh level | A string of JSON text. |
///
/// A tool whose top level is a map, or which has over 5,000 properties, 1,000 `enum` values or
/// 120,000 characters of those, is offered without strict mode. Fine-tuned models take fewer
/// keywords, so use the plain providers for them.
#[derive(Debug, Clone)]
pub struct Definitions {
    provider: Provider,
    list: Vec<Definition>,
}

impl Definitions {
    /// Defines the tools, in their order. It leaves out those that MCP Apps keeps from the model,
    /// and any whose name an earlier one has.
    pub fn new<'a>(provider: Provider, tools: impl IntoIterator<Item = &'a Tool>) -> Self {
        let mut names = HashSet::new();
        let list = tools.into_iter().filter(|tool| is_for_model(tool));
        let list = list.map(|tool| Definition::new(provider, tool));
        Self { provider, list: list.filter(|tool| names.insert(tool.name.clone())).collect() }
    }

    /// The definition that the model calls by this name.
    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.list.iter().find(|definition| definition.name == name)
    }

    /// Each definition.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Definition> {
        self.list.iter()
    }

    /// Whether there are none. Some providers refuse an empty `tools`, so leave it out then.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }
}

impl Serialize for Definitions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let list: Vec<_> = self.iter().map(Definition::json).collect();
        if self.provider.api() == Api::Gemini && !list.is_empty() {
            return json!([{"functionDeclarations": list}]).serialize(serializer);
        }
        list.serialize(serializer)
    }
}

/// One tool, repaired for a provider.
#[derive(Debug, Clone)]
pub struct Definition {
    name: String,
    tool_name: String,
    json: Value,
    repairs: Vec<Repair>,
    undo: Undo,
}

impl Definition {
    fn new(provider: Provider, tool: &Tool) -> Self {
        let mut repairs = Vec::new();
        let Repaired { mut schema, undo, is_strict } =
            schema::repair(&tool.input_schema, provider, &mut repairs);
        let api = provider.api();
        let description = description(api, tool, &mut schema, &mut repairs);
        let name = NameRule::for_tools(api).offered(&tool.name);
        if name != tool.name {
            let message = format!("the tool is offered as `{name}`");
            repairs.push(Repair::new(RepairKind::Renamed, "", message));
        }

        let mut json = json!({"name": name, "description": description});
        let mut set = |key: &str, value| {
            json.as_object_mut().map(|members| members.insert(key.into(), value))
        };
        match api {
            Api::Chat | Api::Responses => set("parameters", schema.into()),
            Api::Anthropic => set("input_schema", schema.into()),
            Api::Gemini => set("parametersJsonSchema", schema.into()),
            Api::Bedrock => set("inputSchema", json!({"json": schema})),
        };
        // Responses is strict unless it is told otherwise.
        if is_strict || api == Api::Responses {
            set("strict", is_strict.into());
        }
        if api == Api::Responses {
            set("type", "function".into());
        }
        let json = match api {
            Api::Chat => json!({"type": "function", "function": json}),
            Api::Bedrock => json!({"toolSpec": json}),
            Api::Responses | Api::Anthropic | Api::Gemini => json,
        };
        Self { name, tool_name: tool.name.clone(), json, repairs, undo }
    }

    /// The name that the model calls it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that the client or hub calls it by.
    pub fn tool_name(&self) -> &str {
        &self.tool_name
    }

    /// The definition in the provider's form. For Gemini, it is one function declaration.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// What was changed.
    pub fn repairs(&self) -> &[Repair] {
        &self.repairs
    }

    /// Converts the arguments that a model wrote into those that the tool takes. It does not
    /// validate them. An error is [`InvalidInput`](crate::ErrorKind::InvalidInput), worded for the model.
    pub fn restore(&self, arguments: impl Into<RawJson>) -> Result<ExactObject> {
        let restored = self.undo.apply(arguments.into(), "arguments").map_err(invalid)?;
        restored.parse().map_err(|_| invalid("the arguments must be a JSON object"))
    }
}

/// The tool's description, which is never empty.
fn description(api: Api, tool: &Tool, schema: &mut JsonObject, log: &mut Vec<Repair>) -> String {
    let texts = [tool.description.as_deref(), tool.title.as_deref(), Some(&tool.name)];
    let own = texts.into_iter().flatten().find(|text| !text.trim().is_empty()).unwrap_or("A tool.");
    // Amazon's own models refuse a description at the top of a schema, and Ollama drops it.
    if matches!(api, Api::Bedrock | Api::Chat)
        && let Some(Value::String(more)) = schema.remove("description")
    {
        let message = "moved the schema's description into the tool's";
        log.push(Repair::new(RepairKind::Rewritten, "", message));
        return format!("{own}\n\nAbout the arguments: {more}");
    }
    own.to_owned()
}

/// MCP Apps can mark a tool as being for its app alone.
pub(super) fn is_for_model(tool: &Tool) -> bool {
    crate::protocol::Visibility::of(tool).model
}
