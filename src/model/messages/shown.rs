//! Decides what a model is shown of a result or a message: which parts, within which limits.

use std::collections::HashSet;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::model::json::{self, truncate};
use crate::model::provider::Api;
use crate::protocol::json::lenient::UNREADABLE;
use crate::protocol::{
    Annotations, CallToolResult, Content, EmbeddedResource, RawJson, Resource, ResourceContents,
    Role,
};

/// Bedrock's limits for one message, which are the lowest.
const MAX_IMAGES: usize = 20;
const MAX_OTHER_MEDIA: usize = 5;

#[derive(Clone)]
pub struct Limits {
    /// The bytes of text in one result.
    pub text: usize,
    /// The bytes of media in one result, in base64.
    pub media: usize,
    /// The pixels of an image's longer side.
    pub image_side: usize,
    pub allows_media: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

#[derive(Clone)]
pub enum Part {
    /// Never blank, and never next to another text.
    Text(String),
    /// Structured content that is all of the result.
    Json(Value),
    /// The data is valid base64.
    Media(Format, String),
}

/// What a model is shown of one result or message. For a result, it has at least one part.
#[derive(Default)]
pub struct Shown {
    pub parts: Vec<Part>,
    pub is_error: bool,
    /// Whether text was cut or a part left out.
    pub is_partial: bool,
}

/// Writes the results of one turn, or the messages of one request. They share the limits on the
/// number of media.
pub struct Writer<'a> {
    api: Api,
    limits: &'a Limits,
    images: usize,
    other_media: usize,
}

#[derive(Default)]
struct Draft {
    shown: Shown,
    text_left: usize,
    text_cut: usize,
    media_left: usize,
    /// Why there can be no media here.
    text_only: Option<&'static str>,
}

impl<'w> Writer<'w> {
    pub fn new(api: Api, limits: &'w Limits) -> Self {
        Self { api, limits, images: 0, other_media: 0 }
    }

    pub fn outcome(&mut self, outcome: &Result<CallToolResult>) -> Shown {
        let mut draft = self.draft();
        match outcome {
            Ok(result) => self.result(&mut draft, result),
            Err(error) => {
                draft.shown.is_error = true;
                draft.note(&failure(error));
            }
        }
        match (draft.shown.parts.is_empty() && draft.text_cut == 0, draft.shown.is_partial) {
            (true, true) => draft.note("The tool ran, and its result is only for the user."),
            (true, false) => draft.note("The tool ran, and returned nothing."),
            (false, _) => {}
        }
        draft.finish()
    }

    /// One message of a prompt or a sampling request.
    pub fn message<'a>(
        &mut self,
        is_assistant: bool,
        blocks: impl IntoIterator<Item = &'a Content>,
    ) -> Shown {
        let mut draft = self.draft();
        draft.text_only = is_assistant.then_some("an assistant's message can only hold text");
        blocks.into_iter().for_each(|block| self.block(&mut draft, block));
        draft.finish()
    }

    fn draft(&self) -> Draft {
        Draft { text_left: self.limits.text, media_left: self.limits.media, ..Draft::default() }
    }

    fn result(&mut self, draft: &mut Draft, result: &CallToolResult) {
        if result.is_error() {
            draft.shown.is_error = true;
            draft.note("The tool was called, and reported an error:");
            let is_limited = matches!(self.api, Api::Anthropic | Api::Bedrock);
            draft.text_only = is_limited.then_some("an error can only hold text");
        }
        result.content.iter().for_each(|block| self.block(draft, block));
        if result
            .extra
            .get(UNREADABLE)
            .is_some_and(|unreadable| unreadable.get("content").is_some())
        {
            draft.placeholder("content", "it cannot be read");
        }
        let Some(data) = result.structured_content.as_ref().filter(|data| !repeats(data, result))
        else {
            return;
        };
        let text = without_payloads(data, result);
        let is_alone = draft.shown.parts.is_empty() && text.len() <= draft.text_left;
        let value = (is_alone && json::has_short_numbers(data)).then(|| text.parse::<Value>().ok());
        match value.flatten() {
            Some(value) if value.is_object() => draft.shown.parts.push(Part::Json(value)),
            _ => draft.text(&text),
        }
    }

    fn block(&mut self, draft: &mut Draft, block: &Content) {
        match block {
            _ if !is_for_model(annotations(block)) => draft.shown.is_partial = true,
            Content::Text(block) => draft.text(&block.text),
            Content::Image(media) | Content::Audio(media) => {
                self.media(draft, &media.data, &media.mime_type)
            }
            Content::ResourceLink(link) => draft.text(&describe_link(link)),
            Content::Resource(embedded) => self.resource(draft, &embedded.resource),
            Content::Unreadable(_) => draft.placeholder("a block", "it cannot be read"),
            _ => draft.placeholder("a block", "its type is not known"),
        }
    }

    fn resource(&mut self, draft: &mut Draft, resource: &ResourceContents) {
        draft.text(&format!("[Resource {}]", excerpt(&resource.uri)));
        match (&resource.text, &resource.blob) {
            (Some(text), _) => draft.text(text),
            (None, Some(blob)) => {
                self.media(draft, blob, resource.mime_type.as_deref().unwrap_or("data"))
            }
            (None, None) => draft.placeholder("its contents", "the server sent none"),
        }
    }

    fn media(&mut self, draft: &mut Draft, data: &str, label: &str) {
        let label = label.split(';').next().unwrap_or(label).trim().to_ascii_lowercase();
        let Ok(bytes) = BASE64_STANDARD.decode(data) else {
            return draft.placeholder(&excerpt(&label), "it is not valid base64");
        };
        let format = Format::of(&bytes, &label);
        if format.is_none()
            && is_text(&label)
            && let Ok(text) = str::from_utf8(&bytes)
        {
            return draft.text(text);
        }
        match self.admit(draft, format, &bytes, data.len()) {
            Ok(format) => draft.shown.parts.push(Part::Media(format, data.to_owned())),
            Err(why) => {
                draft.placeholder(&format!("{} of {} bytes", excerpt(&label), bytes.len()), &why)
            }
        }
    }

    /// Counts a piece of media against the limits, or says why it cannot be sent.
    fn admit(
        &mut self,
        draft: &mut Draft,
        format: Option<Format>,
        bytes: &[u8],
        size: usize,
    ) -> Result<Format, String> {
        let is_taken = |format: &Format| {
            format.is_taken_by(self.api) && (self.limits.allows_media)(format.mime_type)
        };
        let format = format.filter(is_taken).ok_or("this format cannot be shown")?;
        if let Some(why) = draft.text_only {
            return Err(why.into());
        }
        if format.kind == MediaKind::Image {
            let imagesize::ImageSize { width, height } =
                imagesize::blob_size(bytes).map_err(|_| "it is damaged")?;
            let max = self.limits.image_side;
            if width.max(height) > max {
                return Err(format!(
                    "it has {width} by {height} pixels, and a side may have {max}"
                ));
            }
        }
        let (count, max) = match format.kind {
            MediaKind::Image => (&mut self.images, MAX_IMAGES),
            MediaKind::Audio | MediaKind::Pdf => (&mut self.other_media, MAX_OTHER_MEDIA),
        };
        if *count == max {
            return Err("there are too many in this turn".into());
        }
        draft.media_left = draft.media_left.checked_sub(size).ok_or("it is too large")?;
        *count += 1;
        Ok(format)
    }
}

