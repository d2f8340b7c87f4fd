//! Drains a child's standard error, and keeps the end of what the child prints for error messages.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::process::{ChildStderr, ChildStdout};

use super::process::Program;
use crate::error::excerpt;
use crate::util::{contain, lock};
use crate::wire::{Line, LineReader, Secrets};

const KEPT_LINES: usize = 20;
const LONGEST_LINE: usize = 64 * 1024;

pub(super) type OnLine = Arc<dyn Fn(&str) + Send + Sync>;

/// What one run of a child has printed, other than messages.
pub(super) struct Output {
    pub program: String,
    pub secrets: Secrets,
    on_stderr: Option<OnLine>,
    stderr: Tail,
    /// Kept only until the start-up is over.
    stdout: Tail,
}

impl Output {
    pub fn new(program: &Program, secrets: Secrets, on_stderr: Option<OnLine>) -> Self {
        let program = program.name.to_string_lossy().into_owned();
        Self { program, secrets, on_stderr, stderr: Tail::new(), stdout: Tail::new() }
    }

    pub fn watch_stdout(&self, pipe: ChildStdout) -> impl AsyncRead + Unpin + use<> {
        Tap { pipe, tail: self.stdout.clone() }
    }

    pub async fn drain_stderr(&self, pipe: ChildStderr) {
        let mut lines = LineReader::new(Tap { pipe, tail: self.stderr.clone() }, LONGEST_LINE);
        while let Ok(Some(line)) = lines.next().await {
            let (Line::Whole(line) | Line::TooLong(line) | Line::Unfinished(line)) = line;
            match &self.on_stderr {
                Some(callback) => {
                    let line = self.secrets.redact(String::from_utf8_lossy(&line).trim_end());
                    contain(|| callback(&line));
                }
                None => {
                    let program = &self.program;
                    tracing::debug!(target: "mcp_dial::stderr", program, "{}", self.show(&line));
                }
            }
        }
    }

    pub fn end_startup(&self) {
        *lock(&self.stdout.0) = None;
    }

    pub fn is_starting(&self) -> bool {
        lock(&self.stdout.0).is_some()
    }

    /// The last lines of each stream, as part of an error message. `None` if there are none.
    pub fn quote(&self) -> Option<String> {
        let is_message = |line: &[u8]| memchr::memmem::find(line, br#""jsonrpc""#).is_some();
        let mut stdout = self.stdout.lines();
        stdout.retain(|line| !is_message(line));
        let mut quotes = Vec::new();
        for (stream, lines) in [("error", self.stderr.lines()), ("output", stdout)] {
            let lines = lines.iter().map(|line| self.show(line)).filter(|line| !line.is_empty());
            let lines = String::from_iter(lines.map(|line| format!("\n    {line}")));
            if !lines.is_empty() {
                quotes.push(format!("its standard {stream} ends with:{lines}"));
            }
        }
        (!quotes.is_empty()).then(|| quotes.join("\n"))
    }

    fn show(&self, line: &[u8]) -> String {
        excerpt(&self.secrets.redact(&String::from_utf8_lossy(line)))
    }
}

/// The last lines of a stream, or `None` once they are no longer wanted. The very last may be
/// unfinished, as a prompt is.
#[derive(Clone)]
struct Tail(Arc<Mutex<Option<VecDeque<Vec<u8>>>>>);

impl Tail {
    fn new() -> Self {
        Self(Arc::new(Mutex::new(Some(VecDeque::new()))))
    }

    fn lines(&self) -> VecDeque<Vec<u8>> {
        lock(&self.0).clone().unwrap_or_default()
    }

    fn add(&self, bytes: &[u8]) {
        let Some(lines) = &mut *lock(&self.0) else { return };
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let mut line = lines.pop_back().unwrap_or_default();
            if line.ends_with(b"\n") {
                lines.push_back(std::mem::take(&mut line));
            }
            line.extend(piece.iter().take(LONGEST_LINE.saturating_sub(line.len())));
            if piece.ends_with(b"\n") && !line.ends_with(b"\n") {
                line.push(b'\n');
            }
            if !line.trim_ascii().is_empty() {
                lines.push_back(line);
            }
            lines.drain(..lines.len().saturating_sub(KEPT_LINES));
        }
    }
}

/// A pipe that copies what is read from it to a tail.
struct Tap<R> {
    pipe: R,
    tail: Tail,
}

impl<R: AsyncRead + Unpin> AsyncRead for Tap<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.pipe).poll_read(cx, buffer))?;
        self.tail.add(buffer.filled().get(before..).unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}
