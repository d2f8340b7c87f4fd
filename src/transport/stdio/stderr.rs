//! Drains a child's standard error, keeping the last lines for the report of its death.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::process::ChildStderr;

use super::process::Program;
use crate::error::excerpt;
use crate::util::{contain, lock};
use crate::wire::{Line, LineReader, Secrets};

const KEPT_LINES: usize = 20;
const LONGEST_LINE: usize = 64 * 1024;

pub(super) type OnLine = Arc<dyn Fn(&str) + Send + Sync>;

pub(super) struct Stderr {
    pub program: String,
    pub secrets: Secrets,
    on_line: Option<OnLine>,
    tail: Mutex<VecDeque<String>>,
}

impl Stderr {
    pub fn new(program: &Program, secrets: Secrets, on_line: Option<OnLine>) -> Self {
        Self {
            program: program.name.to_string_lossy().into_owned(),
            secrets,
            on_line,
            tail: Mutex::default(),
        }
    }

    pub async fn drain(&self, pipe: ChildStderr) {
        let mut lines = LineReader::new(pipe, LONGEST_LINE);
        while let Ok(Some(line)) = lines.next().await {
            let (Line::Whole(line) | Line::TooLong(line) | Line::Unfinished(line)) = line;
            self.record(String::from_utf8_lossy(&line).trim_end());
        }
    }

    /// The last lines, each indented on a line of its own.
    pub fn tail(&self) -> String {
        lock(&self.tail).iter().flat_map(|line| ["\n    ", line]).collect()
    }

    fn record(&self, line: &str) {
        let safe = excerpt(&self.secrets.redact(line));
        match &self.on_line {
            Some(callback) => contain(|| callback(line)),
            None => tracing::debug!(target: "mcp_dial::stderr", program = self.program, "{safe}"),
        }
        if !safe.is_empty() {
            let mut tail = lock(&self.tail);
            if tail.len() == KEPT_LINES {
                tail.pop_front();
            }
            tail.push_back(safe);
        }
    }
}
