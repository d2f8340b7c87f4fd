//! The model APIs that tools can be given to, and the names that each accepts.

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

/// The names that a provider accepts for tools or parameters: ASCII letters, digits, `_` and
/// `punctuation`.
#[derive(Clone, Copy)]
pub(super) struct NameRule {
    max_length: usize,
    punctuation: &'static str,
    /// Whether it must start with a letter or `_`.
    letter_first: bool,
}

impl NameRule {
    pub fn for_tools(api: Api) -> Self {
        match api {
            Api::Gemini => Self { max_length: 128, punctuation: "-.:", letter_first: true },
            _ => Self { max_length: 64, punctuation: "-", letter_first: false },
        }
    }

    /// The rule for a tool's top-level parameters, if there is one.
    pub fn for_parameters(api: Api) -> Option<Self> {
        match api {
            Api::Chat | Api::Responses => None,
            Api::Gemini => Some(Self { max_length: 64, punctuation: "", letter_first: true }),
            Api::Anthropic | Api::Bedrock => {
                Some(Self { max_length: 64, punctuation: "-.", letter_first: false })
            }
        }
    }

    pub fn accepts(self, name: &str) -> bool {
        (1..=self.max_length).contains(&name.len())
            && name.chars().all(|c| self.allows(c))
            && self.starts_well(name)
    }

    /// The name itself, or a substitute if the rule refuses it.
    pub fn offered(self, name: &str) -> String {
        if self.accepts(name) { name.to_owned() } else { self.hashed(name) }
    }

    /// The closest name that the rule accepts.
    pub fn closest(self, name: &str) -> String {
        let mut closest: String =
            name.chars().map(|c| if self.allows(c) { c } else { '_' }).collect();
        if !self.starts_well(&closest) {
            closest.insert(0, '_');
        }
        closest.truncate(self.max_length);
        closest
    }

    /// The closest name, ending in a hash of the original. It depends on no other name, so it
    /// means the same tool however the list changes.
    pub fn hashed(self, name: &str) -> String {
        let suffix = format!("_{}", crate::util::name_hash(name));
        Self { max_length: self.max_length - suffix.len(), ..self }.closest(name) + &suffix
    }

    fn allows(self, c: char) -> bool {
        c.is_ascii_alphanumeric() || c == '_' || self.punctuation.contains(c)
    }

    fn starts_well(self, name: &str) -> bool {
        name.starts_with(|c: char| !self.letter_first || c.is_ascii_alphabetic() || c == '_')
    }
}
