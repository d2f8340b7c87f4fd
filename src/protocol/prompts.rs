use super::{Content, ExactObject, Icon, Role, json};

object! {
    /// A message template that a server offers.
    Prompt {
        /// The name to get it by.
        name: String,
    } optional {
        /// A name to show to people.
        title: String,
        /// What it is for.
        description: String,
        /// What can be filled in.
        arguments: Vec<PromptArgument>,
        /// Icons to show.
        icons: Vec<Icon>,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// A blank in a prompt.
    PromptArgument {
        /// Its name.
        name: String,
    } optional {
        /// A name to show to people.
        title: String,
        /// What belongs in it.
        description: String,
        /// Whether it must be given.
        required: bool,
    }
}

object! {
    /// One message of a prompt.
    PromptMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        content: Content,
    }
}

object! {
    /// A prompt with its blanks filled in.
    GetPromptResult {
        /// The messages.
        #[serde(deserialize_with = "json::or_default")]
        messages: Vec<PromptMessage>,
    } optional {
        /// What the prompt is for.
        description: String,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

page! {
    /// One page of prompts.
    ListPromptsResult { prompts: Prompt }
}
