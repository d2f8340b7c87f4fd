//! The terminal. [`Console`] sends data to stdout, and all else to stderr.

pub mod elicitation;
pub mod events;
pub mod input;
pub mod text;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};
use mcp_dial::protocol::{Progress, RawJson};
use scopeguard::guard;
use serde::Serialize;
use tokio::io::AsyncWriteExt;

use crate::args::Options;
use crate::failure::{Failure, Kind, Result, for_command};
use text::{BOLD, DIM, PLAIN, RED, Text, YELLOW, printable_json, summary};

/// How often progress gets a line of its own, where there is no terminal for a bar.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Console {
    pub json: bool,
    pub verbose: bool,
    /// `--json` sets this too, so that a script finds only the error on stderr. The stderr of `serve`
    /// is a log, which `--json` turns into JSON instead.
    pub quiet: bool,
    logs_json: bool,
    screen: Arc<Mutex<Screen>>,
}

/// What stderr shows at the moment.
#[derive(Default)]
struct Screen {
    shows_logs: bool,
    is_asking: bool,
    bar: Option<ProgressBar>,
    last_progress_line: Option<Instant>,
}

impl Console {
    pub fn new(options: &Options, is_serving: bool) -> Self {
        let Options { json, verbose, quiet, .. } = *options;
        let quiet = quiet || json && !verbose && !is_serving;
        Self { json, verbose, quiet, logs_json: json && is_serving, ..Self::default() }
    }

    pub fn plain(json: bool) -> Self {
        Self { json, ..Self::default() }
    }

    /// Whether a person is there to answer.
    pub fn is_attended(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Prints the value with `--json`, and the text otherwise.
    pub async fn show(&self, value: &impl Serialize, text: impl FnOnce() -> Text) -> Result<()> {
        if self.json { self.print_json(value).await } else { self.print(&text()).await }
    }

    pub async fn print(&self, text: &Text) -> Result<()> {
        let stdout = io::stdout();
        let colour = AutoStream::choice(&stdout) != ColorChoice::Never;
        write_stdout(text.render(stdout.is_terminal(), colour)).await
    }

    /// Indented on a terminal, and on one line otherwise.
    pub async fn print_json(&self, value: &impl Serialize) -> Result<()> {
        let json = RawJson::new(value).map_err(|cause| Failure::io("cannot write JSON", cause))?;
        let json = match io::stdout().is_terminal() {
            true => format!("{json:#}"),
            false => json.as_str().replace(['\n', '\r'], ""),
        };
        write_stdout(printable_json(&json) + "\n").await
    }

    /// Shows a prompt, and reads the answer. `None` means that the user pressed Ctrl-D.
    pub async fn ask(&self, prompt: &Text) -> Result<Option<String>> {
        self.say(prompt);
        let line = input::line().await?;
        if line.is_none() {
            self.say(Text::default().line(""));
        }
        Ok(line)
    }

    /// Writes to stderr, even with `--quiet`.
    pub fn say(&self, text: &Text) {
        let stderr = io::stderr();
        let colour = AutoStream::choice(&stderr) != ColorChoice::Never;
        let text = text.render(stderr.is_terminal(), colour);
        let write = || drop(stderr.lock().write_all(text.as_bytes()));
        match &self.screen().bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    pub fn note(&self, text: impl Display) {
        self.tell("note", Text::default(), text);
    }

    pub fn warn(&self, text: impl Display) {
        self.tell("warning", Text::of(YELLOW, "warning: "), for_command(text));
    }

    fn tell(&self, event: &str, mut prefix: Text, message: impl Display) {
        if self.logs_json {
            self.log_event(event, vec![("message", message.to_string().into())]);
        } else if !self.quiet {
            self.say(prefix.line(message));
        }
    }

    pub fn report(&self, failure: &Failure) -> ExitCode {
        match failure.kind {
            Kind::ClosedPipe => {}
            _ if self.json => {
                let error = failure.to_json();
                let json = format!(r#"{{"error":{error}}}"#).replace(['\n', '\r'], "");
                self.say(Text::default().line(printable_json(&json)));
            }
            Kind::Signal(_) => {}
            _ => {
                self.say(Text::of(RED, "error: ").line(&failure.message));
                if let Some(hint) = &failure.hint {
                    self.say(Text::of(BOLD, "hint: ").line(hint));
                }
            }
        }
        failure.kind.exit_code().into()
    }

    /// Shows the server's logs until the guard is dropped, which also removes the progress bar.
    pub fn follow(&self) -> impl Sized + use<'_> {
        self.screen().shows_logs = true;
        guard(self, |console| {
            let mut screen = console.screen();
            screen.shows_logs = false;
            screen.clear_bar();
        })
    }

    /// Keeps the progress bar away from a prompt until the guard is dropped.
    pub fn asking(&self) -> impl Sized + use<'_> {
        let mut screen = self.screen();
        screen.is_asking = true;
        screen.clear_bar();
        guard(self, |console| console.screen().is_asking = false)
    }

    pub fn log(&self, source: impl Display, text: impl Display) {
        if self.verbose || !self.quiet && self.screen().shows_logs {
            if self.logs_json {
                let (source, text) = (source.to_string().into(), text.to_string().into());
                return self.log_event("log", vec![("source", source), ("message", text)]);
            }
            self.say(Text::of(DIM, format!("[{source}] ")).line(text));
        }
    }

    pub fn progress(&self, report: &Progress) {
        let mut screen = self.screen();
        if self.quiet || screen.is_asking || !screen.shows_logs {
            return;
        }
        let total = report.total.filter(|total| *total > 0.0);
        let of_total = total.map(|total| format!("/{total}")).unwrap_or_default();
        let message = summary(report.message.as_deref().unwrap_or_default());
        let status = format!("{}{of_total} {message}", report.progress);
        if io::stderr().is_terminal() {
            let bar = screen.bar.get_or_insert_with(|| new_bar(total.is_some()));
            bar.set_position(total.map_or(0.0, |total| 100.0 * report.progress / total) as u64);
            bar.set_message(Text::of(PLAIN, status).render(true, false));
        } else if screen.last_progress_line.is_none_or(|last| last.elapsed() >= PROGRESS_INTERVAL) {
            screen.last_progress_line = Some(Instant::now());
            drop(screen);
            self.log("progress", status.trim_end());
        }
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Screen {
    fn clear_bar(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

fn new_bar(has_total: bool) -> ProgressBar {
    let template = if has_total { "{bar:24} {wide_msg}" } else { "{spinner} {wide_msg}" };
    let style = ProgressStyle::with_template(template);
    ProgressBar::new(100).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Asynchronous, so that signals are still heard while a reader such as `less` pauses.
async fn write_stdout(text: String) -> Result<()> {
    let mut stdout = tokio::io::stdout();
    let written = async {
        stdout.write_all(text.as_bytes()).await?;
        stdout.flush().await
    };
    written.await.map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Failure::new(Kind::ClosedPipe, cause),
        _ => Failure::io("cannot write the output", cause),
    })
}