impl Draft {
    fn finish(mut self) -> Shown {
        if self.text_cut > 0 {
            let what = format!("the last {} bytes of text", self.text_cut);
            self.shown.is_partial = true;
            self.note(&left_out(&what, "the result is too long"));
        }
        self.shown
    }

    /// Adds as much text as the budget has left.
    fn text(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let start = truncate(text, self.text_left);
        self.text_cut += text.len() - start.len();
        // One more for the line break before the next text.
        self.text_left =
            if self.text_cut > 0 { 0 } else { self.text_left.saturating_sub(start.len() + 1) };
        self.note(start);
    }

    /// Says that a block was left out. This counts against the budget, as there may be any number.
    fn placeholder(&mut self, what: &str, why: &str) {
        self.shown.is_partial = true;
        self.text(&left_out(what, why));
    }

    /// Adds text outside the budget.
    fn note(&mut self, text: &str) {
        match self.shown.parts.last_mut() {
            _ if text.trim().is_empty() => {}
            Some(Part::Text(last)) => last.extend(["\n", text]),
            _ => self.shown.parts.push(Part::Text(text.to_owned())),
        }
    }
}

fn left_out(what: &str, why: &str) -> String {
    format!("[Left out: {what}, as {why}.]")
}

fn failure(error: &Error) -> String {
    if error.may_have_run() {
        format!("The tool may have run, so check before you call it again: {}", cause(error))
    } else {
        format!("The tool did not run: {}", cause(error))
    }
}

pub fn cause(error: &Error) -> String {
    // The message of these can hold a child's stderr, which is not for a model's provider to read.
    match error.kind() {
        ErrorKind::Connect => "its server could not be reached".into(),
        ErrorKind::ConnectionLost => "the connection to its server was lost".into(),
        ErrorKind::Restarted => "its server has restarted, and has lost its state".into(),
        ErrorKind::Timeout => "its server did not answer in time".into(),
        _ => excerpt(&error.to_string()),
    }
}

pub fn embed(contents: ResourceContents) -> Content {
    Content::Resource(EmbeddedResource::new(contents).into())
}

/// Whether the audience is not named, or has the model in it.
pub fn is_for_model(annotations: Option<&Annotations>) -> bool {
    let audience = annotations.and_then(|annotations| annotations.audience.as_ref());
    audience.is_none_or(|roles| roles.is_empty() || roles.contains(&Role::Assistant))
}

fn annotations(block: &Content) -> Option<&Annotations> {
    match block {
        Content::Text(text) => text.annotations.as_ref(),
        Content::Image(media) | Content::Audio(media) => media.annotations.as_ref(),
        Content::ResourceLink(link) => link.annotations.as_ref(),
        Content::Resource(embedded) => embedded.annotations.as_ref(),
        _ => None,
    }
}

