//! The library's `tracing` events: its warnings, and the log of calls and refusals.

use std::fmt::{self, Write};
use std::time::SystemTime;

use mcp_dial::json;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use super::Console;
use super::text::{Text, printable_json};
use crate::failure::for_command;

/// The library logs this at debug level, as it is common, but a server's author wants to know.
const NOISE: &str = "skipped what is not JSON-RPC";
/// The target of the events for a gateway's calls and a server's refusals.
const ACCESS: &str = "mcp_dial::access";

impl Console {
    /// From now on, logs calls and refusals, and hands each warning to `warn`. `thorough` adds a
    /// warning for a server's output that was not JSON-RPC.
    pub fn take_events(&self, thorough: bool, warn: impl Fn(String) + Send + Sync + 'static) {
        let (least, quiet) = (if thorough { Level::DEBUG } else { Level::WARN }, self.quiet);
        let wanted = filter_fn(move |event| match event.target() {
            ACCESS => !quiet,
            target => event.is_event() && *event.level() <= least && target.starts_with("mcp_dial"),
        });
        let events = Events { console: self.clone(), warn };
        let _ = tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(wanted).with(events),
        );
    }

    /// Writes one line of the log of `serve`.
    pub(super) fn log_event(&self, event: &str, fields: Vec<(&str, Value)>) {
        if self.quiet {
            return;
        }
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let line = if self.logs_json {
            let start = [("time", json!(time)), ("event", json!(event))];
            Value::from_iter(start.into_iter().chain(fields)).to_string()
        } else {
            // A caller chooses these values, and must not be able to forge a field or a line.
            let is_plain = |c: char| c.is_ascii_graphic() && !matches!(c, '"' | '=');
            let fields = fields.iter().map(|(name, value)| match value.as_str() {
                Some(text) if text.chars().all(is_plain) => format!(" {name}={text}"),
                _ => format!(" {name}={value}"),
            });
            format!("{time} {event}{}", String::from_iter(fields))
        };
        self.say(Text::default().line(printable_json(&line)));
    }
}

struct Events<F> {
    console: Console,
    warn: F,
}

impl<S: Subscriber, F: Fn(String) + 'static> Layer<S> for Events<F> {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { mut message, rest } = fields;
        if event.metadata().target() == ACCESS {
            self.console.log_event(&message, rest);
        } else if *event.metadata().level() <= Level::WARN {
            for (name, value) in rest {
                let _ = match value {
                    Value::String(text) => write!(message, ", {name}: {text}"),
                    value => write!(message, ", {name}: {value}"),
                };
            }
            (self.warn)(message);
        } else if message == NOISE {
            (self.warn)(format!("{NOISE}; a server's logs belong on stderr"));
        }
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    rest: Vec<(&'static str, Value)>,
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.rest.push((field.name(), value.into()));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.rest.push((field.name(), value.into()));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        match field.name() {
            "message" => self.message = for_command(text),
            name @ ("error" | "reason") => self.rest.push((name, for_command(text).into())),
            name => self.rest.push((name, text.into())),
        }
    }
}
