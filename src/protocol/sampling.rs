use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize, Serializer};

use super::json::lenient::{Lenient, Mended};
use super::{Content, ExactObject, RawJson, Role, Tool, json};

object! {
    /// A server's request to have a model continue a conversation.
    CreateMessageRequest {
        /// The conversation so far.
        messages: Vec<SamplingMessage>,
        /// The most tokens to produce.
        max_tokens: i64,
    } optional {
        /// The system prompt that the server would like.
        system_prompt: String,
        /// What kind of model the server would like.
        model_preferences: ModelPreferences,
        /// Whose context to add.
        include_context: IncludeContext,
        /// The sampling temperature.
        #[serde(serialize_with = "json::optional_number")]
        temperature: f64,
        /// Texts at which to stop.
        stop_sequences: Vec<String>,
        /// Tools that the model may ask for.
        tools: Vec<Tool>,
        /// Whether it must ask for one.
        tool_choice: ToolChoice,
        /// Settings for the model's provider.
        metadata: ExactObject,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// One turn of a conversation.
    SamplingMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        content: SamplingContent,
    } optional {
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

/// The content of a turn. Revisions before 2025-11-25 allow one block only.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum SamplingContent {
    /// A single block.
    One(Box<Content>),
    /// A list of blocks.
    Many(Vec<Content>),
}

impl SamplingContent {
    /// The blocks, however they were written.
    pub fn blocks(&self) -> &[Content] {
        match self {
            Self::One(block) => std::slice::from_ref(block),
            Self::Many(blocks) => blocks,
        }
    }
}

impl From<Content> for SamplingContent {
    fn from(block: Content) -> Self {
        Self::One(Box::new(block))
    }
}

impl From<Vec<Content>> for SamplingContent {
    fn from(blocks: Vec<Content>) -> Self {
        Self::Many(blocks)
    }
}

impl Lenient for SamplingContent {
    fn mend(json: &str) -> Option<Mended> {
        if json.starts_with('[') { Vec::<Content>::mend(json) } else { Content::mend(json) }
    }
}

impl Serialize for SamplingContent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::One(block) => block.serialize(serializer),
            Self::Many(blocks) => blocks.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for SamplingContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match RawJson::deserialize(deserializer)? {
            blocks if blocks.as_str().starts_with('[') => blocks.parse().map(Self::Many),
            block => block.parse().map(Self::One),
        }
        .map_err(D::Error::custom)
    }
}

object! {
    /// What matters to a server in the choice of a model. Priorities run from 0 to 1.
    #[derive(Default)]
    ModelPreferences {} optional {
        /// Models to consider, the best first.
        hints: Vec<ModelHint>,
        /// How much a low price matters.
        #[serde(serialize_with = "json::optional_number")]
        cost_priority: f64,
        /// How much speed matters.
        #[serde(serialize_with = "json::optional_number")]
        speed_priority: f64,
        /// How much ability matters.
        #[serde(serialize_with = "json::optional_number")]
        intelligence_priority: f64,
    }
}

object! {
    /// A model to consider.
    #[derive(Default)]
    ModelHint {} optional {
        /// Part of its name.
        name: String,
    }
}

object! {
    /// Whether a model must use a tool.
    #[derive(Default)]
    ToolChoice {} optional {
        /// The rule.
        mode: ToolChoiceMode,
    }
}

object! {
    /// A model's turn.
    CreateMessageResult {
        /// Who says it.
        role: Role,
        /// What is said.
        content: SamplingContent,
        /// The model that was used.
        model: String,
    } optional {
        /// Why it stopped, such as `endTurn`, `maxTokens` or `toolUse`.
        stop_reason: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

impl CreateMessageResult {
    /// An answer in plain text from the named model.
    pub fn text(text: impl Into<String>, model: impl Into<String>) -> Self {
        Self::new(Role::Assistant, Content::text(text), model)
    }
}

open_enum! {
    /// Whose context a client is asked to add to a conversation.
    IncludeContext {
        /// Nobody's.
        None = "none",
        /// That of the server which asks.
        ThisServer = "thisServer",
        /// That of every connected server.
        AllServers = "allServers",
    }
}

open_enum! {
    /// A model's freedom to use tools.
    ToolChoiceMode {
        /// It decides.
        Auto = "auto",
        /// It must use one.
        Required = "required",
        /// It must use none.
        None = "none",
    }
}
