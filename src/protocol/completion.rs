use std::collections::BTreeMap;

use super::{ExactObject, json};

object! {
    /// Asks how a half-typed argument might go on.
    CompleteRequest {
        /// What the argument belongs to.
        #[serde(rename = "ref")]
        reference: Reference,
        /// The argument.
        argument: CompletionArgument,
    } optional {
        /// What has been filled in already.
        context: CompletionContext,
    }
}

impl CompleteRequest {
    /// Completes an argument of a prompt, of which `typed` has been typed.
    pub fn prompt(name: &str, argument: &str, typed: &str) -> Self {
        let reference = Reference::Prompt(PromptReference::new(name));
        Self::new(reference, CompletionArgument::new(argument, typed))
    }

    /// Completes a variable of a resource template, of which `typed` has been typed.
    pub fn resource(uri_template: &str, variable: &str, typed: &str) -> Self {
        let reference = Reference::Resource(ResourceReference::new(uri_template));
        Self::new(reference, CompletionArgument::new(variable, typed))
    }
}

tagged! {
    /// What an argument belongs to.
    Reference {
        /// A prompt.
        Prompt(PromptReference) = "ref/prompt",
        /// A resource template.
        Resource(ResourceReference) = "ref/resource",
    }
}

object! {
    /// Names a prompt.
    PromptReference {
        /// The prompt's name.
        name: String,
    }
}

object! {
    /// Names a resource template.
    ResourceReference {
        /// The template.
        uri: String,
    }
}

object! {
    /// A half-typed argument.
    CompletionArgument {
        /// Its name.
        name: String,
        /// What has been typed.
        value: String,
    }
}

object! {
    /// What has been filled in beside the argument.
    #[derive(Default)]
    CompletionContext {} optional {
        /// The other arguments, by name.
        arguments: BTreeMap<String, String>,
    }
}

object! {
    /// The answer to `completion/complete`.
    CompleteResult {
        /// The suggestions.
        completion: Completion,
    } optional {
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

object! {
    /// Suggestions for an argument.
    Completion {
        /// The best ones first.
        #[serde(default, deserialize_with = "json::or_default")]
        values: Vec<String>,
    } optional {
        /// How many there are in all.
        #[serde(deserialize_with = "json::count")]
        total: u64,
        /// Whether some were left out.
        has_more: bool,
    }
}
