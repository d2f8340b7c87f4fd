//! Decides what a model is told of a call: which parts of the result, within which limits.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::media::{self, Format, Kind};
use super::provider::Api;
use super::text;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::{CallToolResult, Content, RawJson, Resource, ResourceContents};

/// Bedrock's limits for one message, which are the lowest.
const MAX_IMAGES: usize = 20;
const MAX_OTHER_MEDIA: usize = 5;

#[derive(Clone)]
pub(super) struct Limits {
    /// The bytes of text in one result.
    pub text: usize,
    /// The bytes of media in one result, in base64.
    pub media: usize,
    pub allows_media: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

pub(super) enum Part<'a> {
    /// Never blank, and never next to another text.
    Text(String),
    /// Structured content that is all of the result.
    Json(&'a RawJson),
    /// The data is valid base64.
    Media(Format, &'a str),
}

/// What a model is told of one call. It has at least one part.
#[derive(Default)]
pub(super) struct Reply<'a> {
    pub parts: Vec<Part<'a>>,
    pub is_error: bool,
    /// Whether text was cut or a part left out.
    pub is_partial: bool,
}

/// Writes the replies of one turn, which share the limits on the number of media.
pub(super) struct Writer<'a> {
    api: Api,
    limits: &'a Limits,
    images: usize,
    other_media: usize,
}

/// A reply that is being written.
#[derive(Default)]
struct Draft<'a> {
    reply: Reply<'a>,
    text_left: usize,
    text_cut: usize,
    media_left: usize,
}

impl<'w> Writer<'w> {
    pub fn new(api: Api, limits: &'w Limits) -> Self {
        Self { api, limits, images: 0, other_media: 0 }
    }

    pub fn reply<'a>(&mut self, outcome: &'a Result<CallToolResult>) -> Reply<'a> {
        let Limits { text: text_left, media: media_left, .. } = *self.limits;
        let mut draft = Draft { text_left, media_left, ..Draft::default() };
        match outcome {
            Ok(result) => self.result(&mut draft, result),
            Err(error) => {
                draft.reply.is_error = true;
                draft.note(&failure(error));
            }
        }
        if draft.text_cut > 0 {
            let what = format!("the last {} bytes of text", draft.text_cut);
            draft.reply.is_partial = true;
            draft.note(&left_out(&what, "the result is too long"));
        }
        if draft.reply.parts.is_empty() {
            draft.note("The tool ran, and returned nothing.");
        }
        draft.reply
    }

    fn result<'a>(&mut self, draft: &mut Draft<'a>, result: &'a CallToolResult) {
        if result.is_error() {
            draft.reply.is_error = true;
            draft.note("The tool was called, and reported an error:");
        }
        for block in &result.content {
            match block {
                Content::Text(block) => draft.text(&block.text),
                Content::Image(it) | Content::Audio(it) => {
                    self.media(draft, &it.data, &it.mime_type)
                }
                Content::ResourceLink(link) => draft.text(&describe_link(link)),
                Content::Resource(embedded) => self.resource(draft, &embedded.resource),
                _ => draft.placeholder("a block", "its type is not known"),
            }
        }
        let is_new = |data: &&RawJson| !data.parse().is_ok_and(|it| repeats(&it, result));
        let Some(data) = result.structured_content.as_ref().filter(is_new) else { return };
        let json = data.to_string();
        if draft.reply.parts.is_empty() && json.starts_with('{') && json.len() <= draft.text_left {
            draft.reply.parts.push(Part::Json(data));
        } else {
            draft.text(&json);
        }
    }

    fn resource<'a>(&mut self, draft: &mut Draft<'a>, resource: &'a ResourceContents) {
        draft.text(&format!("[Resource {}]", excerpt(&resource.uri)));
        match (&resource.text, &resource.blob) {
            (Some(text), _) => draft.text(text),
            (None, Some(blob)) => {
                self.media(draft, blob, resource.mime_type.as_deref().unwrap_or("data"))
            }
            (None, None) => {}
        }
    }

    fn media<'a>(&mut self, draft: &mut Draft<'a>, data: &'a str, label: &str) {
        let label = label.split(';').next().unwrap_or(label).trim().to_ascii_lowercase();
        let Ok(bytes) = BASE64_STANDARD.decode(data) else {
            return draft.placeholder(&excerpt(&label), "it is not valid base64");
        };
        let format = Format::of(&bytes, &label);
        if format.is_none()
            && media::is_text(&label)
            && let Ok(text) = str::from_utf8(&bytes)
        {
            return draft.text(text);
        }
        match self.admit(draft, format, data.len()) {
            Ok(format) => draft.reply.parts.push(Part::Media(format, data)),
            Err(why) => {
                draft.placeholder(&format!("{} of {} bytes", excerpt(&label), bytes.len()), why)
            }
        }
    }

    /// Counts a piece of media against the limits, or says why it cannot be sent.
    fn admit(
        &mut self,
        draft: &mut Draft,
        format: Option<Format>,
        size: usize,
    ) -> Result<Format, &'static str> {
        let is_taken =
            |it: &Format| it.is_taken_by(self.api) && (self.limits.allows_media)(it.mime_type);
        let format = format.filter(is_taken).ok_or("this format cannot be shown")?;
        if draft.reply.is_error && matches!(self.api, Api::Anthropic | Api::Bedrock) {
            return Err("an error can only hold text");
        }
        let (count, max) = match format.kind {
            Kind::Image => (&mut self.images, MAX_IMAGES),
            Kind::Audio | Kind::Pdf => (&mut self.other_media, MAX_OTHER_MEDIA),
        };
        if *count == max {
            return Err("there are too many in this turn");
        }
        draft.media_left = draft.media_left.checked_sub(size).ok_or("it is too large")?;
        *count += 1;
        Ok(format)
    }
}

