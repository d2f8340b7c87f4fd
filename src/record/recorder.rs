use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde_json::Value;

use super::file::{Header, Line, io_error};
use crate::error::Result;
use crate::intercept::{Direction, Message};
use crate::util::lock;
use crate::wire::Secrets;

/// Writes the messages of one client to a file, each as it passes.
///
/// Headers are not written, and the connection's own secrets are blanked out of the messages, as
/// by [`Message::redacted`]. Name any others, such as a password among a tool's arguments, with
/// [`redact`](Self::redact).
pub struct Recorder(Arc<Mutex<Output>>);

struct Output {
    /// The first error takes the file's place, so that no recording has a hole in it.
    file: io::Result<File>,
    secrets: Secrets,
}

impl Recorder {
    /// Creates the file, or empties it. On Unix only its owner can read a new one.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create(true).truncate(true).open(&path);
        let file =
            file.and_then(|mut file| write_line(&mut file, &Header::default()).map(|()| file));
        let what = format!("cannot write the recording {}", path.as_ref().display());
        let file = Ok(file.map_err(|cause| io_error(&what, cause))?);
        Ok(Self(Arc::new(Mutex::new(Output { file, secrets: Secrets::default() }))))
    }

    /// Blanks out one more secret, of six bytes or more. On replay, any text matches in its place.
    #[must_use]
    pub fn redact(self, secret: &str) -> Self {
        lock(&self.0).secrets.add(secret);
        self
    }

    /// The callback for [`ClientBuilder::on_message`](crate::ClientBuilder::on_message).
    pub fn callback(&self) -> impl Fn(&Message<'_>) + Send + Sync + use<> {
        let output = self.0.clone();
        move |message| lock(&output).record(message)
    }

    /// Ends the recording, and says whether all of it was written.
    pub fn finish(self) -> Result<()> {
        let file = std::mem::replace(&mut lock(&self.0).file, Err(io::ErrorKind::Other.into()));
        file.map(drop).map_err(|cause| io_error("cannot write the recording", cause))
    }
}

impl Output {
    fn record(&mut self, message: &Message<'_>) {
        let Ok(file) = &mut self.file else { return };
        // In JSON a line break can only stand between tokens.
        let text = self.secrets.redact_json(&message.redacted()).replace(['\n', '\r'], " ");
        let json = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(text).into());
        let line = match message.direction() {
            Direction::Sent => Line::Sent(json),
            Direction::Received => Line::Received(json),
        };
        if let Err(cause) = write_line(file, &line) {
            tracing::warn!(%cause, "the recording has stopped");
            self.file = Err(cause);
        }
    }
}

fn write_line(file: &mut File, line: &impl Serialize) -> io::Result<()> {
    file.write_all((serde_json::to_string(line)? + "\n").as_bytes())
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
