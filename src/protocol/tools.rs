use std::borrow::Cow;

use serde_json::json;

use super::{Content, ExactObject, Icon, RawJson, json};

object! {
    /// A tool that a server offers.
    Tool {
        /// The name to call it by.
        name: String,
        /// The JSON Schema of its arguments.
        #[serde(default = "any_arguments", deserialize_with = "schema_or_any")]
        input_schema: RawJson,
    } optional {
        /// A name to show to people.
        title: String,
        /// What it does, written for a model.
        description: String,
        /// The JSON Schema of its structured result.
        output_schema: RawJson,
        /// What the server claims about its behaviour.
        annotations: ToolAnnotations,
        /// How it may be run (2025-11-25).
        execution: ToolExecution,
        /// Icons to show.
        icons: Vec<Icon>,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

fn any_arguments() -> RawJson {
    json!({"type": "object"}).into()
}

fn schema_or_any<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<RawJson, D::Error> {
    Ok(<Option<_> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_else(any_arguments))
}

object! {
    /// What a server claims about a tool. Trust it only as far as you trust the server.
    #[derive(Default)]
    ToolAnnotations {} optional {
        /// A name to show to people.
        title: String,
        /// It changes nothing.
        read_only_hint: bool,
        /// It may destroy something.
        destructive_hint: bool,
        /// Calling it twice does no more than calling it once.
        idempotent_hint: bool,
        /// It reaches the outside world.
        open_world_hint: bool,
    }
}

object! {
    /// How a tool may be run.
    #[derive(Default)]
    ToolExecution {} optional {
        /// Whether it runs as a task.
        task_support: TaskSupport,
    }
}

open_enum! {
    /// Whether a 2025-11-25 tool runs as a task.
    TaskSupport {
        /// Never. This is the default.
        Forbidden = "forbidden",
        /// If the caller asks.
        Optional = "optional",
        /// Always.
        Required = "required",
    }
}

page! {
    /// One page of tools.
    ListToolsResult { tools: Tool }
}

object! {
    /// What a tool gave, or how it failed.
    #[derive(Default)]
    CallToolResult {
        /// The result as a model reads it.
        #[serde(default, deserialize_with = "json::or_default")]
        content: Vec<Content>,
    } optional {
        /// The result as data.
        #[serde(deserialize_with = "json::optional_kept")]
        structured_content: RawJson,
        /// Whether the tool failed. See [`Self::error_for_tool`].
        is_error: bool,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

impl CallToolResult {
    /// The blocks of text, joined by line breaks. A block that [cannot be read](Content::Unreadable)
    /// may have been text, so a note stands in its place.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.content.iter().filter_map(|block| match block {
            Content::Unreadable(_) => Some("[a block of this result could not be read]"),
            block => block.as_text(),
        });
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |joined, text| Cow::Owned(joined.into_owned() + "\n" + text))
    }

    /// Whether the tool reported a failure.
    pub fn is_error(&self) -> bool {
        self.is_error == Some(true)
    }
}