impl Draft<'_> {
    /// Adds as much text as the budget has left.
    fn text(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let start = text::start(text, self.text_left);
        self.text_cut += text.len() - start.len();
        // One more for the line break before the next text.
        self.text_left =
            if self.text_cut > 0 { 0 } else { self.text_left.saturating_sub(start.len() + 1) };
        self.note(start);
    }

    /// Says that a block was left out. This counts against the budget, as there may be any number.
    fn placeholder(&mut self, what: &str, why: &str) {
        self.reply.is_partial = true;
        self.text(&left_out(what, why));
    }

    /// Adds text outside the budget.
    fn note(&mut self, text: &str) {
        match self.reply.parts.last_mut() {
            _ if text.trim().is_empty() => {}
            Some(Part::Text(last)) => last.extend(["\n", text]),
            _ => self.reply.parts.push(Part::Text(text.to_owned())),
        }
    }
}

fn left_out(what: &str, why: &str) -> String {
    format!("[Left out: {what}, as {why}.]")
}

fn failure(error: &Error) -> String {
    // The message of these can hold a child's stderr, which is not for a model's provider to read.
    let cause = match error.kind() {
        ErrorKind::Connect => "its server could not be reached".into(),
        ErrorKind::ConnectionLost => "the connection to its server was lost".into(),
        ErrorKind::Timeout => "its server did not answer in time".into(),
        _ => excerpt(&error.to_string()),
    };
    if error.may_have_run() {
        format!("The tool may have run, so check before you call it again: {cause}")
    } else {
        format!("The tool did not run: {cause}")
    }
}

fn describe_link(link: &Resource) -> String {
    let size = link.size.map(|size| format!("{size} bytes"));
    let name = link.title.as_ref().unwrap_or(&link.name);
    let details = [Some(name), link.mime_type.as_ref(), size.as_ref(), link.description.as_ref()];
    let details = details.into_iter().flatten().filter(|detail| !detail.is_empty());
    details.fold(format!("[Link to the resource {}", link.uri), |text, it| text + "; " + it) + "]"
}

/// Whether the text of a result says all that its structured content does. Servers mirror it as
/// JSON, and SDKs wrap a plain value or list in an object of one member, with a block per item.
fn repeats(data: &Value, result: &CallToolResult) -> bool {
    let says = |text: &str, data: &Value| {
        data.as_str() == Some(text)
            || serde_json::from_str::<Value>(text).is_ok_and(|it| it == *data)
    };
    let texts: Vec<_> = result.content.iter().filter_map(Content::as_text).collect();
    let wrapped = data.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
    let items =
        wrapped.and_then(Value::as_array).filter(|it| it.len() == texts.len() && !it.is_empty());
    data.is_null()
        || texts.iter().any(|text| says(text, data) || wrapped.is_some_and(|it| says(text, it)))
        || items.is_some_and(|items| texts.iter().zip(items).all(|(text, item)| says(text, item)))
}
