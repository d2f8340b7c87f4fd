//! Writes a recording and reads it back. The format is JSON Lines: a header, and then one line
//! for each message.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::files;
use crate::intercept::{Direction, Message};
use crate::protocol::RawJson;
use crate::util::lock;
use crate::wire::Secrets;

/// Writes the messages of a client, or of a hub's clients, to a file, each as it passes.
///
/// Headers are not written, and the connection's own secrets are blanked out of the messages, as
/// by [`Message::redacted`]. Name any others, such as a password among a tool's arguments, with
/// [`redact`](Self::redact). Clones write to the same file.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<Output>>);

struct Output {
    /// An error replaces the file, so that no recording goes on with a message missing.
    file: io::Result<File>,
    secrets: Secrets,
    /// How many callbacks were made without a name.
    unnamed: usize,
}

impl Recorder {
    /// Creates the file, or replaces it. On Unix only its owner can read it.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let file =
            encode(&Header::default()).and_then(|header| files::replace(path.as_ref(), &header));
        let what = format!("cannot write the recording {}", path.as_ref().display());
        let file = Ok(file.map_err(|cause| io_error(&what, cause))?);
        Ok(Self(Arc::new(Mutex::new(Output { file, secrets: Secrets::default(), unnamed: 0 }))))
    }

    /// Blanks out one more secret, of six bytes or more. On replay, any text matches in its place.
    #[must_use]
    pub fn redact(self, secret: &str) -> Self {
        lock(&self.0).secrets.add(secret);
        self
    }

    /// Returns the callback for one client's [`on_message`](crate::ClientBuilder::on_message). A second
    /// callback records its server under the name `2`, a third under `3`, and so on.
    pub fn callback(&self) -> impl Fn(&Message<'_>) + Send + Sync + use<> {
        let mut output = lock(&self.0);
        output.unnamed += 1;
        self.callback_for(&output.unnamed.to_string())
    }

    /// Like [`callback`](Self::callback), for one of several servers.
    /// [`Replay::open_server`](super::Replay::open_server) finds its messages by this name.
    pub fn callback_for(&self, server: &str) -> impl Fn(&Message<'_>) + Send + Sync + use<> {
        let (output, server) = (self.0.clone(), server.to_owned());
        move |message| lock(&output).record(&server, message)
    }

    /// Ends the recording, and says whether all of it was written.
    pub fn finish(self) -> Result<()> {
        let file = std::mem::replace(&mut lock(&self.0).file, Err(io::ErrorKind::Other.into()));
        file.map(drop).map_err(|cause| io_error("cannot write the recording", cause))
    }
}

impl Output {
    fn record(&mut self, server: &str, message: &Message<'_>) {
        let Ok(file) = &mut self.file else { return };
        // In JSON a line break can only stand between tokens.
        let text = self.secrets.redact_json(&message.redacted()).replace(['\n', '\r'], " ");
        let json = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(text).into());
        let (sent, received) = match message.direction() {
            Direction::Sent => (Some(json), None),
            Direction::Received => (None, Some(json)),
        };
        let line = encode(&Line { server: server.to_owned(), sent, received });
        if let Err(cause) = line.and_then(|line| file.write_all(&line)) {
            tracing::warn!(%cause, "the recording has stopped");
            self.file = Err(cause);
        }
    }
}

fn encode(line: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok((serde_json::to_string(line)? + "\n").into_bytes())
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}

const FORMAT: &str = "mcp-dial-recording";
/// Version 2 added the server's name to each line.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

impl Default for Header {
    fn default() -> Self {
        Self { format: FORMAT.into(), version: VERSION }
    }
}

/// One message, under `sent` or `received`. One that is not valid JSON is held as a string.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<RawJson>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub received: Option<RawJson>,
}

/// Reads the lines of a recording, after checking its header.
pub(super) fn read(path: &Path) -> Result<Vec<Line>> {
    let what = format!("cannot read the recording {}", path.display());
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::InvalidInput, format!("{what}: {cause}"))
    };
    let text = std::fs::read_to_string(path).map_err(|cause| io_error(&what, cause))?;
    let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    match Header::deserialize(&mut json) {
        Ok(Header { format, version: 1..=VERSION }) if format == FORMAT => {}
        Ok(Header { format, version }) if format == FORMAT => {
            return Err(invalid(&format!(
                "it has version {version}, which needs a newer mcp-dial"
            )));
        }
        _ => {
            let header = serde_json::json!(Header::default());
            return Err(invalid(&format!("its first line must be the header {header}")));
        }
    }
    json.into_iter().collect::<Result<_, _>>().map_err(|cause| invalid(&cause))
}

fn io_error(what: &str, cause: std::io::Error) -> Error {
    Error::caused_by(ErrorKind::Io, what, cause).with_may_have_run(false)
}
