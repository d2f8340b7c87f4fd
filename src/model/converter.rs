//! Prompts, resources and sampling in a provider's form, and the limits on what a model is shown.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::definitions::Definitions;
use super::json::{self, without_nulls};
use super::messages::shown::{Limits, Writer, embed};
use super::messages::{self, Answer};
use super::provider::{Api, NameRule, Provider};
use super::response::{self, Stop, WrittenCall, failed};
use crate::error::{Result, excerpt};
use crate::protocol::{
    CallToolResult, Content, CreateMessageRequest, CreateMessageResult, GetPromptResult, RawJson,
    ReadResourceResult, Role, SamplingContent, ToolChoiceMode, ToolUse,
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
///
/// # Content
///
/// - Structured content is added, with every digit, unless the blocks already say the same. A copy
///   of an image or other media in it is replaced by a note.
/// - A block whose `audience` does not include the assistant is left out, and so is its copy in
///   structured content.
/// - A link becomes a line of text. An embedded resource gives its URI, and then its text or media.
/// - An image or PDF is sent as the type that its bytes have, whatever its label says.
/// - What cannot be sent becomes a placeholder: `[Left out: image/bmp of 5120 bytes, as this format
///   cannot be shown.]` That includes a block that cannot be read, an image with a damaged header,
///   and for Anthropic and Bedrock media in an error.
///
/// | Limit | Default | Set by |
/// | --- | --- | --- |
/// | Text in one result, cut at a character and followed by a notice | 50,000 bytes | `max_text_size` |
/// | Media in one result, in base64 | 5,000,000 bytes | `max_media_size`; 0 suits a model that reads only text |
/// | Media types | only images for Chat Completions, no audio for Responses, otherwise all | `allow_media` |
/// | An image's width or height | 8,000 pixels; no limit for Responses and Gemini | `max_image_side` |
/// | Media in one turn | 20 images and 5 others | |
///
/// `Outcome::is_partial` says that the model saw less than `Outcome::result` holds.
///
/// A toolbox sees one turn, and does not know the model. Limits on a whole conversation are yours
/// to keep. For one, Claude takes only 2,000 pixels a side once a request has more than 20 images,
/// so drop old images or set `max_image_side(2000)`.
#[derive(Clone)]
#[must_use]
pub struct Converter {
    provider: Provider,
    pub(super) limits: Limits,
}

impl Converter {
    /// Makes a converter with the default limits.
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

    /// Converts a prompt's messages. Consecutive messages of one role become one, as some models
    /// require.
    pub fn prompt(&self, prompt: &GetPromptResult) -> Vec<Value> {
        let mut writer = self.writer();
        let runs = prompt.messages.chunk_by(|a, b| a.role == b.role).flat_map(|run| {
            let is_assistant = run.iter().all(|message| message.role == Role::Assistant);
            let shown = writer.message(is_assistant, run.iter().map(|message| &message.content));
            messages::message(self.provider.api(), is_assistant, &shown.parts, Vec::new())
        });
        runs.collect()
    }

    /// Converts a resource into a user message with its URI and contents. A resource with no
    /// contents gives no message.
    pub fn resource(&self, resource: &ReadResourceResult) -> Vec<Value> {
        let blocks = Vec::from_iter(resource.contents.iter().cloned().map(embed));
        let shown = self.writer().message(false, &blocks);
        messages::message(self.provider.api(), false, &shown.parts, Vec::new())
    }

    /// Converts a server's sampling request into the body of a request to the provider. Add the
    /// model's name to it. Tools are offered without strict mode.
    ///
    /// The body has the messages, system prompt, tools, tool choice and token limit. It has the
    /// stop sequences except for Responses, which has none, and the temperature except for
    /// Anthropic, whose newer models refuse it. For Chat Completions the limit is
    /// `max_completion_tokens`; rename it for an endpoint that knows only `max_tokens`. Choosing
    /// the model, and asking the user, are up to you.
    pub fn sampling_request(&self, request: &CreateMessageRequest) -> Value {
        request_body(self.provider.plain(), self.writer(), request)
    }

    /// Converts the provider's whole response into the result of a sampling request. It fails where
    /// [`Toolbox::read`](super::Toolbox::read) does, and for a call that is wrong. `model` is the
    /// name to report if the response has none.
    pub fn sampling_result(
        &self,
        request: &CreateMessageRequest,
        response: &(impl Serialize + ?Sized),
        model: &str,
    ) -> Result<CreateMessageResult> {
        read_result(self.provider.plain(), request, &json::given(response)?, model)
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

/// The key in a tool use's `_meta` that carries Gemini's signature to the server and back.
const SIGNATURE: &str = "mcp-dial/thoughtSignature";

/// Writes a server's sampling request as the body of a request to the provider.
fn request_body(provider: Provider, writer: Writer, request: &CreateMessageRequest) -> Value {
    let api = provider.api();
    let mut messages = conversation(api, writer, request);
    let tools = Some(Definitions::new(provider, request.tools.iter().flatten()))
        .filter(|tools| !tools.is_empty());
    let mode = request.tool_choice.as_ref().and_then(|choice| choice.mode.as_ref());
    // The provider's names for `required` and `none`. Its default is `auto`.
    let choice = |required, none| match mode.filter(|_| tools.is_some()) {
        Some(ToolChoiceMode::Required) => Some(required),
        Some(ToolChoiceMode::None) => Some(none),
        _ => None,
    };
    let system = request.system_prompt.as_ref().filter(|text| !text.trim().is_empty());
    let stop = request.stop_sequences.as_ref().filter(|all| !all.is_empty());
    let (max_tokens, temperature) = (request.max_tokens, request.temperature);
    without_nulls(match api {
        Api::Chat => {
            messages.splice(..0, system.map(|text| json!({"role": "system", "content": text})));
            json!({
                "messages": messages, "tools": tools, "tool_choice": choice("required", "none"),
                "max_completion_tokens": max_tokens, "temperature": temperature, "stop": stop,
            })
        }
        Api::Responses => json!({
            "input": messages, "instructions": system, "tools": tools,
            "tool_choice": choice("required", "none"),
            "max_output_tokens": max_tokens, "temperature": temperature,
        }),
        // Its newer models refuse a temperature.
        Api::Anthropic => json!({
            "messages": messages, "system": system, "tools": tools,
            "tool_choice": choice("any", "none").map(|mode| json!({"type": mode})),
            "max_tokens": max_tokens, "stop_sequences": stop,
        }),
        Api::Gemini => json!({
            "contents": messages, "tools": tools,
            "systemInstruction": system.map(|text| json!({"parts": [{"text": text}]})),
            "toolConfig": choice("ANY", "NONE").map(|mode| json!({"functionCallingConfig": {"mode": mode}})),
            "generationConfig": without_nulls(json!({
                "maxOutputTokens": max_tokens, "temperature": temperature, "stopSequences": stop,
            })),
        }),
        Api::Bedrock => {
            // It has no `none`, and refuses earlier calls in a request without tools.
            let mut blocks = request.messages.iter().flat_map(|message| message.content.blocks());
            let has_calls = blocks.any(|block| matches!(block, Content::ToolUse(_)));
            let choice = choice("any", "none");
            let config =
                tools.as_ref().filter(|_| choice != Some("none") || has_calls).map(|tools| {
                    let choice = (choice == Some("any")).then(|| json!({"any": {}}));
                    without_nulls(json!({"tools": tools, "toolChoice": choice}))
                });
            json!({
                "messages": messages, "toolConfig": config,
                "system": system.map(|text| json!([{"text": text}])),
                "inferenceConfig": without_nulls(json!({
                    "maxTokens": max_tokens, "temperature": temperature, "stopSequences": stop,
                })),
            })
        }
    })
}

fn conversation(api: Api, mut writer: Writer, request: &CreateMessageRequest) -> Vec<Value> {
    let (mut written, mut names) = (Vec::new(), HashMap::new());
    for run in request.messages.chunk_by(|a, b| a.role == b.role) {
        let is_assistant = run.iter().all(|message| message.role == Role::Assistant);
        let (mut calls, mut results, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for block in run.iter().flat_map(|message| message.content.blocks()) {
            match block {
                Content::ToolUse(tool_use) if is_assistant => {
                    let name = NameRule::for_tools(api).offered(&tool_use.name);
                    calls.push(call(api, tool_use, &name));
                    names.insert(&tool_use.id, name);
                }
                Content::ToolResult(result) if !is_assistant => results.push(result),
                other => rest.push(other),
            }
        }
        let answers = results.into_iter().map(|answer| {
            let mut result = CallToolResult::new(answer.content.clone());
            (result.structured_content, result.is_error) =
                (answer.structured_content.clone(), answer.is_error);
            let name = names.get(&answer.tool_use_id).map_or("", String::as_str);
            Answer { id: Some(&answer.tool_use_id), name, shown: writer.outcome(&Ok(result)) }
        });
        written.extend(messages::answers(api, &Vec::from_iter(answers)));
        let parts = writer.message(is_assistant, rest).parts;
        written.extend(messages::message(api, is_assistant, &parts, calls));
    }
    written
}

/// An earlier call of the model's, in the provider's form.
fn call(api: Api, ToolUse { id, input, meta, .. }: &ToolUse, name: &str) -> Value {
    let text = json::encode(input);
    let input = json::to_value(&text).unwrap_or_else(|_| json!({}));
    match api {
        Api::Chat => {
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": text.as_str()}})
        }
        Api::Responses => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": text.as_str()})
        }
        Api::Anthropic => json!({"type": "tool_use", "id": id, "name": name, "input": input}),
        Api::Gemini => without_nulls(json!({
            "functionCall": {"id": id, "name": name, "args": input},
            "thoughtSignature": meta.as_ref().and_then(|meta| meta.get(SIGNATURE)),
        })),
        Api::Bedrock => json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}),
    }
}

/// Reads the provider's response as the result of a sampling request.
fn read_result(
    provider: Provider,
    request: &CreateMessageRequest,
    response: &RawJson,
    model: &str,
) -> Result<CreateMessageResult> {
    let mut response = response::read(provider, response)?;
    // The stop reason tells the server that something is missing.
    response.calls.retain(|call| response.stop == Stop::Finished || call.arguments.is_ok());
    let reason = match &response.stop {
        Stop::Finished if response.calls.is_empty() => "endTurn",
        Stop::Finished => "toolUse",
        Stop::Length => "maxTokens",
        Stop::Refused => "refusal",
        Stop::Paused => "pauseTurn",
        Stop::Other(reason) => reason,
    };
    let has_text = response.calls.is_empty() || !response.text.is_empty();
    let mut content = Vec::from_iter(has_text.then(|| Content::text(response.text)));
    let tools = Definitions::new(provider, request.tools.iter().flatten());
    for (index, call) in response.calls.into_iter().enumerate() {
        let unique_id = format!("call_{}_{index}", request.messages.len());
        content.push(Content::ToolUse(tool_use(call, unique_id, &tools)?));
    }
    // Revisions before 2025-11-25 take one block, and no list.
    let content = match <[Content; 1]>::try_from(content) {
        Ok([block]) => SamplingContent::from(block),
        Err(blocks) => blocks.into(),
    };
    let model = response.model.as_deref().unwrap_or(model);
    let result = CreateMessageResult::new(Role::Assistant, content, model);
    Ok(CreateMessageResult { stop_reason: Some(reason.to_owned()), ..result })
}

fn tool_use(call: WrittenCall, unique_id: String, tools: &Definitions) -> Result<ToolUse> {
    let wrong = |why: String| failed(format!("the model's call of {}: {why}", excerpt(&call.name)));
    let definition = tools.get(&call.name).ok_or_else(|| wrong("there is no such tool".into()))?;
    let input = definition.restore(call.arguments.map_err(wrong)?)?;
    let meta =
        call.signature.map(|signature| [(SIGNATURE.to_owned(), signature)].into_iter().collect());
    Ok(ToolUse {
        meta,
        ..ToolUse::new(call.id.unwrap_or(unique_id), definition.tool_name(), input)
    })
}