fn describe_link(link: &Resource) -> String {
    let size = link.size.map(|size| format!("{size} bytes"));
    let name = link.title.as_ref().unwrap_or(&link.name);
    let details = [Some(name), link.mime_type.as_ref(), size.as_ref(), link.description.as_ref()];
    let details = details.into_iter().flatten().filter(|detail| !detail.is_empty());
    details.fold(format!("[Link to the resource {}", link.uri), |text, detail| text + "; " + detail)
        + "]"
}

/// Whether the blocks of a result say all that its structured content does. Servers repeat it as
/// JSON, and SDKs wrap a plain value or list in an object of one member, with a block per item.
fn repeats(data: &RawJson, result: &CallToolResult) -> bool {
    let Ok(data) = json::to_value(data) else { return false };
    let parse = |text: &str| json::to_value(&serde_json::from_str(text).ok()?).ok();
    let says = |text: &str, data: &Value| {
        data.as_str() == Some(text) || parse(text).as_ref() == Some(data)
    };
    let texts: Vec<_> = result.content.iter().filter_map(Content::as_text).collect();
    let wrapped = data
        .as_object()
        .filter(|members| members.len() == 1)
        .and_then(|members| members.values().next());
    let items = wrapped.and_then(Value::as_array).filter(|items| !items.is_empty());
    let is_each_text = |items: &Vec<Value>| {
        items.len() == texts.len() && texts.iter().zip(items).all(|(text, item)| says(text, item))
    };
    let is_each_block = |items: &Vec<Value>| {
        json::to_value(&json::encode(&result.content))
            .is_ok_and(|blocks| blocks.as_array() == Some(items))
    };
    data.is_null()
        || texts
            .iter()
            .any(|text| says(text, &data) || wrapped.is_some_and(|inner| says(text, inner)))
        || items.is_some_and(|items| is_each_text(items) || is_each_block(items))
}

/// Structured content as text, without its copies of media and of text that is only for the user.
fn without_payloads(data: &RawJson, result: &CallToolResult) -> String {
    let payloads = result.content.iter().filter_map(|block| {
        let is_hidden = !is_for_model(annotations(block));
        match block {
            Content::Image(media) | Content::Audio(media) => Some(&media.data),
            Content::Resource(embedded) => embedded.resource.blob.as_ref().or(embedded
                .resource
                .text
                .as_ref()
                .filter(|_| is_hidden)),
            Content::Text(text) if is_hidden => Some(&text.text),
            _ => None,
        }
    });
    let payloads: HashSet<_> =
        payloads.map(String::as_str).filter(|payload| !payload.is_empty()).collect();
    json::replace(data, |token| {
        let text: String = (!payloads.is_empty()).then(|| serde_json::from_str(token).ok())??;
        let bare = text.split_once(";base64,").map_or(text.as_str(), |(_, data)| data);
        payloads.contains(bare).then(|| format!("{:?}", left_out("a copy", "a block has it")))
    })
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MediaKind {
    Image,
    Audio,
    Pdf,
}

/// A format of images, audio or documents that some provider takes.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub kind: MediaKind,
    pub mime_type: &'static str,
    /// What Bedrock and Chat Completions call it.
    pub name: &'static str,
}

impl Format {
    /// Goes by the bytes of an image or a PDF: servers often mislabel screenshots, and a provider
    /// refuses the whole request over a label that does not match.
    pub fn of(bytes: &[u8], label: &str) -> Option<Self> {
        let (kind, mime_type, name) = match (bytes, label) {
            ([0x89, b'P', b'N', b'G', ..], _) => (MediaKind::Image, "image/png", "png"),
            ([0xff, 0xd8, 0xff, ..], _) => (MediaKind::Image, "image/jpeg", "jpeg"),
            ([b'G', b'I', b'F', b'8', ..], _) => (MediaKind::Image, "image/gif", "gif"),
            ([b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..], _) => {
                (MediaKind::Image, "image/webp", "webp")
            }
            ([b'%', b'P', b'D', b'F', ..], _) => (MediaKind::Pdf, "application/pdf", "pdf"),
            ([], _) => return None,
            (_, "audio/wav" | "audio/wave" | "audio/x-wav") => {
                (MediaKind::Audio, "audio/wav", "wav")
            }
            (_, "audio/mpeg" | "audio/mp3") => (MediaKind::Audio, "audio/mpeg", "mp3"),
            (_, "audio/ogg") => (MediaKind::Audio, "audio/ogg", "ogg"),
            _ => return None,
        };
        Some(Self { kind, mime_type, name })
    }

    pub fn is_taken_by(self, api: Api) -> bool {
        match (self.kind, api) {
            (MediaKind::Image, Api::Gemini) => self.name != "gif",
            (MediaKind::Audio, Api::Chat) => self.name != "ogg",
            (MediaKind::Audio, Api::Anthropic | Api::Bedrock) => false,
            _ => true,
        }
    }
}

/// Whether a blob of this media type is text in base64.
fn is_text(mime_type: &str) -> bool {
    mime_type.starts_with("text/")
        || ["json", "/xml", "+xml", "yaml"].iter().any(|ending| mime_type.ends_with(ending))
}
