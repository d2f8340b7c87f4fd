//! The terminal. [`Console`] sends data to stdout, and all else to stderr.

pub mod elicitation;
pub mod input;
pub mod text;

use std::fmt::{self, Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};
use mcp_dial::protocol::{Progress, RawJson};
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::args::Options;
use crate::failure::{Failure, Kind, Result};
use text::{BOLD, DIM, PLAIN, RED, Text, YELLOW, printable_json, summary};

/// How often progress gets a line of its own, where there is no terminal for a bar.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// The library logs this at debug level, as it is common, but a server's author wants to know.
const NOISE: &str = "skipped what is not JSON-RPC";

#[derive(Clone, Default)]
pub struct Console {
    pub json: bool,
    pub verbose: bool,
    /// `--json` sets this too, so that a script finds only the error on stderr.
    pub quiet: bool,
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

/// Undoes a setting of the console when it is dropped.
pub struct Guard<'a>(&'a Console, fn(&mut Screen));

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.1(&mut self.0.screen());
    }
}

impl Console {
    pub fn new(options: &Options) -> Self {
        let Options { json, verbose, quiet, .. } = *options;
        Self { json, verbose, quiet: quiet || json && !verbose, ..Self::default() }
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
        if !self.quiet {
            self.say(Text::default().line(text));
        }
    }

    pub fn warn(&self, text: impl Display) {
        if !self.quiet {
            self.say(Text::of(YELLOW, "warning: ").line(text));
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
    pub fn follow(&self) -> Guard<'_> {
        self.screen().shows_logs = true;
        Guard(self, |screen| {
            screen.shows_logs = false;
            screen.clear_bar();
        })
    }

    /// Keeps the progress bar away from a prompt until the guard is dropped.
    pub fn asking(&self) -> Guard<'_> {
        let mut screen = self.screen();
        screen.is_asking = true;
        screen.clear_bar();
        Guard(self, |screen| screen.is_asking = false)
    }

    pub fn log(&self, source: impl Display, text: impl Display) {
        if self.verbose || !self.quiet && self.screen().shows_logs {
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

/// Hands each warning that the library gives to `tracing` to `report` from now on. `thorough` adds
/// a warning for a server's output that was not JSON-RPC.
pub fn on_warning(thorough: bool, report: impl Fn(String) + Send + Sync + 'static) {
    let least = if thorough { Level::DEBUG } else { Level::WARN };
    let wanted = filter_fn(move |event| {
        event.is_event() && *event.level() <= least && event.target().starts_with("mcp_dial")
    });
    let subscriber = tracing_subscriber::registry().with(wanted).with(Warnings(report));
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct Warnings<F>(F);

impl<S: Subscriber, F: Fn(String) + 'static> Layer<S> for Warnings<F> {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        if *event.metadata().level() <= Level::WARN {
            self.0(fields.message + &fields.rest);
        } else if fields.message == NOISE {
            self.0(format!("{NOISE}; a server's logs belong on stderr"));
        }
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    rest: String,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.rest, ", {name}: {value:?}"),
        };
    }
}
