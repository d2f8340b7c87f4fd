//! The data of a turn: the model's reply, its calls, and what came of them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::model::response::Stop;
use crate::protocol::{CallToolResult, ExactObject, Tool};

/// A model's response, as [`Toolbox::read`](crate::model::Toolbox::read) understood it.
///
/// It can be stored as JSON, say while a person decides on its calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    pub(super) version: Version,
    /// The model's message, made safe to keep in the conversation. For Responses, these are its
    /// output items. There are none if the model wrote nothing.
    pub messages: Vec<Value>,
    /// What the model said, without its reasoning.
    pub text: String,
    /// Why it stopped.
    pub stop: Stop,
    /// Its calls, in order.
    pub calls: Vec<ToolCall>,
}

/// One call of a model. It can be stored as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    pub(super) version: Version,
    /// Its place among the calls of the reply, since ids may be missing or repeated.
    pub(super) position: usize,
    /// The provider's id of the call. Gemini may give none.
    pub id: Option<String>,
    /// The name that the model's message has for it.
    pub(super) name: String,
    /// The tool as its source lists it, in search mode too. `None` if there is no such tool.
    pub tool: Option<Tool>,
    /// The arguments as the tool will get them, with every digit. A host may change them.
    #[serde(with = "as_text")]
    pub arguments: ExactObject,
    pub(super) action: Action,
}

/// What executing a call does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Call,
    Search,
    /// The model's call is wrong in this way.
    Reject(String),
    /// The source could not list its tools, for this reason.
    Unavailable(String),
    Deny(String),
}

impl ToolCall {
    /// The tool's name in its source or, if there is no such tool, the name that the model wrote.
    pub fn tool_name(&self) -> &str {
        self.tool.as_ref().map_or(&self.name, |tool| &tool.name)
    }

    /// Why executing it will run no tool, if the call is wrong, cut off or denied.
    pub fn problem(&self) -> Option<&str> {
        match &self.action {
            Action::Call | Action::Search => None,
            Action::Reject(why) | Action::Unavailable(why) | Action::Deny(why) => Some(why),
        }
    }

    /// Whether executing it changes nothing: the tool says that it is read-only, or will not run.
    pub fn is_read_only(&self) -> bool {
        let annotations = self.tool.as_ref().and_then(|tool| tool.annotations.as_ref());
        self.action != Action::Call
            || annotations.is_some_and(|hints| hints.read_only_hint == Some(true))
    }

    /// Whether executing it may destroy something. As in the specification, a tool may unless it
    /// says otherwise. Trust this only as far as you trust the server.
    pub fn is_destructive(&self) -> bool {
        let annotations = self.tool.as_ref().and_then(|tool| tool.annotations.as_ref());
        !self.is_read_only()
            && annotations.is_none_or(|hints| hints.destructive_hint != Some(false))
    }

    /// Keeps the tool from running. The outcome is [`Status::Denied`], and the model reads `reason`.
    pub fn deny(&mut self, reason: impl Into<String>) {
        self.action = Action::Deny(reason.into());
    }

    /// The [`problem`](Self::problem) as the error of its outcome.
    pub(super) fn refusal(&self) -> Option<Error> {
        let kind = match self.action {
            Action::Deny(_) => ErrorKind::Refused,
            _ => ErrorKind::InvalidInput,
        };
        Some(Error::new(kind, self.problem()?).with_may_have_run(false))
    }
}

/// One call of a model, and how it went.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    pub(super) position: usize,
    /// The provider's id of the call. Gemini may give none.
    pub id: Option<String>,
    /// See [`ToolCall::tool_name`].
    pub tool_name: String,
    /// The arguments as the tool got them. They are empty if they could not be read.
    pub arguments: ExactObject,
    /// The whole result, whatever the model was shown of it.
    pub result: Result<CallToolResult>,
    /// Whether text was cut or a block was left out of what the model is shown.
    /// [`Toolbox::answer`](crate::model::Toolbox::answer) sets it.
    pub is_partial: bool,
}

/// The kind of an [`Outcome`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// The tool gave its result.
    Succeeded,
    /// The call was wrong, the tool reported an error, or its server failed.
    Failed,
    /// The host refused it, by [`ToolCall::deny`], an interceptor or an error of the kind `Refused`.
    Denied,
    /// The turn was stopped first. The error says whether the tool may have run.
    Interrupted,
}

/// Tells an interruption from a cancellation by the server.
struct Interruption;

impl Outcome {
    /// Makes the outcome of a call that the host has run itself.
    pub fn new(call: &ToolCall, result: Result<CallToolResult>) -> Self {
        Self {
            position: call.position,
            id: call.id.clone(),
            tool_name: call.tool_name().to_owned(),
            arguments: call.arguments.clone(),
            result,
            is_partial: false,
        }
    }

    /// Makes the outcome of a call that the host stopped. `has_started` says whether it may have run.
    pub fn interrupted(call: &ToolCall, has_started: bool) -> Self {
        let error = Error::new(ErrorKind::Cancelled, "the turn was interrupted");
        Self::new(call, Err(error.with_may_have_run(has_started).with_detail(Interruption)))
    }

    /// Says whether the call succeeded, failed, was denied or was interrupted.
    pub fn status(&self) -> Status {
        match &self.result {
            Ok(result) if !result.is_error() => Status::Succeeded,
            Err(error) if error.kind() == ErrorKind::Refused => Status::Denied,
            Err(error) if error.detail::<Interruption>().is_some() => Status::Interrupted,
            _ => Status::Failed,
        }
    }
}

/// A model's reply, with an answer to each of its calls.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Turn {
    /// What the model wrote.
    pub reply: Reply,
    /// The messages that answer its calls. There are none if it called no tool.
    pub messages: Vec<Value>,
    /// Each call with its whole result, in the model's order.
    pub outcomes: Vec<Outcome>,
}

impl Turn {
    /// All that the turn adds to the conversation: the model's message, and then the answers.
    pub fn history(&self) -> impl Iterator<Item = Value> {
        self.reply.messages.iter().chain(&self.messages).cloned()
    }

    /// Whether the model waits for the user. [`Reply::stop`] says whether its text is whole.
    pub fn is_final(&self) -> bool {
        self.outcomes.is_empty() && self.reply.stop != Stop::Paused
    }
}

/// The version of a stored reply or call, which is 1.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
pub struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        let newer = || format!("it has version {number}, which needs a newer mcp-dial");
        (number == 1).then_some(Self).ok_or_else(newer)
    }
}

/// Stores JSON as a string, so that its digits survive any store.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    use crate::protocol::ExactObject;

    pub fn serialize<S: Serializer>(json: &ExactObject, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(json).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<ExactObject, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
