use super::{ExactObject, RawJson, Resource, ResourceContents, json};

tagged! {
    /// One block of a tool result, a prompt or a sampling message.
    Content {
        /// Text.
        Text(TextContent) = "text",
        /// An image.
        Image(MediaContent) = "image",
        /// A sound.
        Audio(MediaContent) = "audio",
        /// A pointer to a resource.
        ResourceLink(Box<Resource>) = "resource_link",
        /// A resource with its contents.
        Resource(Box<EmbeddedResource>) = "resource",
        /// A model's wish to call a tool. In sampling only.
        ToolUse(ToolUse) = "tool_use",
        /// What such a call gave. In sampling only.
        ToolResult(ToolUseResult) = "tool_result",
    }
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(TextContent::new(text))
    }

    /// An image, from base64 data.
    pub fn image(data: impl Into<String>, mime_type: impl Into<String>) -> Self {
        Self::Image(MediaContent::new(data, mime_type))
    }

    /// A sound, from base64 data.
    pub fn audio(data: impl Into<String>, mime_type: impl Into<String>) -> Self {
        Self::Audio(MediaContent::new(data, mime_type))
    }

    /// The text, if this is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }
}

object! {
    /// A block of text.
    TextContent {
        /// The text.
        text: String,
    } optional {
        /// Hints on how to use it.
        annotations: Annotations,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// An image or a sound.
    MediaContent {
        /// The bytes, in base64.
        data: String,
        /// Their media type.
        mime_type: String,
    } optional {
        /// Hints on how to use it.
        annotations: Annotations,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// A resource inside a result or a prompt.
    EmbeddedResource {
        /// The resource's contents.
        resource: ResourceContents,
    } optional {
        /// Hints on how to use it.
        annotations: Annotations,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// A model's wish to call a tool.
    ToolUse {
        /// Pairs this with its result.
        id: String,
        /// The tool.
        name: String,
        /// Its arguments.
        input: ExactObject,
    } optional {
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// The outcome of a [`ToolUse`].
    ToolUseResult {
        /// The id of the use.
        tool_use_id: String,
        /// What the tool gave.
        #[serde(default, deserialize_with = "json::or_default")]
        content: Vec<Content>,
    } optional {
        /// The same as data.
        #[serde(deserialize_with = "json::optional_kept")]
        structured_content: RawJson,
        /// Whether the tool failed.
        is_error: bool,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// Hints on how to use or show something.
    #[derive(Default)]
    Annotations {} optional {
        /// Who it is for.
        audience: Vec<Role>,
        /// How much it matters, from 0 to 1.
        #[serde(serialize_with = "json::optional_number")]
        priority: f64,
        /// When it last changed, in ISO 8601.
        last_modified: String,
    }
}

object! {
    /// An image that stands for something.
    Icon {
        /// Where it is: an HTTP or `data:` URI.
        src: String,
    } optional {
        /// Its media type.
        mime_type: String,
        /// The sizes that it suits, such as `48x48` or `any`.
        sizes: Vec<String>,
        /// The background that it suits.
        theme: IconTheme,
    }
}

open_enum! {
    /// A side of a conversation.
    Role {
        /// The person.
        User = "user",
        /// The model.
        Assistant = "assistant",
    }
}

open_enum! {
    /// The background that an icon was drawn for.
    IconTheme {
        /// A light one.
        Light = "light",
        /// A dark one.
        Dark = "dark",
    }
}
