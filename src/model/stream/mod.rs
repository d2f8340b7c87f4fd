//! Puts a streamed response together, from the provider's events.

mod blocks;
mod chunks;

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use self::blocks::{Anthropic, Bedrock};
use self::chunks::{Chat, Gemini, Responses};
use super::json;
use super::provider::{Api, Provider};
use super::response::{check_for_error, failed};
use crate::error::{Error, Result};
use crate::protocol::{JsonObject, RawJson};

/// Takes the events of one streamed response, gives its text as it comes, and at the end gives the
/// response that the provider would have sent without streaming.
///
/// To interrupt the model, drop the stream. Only the first of several choices is read, and Vertex's
/// `streamFunctionCallArguments` is refused.
///
/// ```no_run
/// use mcp_dial::model::{Provider, ResponseStream, Toolbox};
///
/// # async fn run(toolbox: Toolbox, mut body: mcp_dial::reqwest::Response) -> Result<(), mcp_dial::BoxError> {
/// let mut stream = ResponseStream::new(Provider::Anthropic);
/// while let Some(bytes) = body.chunk().await? {
///     print!("{}", stream.push_bytes(&bytes)?);
/// }
/// let turn = toolbox.run(&stream.finish()?).await?;
/// # Ok(()) }
/// ```
pub struct ResponseStream {
    /// An error replaces the assembler, so that no response is returned with an event missing.
    assembler: Result<Box<dyn Assembler>>,
    /// The line that has not ended, and the data of the event that has not.
    line: Vec<u8>,
    data: Vec<u8>,
    /// The start of the body, for as long as it has had no event.
    other: Option<Vec<u8>>,
    /// The last byte was a carriage return, so a line feed does not end another line.
    follows_cr: bool,
}

/// How much of a body without events is kept, to find a provider's error in it.
const MAX_OTHER: usize = 64 * 1024;

/// What one API's events add up to.
trait Assembler: Send + Sync {
    /// Takes an event, in both forms, and gives the text that it adds.
    fn push(&mut self, event: JsonObject, raw: &RawJson) -> Result<String>;

    /// The response, unless the event that ends it has not come.
    fn finish(self: Box<Self>) -> Option<RawJson>;
}

impl ResponseStream {
    /// Starts reading one response of this provider.
    pub fn new(provider: Provider) -> Self {
        let assembler: Box<dyn Assembler> = match provider.api() {
            Api::Chat => Box::<Chat>::default(),
            Api::Responses => Box::<Responses>::default(),
            Api::Anthropic => Box::<Anthropic>::default(),
            Api::Gemini => Box::<Gemini>::default(),
            Api::Bedrock => Box::<Bedrock>::default(),
        };
        let (line, data, other) = (Vec::new(), Vec::new(), Some(Vec::new()));
        Self { assembler: Ok(assembler), line, data, other, follows_cr: false }
    }

    /// Takes one event, as a `Value`, a `RawJson` or its text, and gives the text that it adds to
    /// the answer. Reasoning is not part of that text. For Bedrock, an event is an object with the
    /// event's type as its one key, such as `{"contentBlockDelta": {…}}`.
    ///
    /// It fails for an event that reports an error or cannot be read, and so does every later call.
    pub fn push(&mut self, event: &(impl Serialize + ?Sized)) -> Result<String> {
        let assembler = self.assembler.as_mut().map_err(|error| error.clone())?;
        let added = json::given(event).and_then(|raw| {
            let event = json::to_value(&raw).unwrap_or_default();
            check_for_error(&event)?;
            match event {
                Value::Object(event) => assembler.push(event, &raw),
                _ => Err(failed("an event of the stream is not a JSON object")),
            }
        });
        added.inspect_err(|error| self.assembler = Err(error.clone()))
    }

    /// Like [`push`](Self::push), for any piece of a body of server-sent events. Every provider but
    /// Bedrock sends one; Gemini does with `alt=sse`.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<String> {
        if let Some(other) = self.other.as_mut().filter(|other| other.len() < MAX_OTHER) {
            other.extend(bytes);
        }
        let mut text = String::new();
        for &byte in bytes {
            match (byte, std::mem::replace(&mut self.follows_cr, byte == b'\r')) {
                (b'\n', true) => {}
                (b'\n' | b'\r', _) => text += &self.end_line()?,
                _ => self.line.push(byte),
            }
        }
        Ok(text)
    }

    /// Returns the whole response, for [`Toolbox::run`](crate::model::Toolbox::run). It fails if the stream broke
    /// off before the model had stopped, so a part is never taken for the whole.
    pub fn finish(mut self) -> Result<RawJson> {
        // Some endpoints leave out the blank line after the last event.
        self.push_bytes(b"\n\n\n")?;
        let response = self.assembler?.finish();
        if let (None, Some(body)) = (&response, self.other) {
            check_for_error(&serde_json::from_slice(&body).unwrap_or_default())?;
        }
        response.ok_or_else(|| failed("the stream ended before the model had finished"))
    }

    fn end_line(&mut self) -> Result<String> {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend(data.iter().chain(b"\n"));
            self.other = None;
        }
        if !line.is_empty() {
            return Ok(String::new());
        }
        match String::from_utf8_lossy(&std::mem::take(&mut self.data)).trim() {
            "" | "[DONE]" => Ok(String::new()),
            event => self.push(event),
        }
    }
}

impl fmt::Debug for ResponseStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseStream").finish_non_exhaustive()
    }
}

/// Removes a member that is a list of objects.
fn take_objects(from: &mut JsonObject, key: &str) -> Result<Vec<JsonObject>> {
    let list = serde_json::from_value::<Option<_>>(from.remove(key).unwrap_or_default());
    list.map(Option::unwrap_or_default).map_err(|_| malformed(key))
}

fn text_of(object: &JsonObject, key: &str) -> String {
    object.get(key).and_then(Value::as_str).unwrap_or_default().to_owned()
}

/// Later members replace earlier ones, except with `null`.
fn update(whole: &mut JsonObject, later: JsonObject) {
    for (key, value) in later {
        if !value.is_null() || !whole.contains_key(&key) {
            whole.insert(key, value);
        }
    }
}

/// Adds a piece to the whole: text and lists grow, except for the members that only label it.
fn append(whole: &mut JsonObject, piece: JsonObject) {
    for (key, value) in piece {
        let is_label = matches!(key.as_str(), "id" | "role" | "type" | "format" | "channel");
        match (whole.entry(key).or_insert(Value::Null), value) {
            (_, Value::Null) => {}
            (Value::String(own), Value::String(more)) if !is_label || own.is_empty() => {
                *own += &more
            }
            (Value::String(_), Value::String(_)) => {}
            (Value::Array(own), Value::Array(more)) => own.extend(more),
            (Value::Object(own), Value::Object(more)) => append(own, more),
            (own, value) => *own = value,
        }
    }
}

fn malformed(what: &str) -> Error {
    failed(format!("an event of the stream has a wrong `{what}`"))
}
