//! What the library tolerated, which it reports to `tracing`.

use std::fmt::{self, Write};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// The library finds this too common for a warning, but a server's author wants to know.
const NOISE: &str = "skipped what is not JSON-RPC";

/// Hands each warning to `report` from now on. `thorough` adds output that was not JSON-RPC.
pub fn listen(thorough: bool, report: impl Fn(String) + Send + Sync + 'static) {
    let least = if thorough { Level::DEBUG } else { Level::WARN };
    let wanted = filter_fn(move |it| {
        it.is_event() && *it.level() <= least && it.target().starts_with("mcp_dial")
    });
    let subscriber = tracing_subscriber::registry().with(wanted).with(Warnings(report));
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct Warnings<F>(F);

impl<S: Subscriber, F: Fn(String) + 'static> Layer<S> for Warnings<F> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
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
