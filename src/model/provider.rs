//! The model APIs that tools can be given to.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, ErrorKind, excerpt};

/// A model API. It parses from and displays as a name such as `openai-chat`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Provider {
    /// OpenAI's Chat Completions, and the endpoints that are compatible with it.
    OpenAiChat,
    /// The same in strict mode, where the model's arguments always fit the schema.
    OpenAiChatStrict,
    /// OpenAI's Responses.
    OpenAiResponses,
    /// The same in strict mode.
    OpenAiResponsesStrict,
    /// Anthropic's Messages.
    Anthropic,
    /// Gemini's `generateContent`, on Google AI and on Vertex.
    Gemini,
    /// Amazon Bedrock's Converse.
    Bedrock,
}

/// The shape of requests and messages, which strict mode does not change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Bedrock,
}

impl Provider {
    /// Every provider.
    pub const ALL: &'static [Self] = &[
        Self::OpenAiChat,
        Self::OpenAiChatStrict,
        Self::OpenAiResponses,
        Self::OpenAiResponsesStrict,
        Self::Anthropic,
        Self::Gemini,
        Self::Bedrock,
    ];

    pub(super) fn api(self) -> Api {
        match self {
            Self::OpenAiChat | Self::OpenAiChatStrict => Api::Chat,
            Self::OpenAiResponses | Self::OpenAiResponsesStrict => Api::Responses,
            Self::Anthropic => Api::Anthropic,
            Self::Gemini => Api::Gemini,
            Self::Bedrock => Api::Bedrock,
        }
    }

    /// The same API without strict mode.
    pub(super) fn plain(self) -> Self {
        match self {
            Self::OpenAiChatStrict => Self::OpenAiChat,
            Self::OpenAiResponsesStrict => Self::OpenAiResponses,
            other => other,
        }
    }

    pub(super) fn is_strict(self) -> bool {
        self != self.plain()
    }

    /// How many tools one request may define.
    pub(super) fn max_tools(self) -> usize {
        match self.api() {
            Api::Chat => 128,
            Api::Gemini => 512,
            Api::Responses | Api::Anthropic | Api::Bedrock => usize::MAX,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiChatStrict => "openai-chat-strict",
            Self::OpenAiResponses => "openai-responses",
            Self::OpenAiResponsesStrict => "openai-responses-strict",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Bedrock => "bedrock",
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|provider| provider.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| {
            let known =
                Self::ALL.iter().map(|provider| provider.name()).collect::<Vec<_>>().join(", ");
            let message = format!("there is no provider {:?}; there are {known}", excerpt(name));
            Error::new(ErrorKind::InvalidInput, message)
        })
    }
}
