//! Prompts, resources and sampling in a provider's form, and the limits on what a model is shown.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::provider::{Api, Provider};
use super::shown::{Limits, Writer};
use super::{json, messages, sampling};
use crate::error::Result;
use crate::protocol::{
    Content, CreateMessageRequest, CreateMessageResult, EmbeddedResource, GetPromptResult,
    ReadResourceResult, Role,
};

/// Converts prompts, resources and sampling requests for one provider.
///
/// Content is treated as in a tool's result: what the model cannot be sent becomes a placeholder,
/// and a block that is only for the user is left out.
///
/// ```no_run
/// use mcp_dial::model::{Converter, Provider};
///
/// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
/// let converter = Converter::new(Provider::Anthropic);
/// let mut messages = converter.resource(&client.read_resource("file:///notes.md").await?);
/// messages.extend(converter.prompt(&client.get_prompt("summarize", ()).await?));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Converter {
    provider: Provider,
    pub(super) limits: Limits,
}

impl Converter {
    /// A converter with the default limits.
    pub fn new(provider: Provider) -> Self {
        let api = provider.api();
        // Most of OpenAI's models refuse audio, and most compatible endpoints refuse a PDF.
        let allows_media = Arc::new(move |mime_type: &str| match api {
            Api::Chat => mime_type.starts_with("image/"),
            Api::Responses => !mime_type.starts_with("audio/"),
            _ => true,
        });
        // This is Claude's limit, which is also reached through Chat Completions.
        let image_side =
            if matches!(api, Api::Responses | Api::Gemini) { usize::MAX } else { 8000 };
        Self {
            provider,
            limits: Limits { text: 50_000, media: 5_000_000, image_side, allows_media },
        }
    }

    /// Sets how many bytes of text of one result or message the model is shown. The default is
    /// 50,000.
    pub fn max_text_size(mut self, bytes: usize) -> Self {
        self.limits.text = bytes;
        self
    }

    /// Sets how many bytes of images, audio and PDFs of one result or message the model is shown,
    /// counted in base64. The default is 5,000,000. Pass 0 for a model that reads only text.
    pub fn max_media_size(mut self, bytes: usize) -> Self {
        self.limits.media = bytes;
        self
    }

    /// Leaves out an image that is wider or higher than this. The default is 8,000 pixels, and no
    /// limit for Responses and Gemini, which scale images down.
    pub fn max_image_side(mut self, pixels: usize) -> Self {
        self.limits.image_side = pixels;
        self
    }

    /// Says which media types the model takes, of those that the provider has a form for. By
    /// default that is only images for Chat Completions, all but audio for Responses, and
    /// otherwise all.
    pub fn allow_media(mut self, allows: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.limits.allows_media = Arc::new(allows);
        self
    }

    /// A prompt's messages. Neighbours of one role become one message, as some models require.
    pub fn prompt(&self, prompt: &GetPromptResult) -> Vec<Value> {
        let mut writer = self.writer();
        let runs = prompt.messages.chunk_by(|a, b| a.role == b.role).flat_map(|run| {
            let is_assistant = run.iter().all(|message| message.role == Role::Assistant);
            let shown = writer.message(is_assistant, run.iter().map(|message| &message.content));
            messages::message(self.provider.api(), is_assistant, &shown.parts, Vec::new())
        });
        runs.collect()
    }

    /// A message of the user with a resource's URI and contents, or none if it has no contents.
    pub fn resource(&self, resource: &ReadResourceResult) -> Vec<Value> {
        let embed = |contents| Content::Resource(EmbeddedResource::new(contents).into());
        let blocks = Vec::from_iter(resource.contents.iter().cloned().map(embed));
        let shown = self.writer().message(false, &blocks);
        messages::message(self.provider.api(), false, &shown.parts, Vec::new())
    }

    /// The body of a request to the provider, for a server's sampling request. Add the model's
    /// name. Tools are offered without strict mode.
    pub fn sampling_request(&self, request: &CreateMessageRequest) -> Value {
        sampling::body(self.provider.plain(), self.writer(), request)
    }

    /// The answer to a sampling request, from the provider's whole response. It fails where
    /// [`Toolbox::read`](super::Toolbox::read) does, and for a call that is wrong. `model` is the
    /// name to report if the response has none.
    pub fn sampling_result(
        &self,
        request: &CreateMessageRequest,
        response: &(impl Serialize + ?Sized),
        model: &str,
    ) -> Result<CreateMessageResult> {
        sampling::result(self.provider.plain(), request, &json::given(response)?, model)
    }

    pub(super) fn writer(&self) -> Writer<'_> {
        Writer::new(self.provider.api(), &self.limits)
    }
}

impl fmt::Debug for Converter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Converter").field("provider", &self.provider).finish_non_exhaustive()
    }
}
