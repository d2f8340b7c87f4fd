//! One prompt: its definition, and what its handler sees.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use super::handler::{Completers, Handler, HandlerResult, to_rpc_error};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{
    CompleteRequest, Content, GetPromptResult, Prompt, PromptArgument, PromptMessage, Role,
    RpcError,
};
use crate::server::error::invalid_params;
use crate::server::request::Request;

/// A prompt's name, description and arguments. For anything else, make one from a [`Prompt`].
#[derive(Debug, Clone)]
#[must_use]
pub struct PromptDefinition {
    prompt: Prompt,
    completers: Completers,
}

impl PromptDefinition {
    /// A prompt with no arguments yet. It is checked when it is added.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Prompt { description: Some(description.into()), ..Prompt::new(name) }.into()
    }

    /// Adds an argument that must be given.
    pub fn required(self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.argument(name.into(), description.into(), true)
    }

    /// Adds an argument that may be left out.
    pub fn optional(self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.argument(name.into(), description.into(), false)
    }

    /// Suggests values for an argument, best first. The client gets the first 100, and the count.
    pub fn complete<H, F>(mut self, argument: impl Into<String>, handler: H) -> Self
    where
        H: Fn(CompleteRequest, Request) -> F + Send + Sync + 'static,
        F: Future<Output = HandlerResult<Vec<String>>> + Send + 'static,
    {
        self.completers.insert(argument.into(), handler);
        self
    }

    fn argument(mut self, name: String, description: String, required: bool) -> Self {
        let arguments = self.prompt.arguments.get_or_insert_default();
        arguments.retain(|other| other.name != name);
        let (description, required) = (Some(description), Some(required));
        arguments.push(PromptArgument { description, required, ..PromptArgument::new(name) });
        self
    }
}

impl From<Prompt> for PromptDefinition {
    fn from(prompt: Prompt) -> Self {
        Self { prompt, completers: Completers::default() }
    }
}

/// One `prompts/get`. It derefs to its [`Request`], which reports and asks for input.
#[derive(Clone)]
pub struct PromptCall {
    request: Request,
    arguments: BTreeMap<String, String>,
}

impl PromptCall {
    /// An argument, if it was given. The required ones always were.
    pub fn arg(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str)
    }

    /// All the arguments.
    pub fn arguments(&self) -> &BTreeMap<String, String> {
        &self.arguments
    }
}

impl Deref for PromptCall {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

/// Shows no arguments, as they may be secret.
impl fmt::Debug for PromptCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PromptCall").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// A prompt that is one message of text from the user.
pub fn text_prompt(text: impl Into<String>) -> GetPromptResult {
    GetPromptResult::new([PromptMessage::new(Role::User, Content::text(text))])
}

pub struct PromptEntry {
    pub prompt: Prompt,
    pub completers: Completers,
    handler: Handler<PromptCall, GetPromptResult>,
}

impl PromptEntry {
    pub fn new(
        PromptDefinition { prompt, completers }: PromptDefinition,
        handler: Handler<PromptCall, GetPromptResult>,
    ) -> Result<Self> {
        if prompt.name.trim().is_empty() {
            return Err(invalid_prompt(&prompt.name, "the name is empty"));
        }
        let declared =
            |name: &str| prompt.arguments.iter().flatten().any(|argument| argument.name == name);
        if let Some(unknown) = completers.arguments().find(|name| !declared(name)) {
            return Err(invalid_prompt(
                &prompt.name,
                &format!("no argument `{unknown}` to complete"),
            ));
        }
        Ok(Self { prompt, completers, handler })
    }

    pub async fn get(&self, request: Request) -> Result<GetPromptResult, RpcError> {
        let arguments: BTreeMap<_, _> =
            request.param::<Option<_>>("arguments")?.unwrap_or_default();
        let mut required = self
            .prompt
            .arguments
            .iter()
            .flatten()
            .filter(|argument| argument.required == Some(true));
        if let Some(missing) = required.find(|argument| !arguments.contains_key(&argument.name)) {
            return Err(invalid_params(format!("the argument `{}` is required", missing.name)));
        }
        (self.handler)(PromptCall { request, arguments }).await.map_err(to_rpc_error)
    }
}

pub fn invalid_prompt(name: &str, problem: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("prompt {:?}: {problem}", excerpt(name)))
}
