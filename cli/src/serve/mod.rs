//! `serve`: a gateway to one server or to those of a config file, on stdio or HTTP.

mod access;
mod login;
mod offer;

use std::convert::Infallible;
use std::io::{self, Cursor, IsTerminal};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use futures::StreamExt;
use futures::future::join3;
use mcp_dial::config::{Entry, StdioEntry};
use mcp_dial::hub::{Event, GatewayOptions, State};
use mcp_dial::protocol::{ClientCapabilities, Implementation};
use mcp_dial::server::{Server, ServerOptions};
use mcp_dial::{Config, Hub, json};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::args::Serve;
use crate::connect::target::Target;
use crate::connect::{Dialer, logins};
use crate::console::Console;
use crate::console::text::{PLAIN, Text, count};
use crate::failure::{Failure, Result};
use login::ServeLogin;

/// The hub's name for a server that has none.
const UNNAMED: &str = "server";
/// Longer than the hub's default: `npx` may have to download it, and no other server waits.
const ONLY_SERVER_STARTUP: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Counts the gateways above this one, since a host's config may list the `serve` that serves it.
const DEPTH_VARIABLE: &str = "MCP_DIAL_DEPTH";
const MAX_DEPTH: u32 = 3;
/// How much of a caller's first message is searched for its capabilities.
const FIRST_MESSAGE_SIZE: u64 = 1 << 20;

pub async fn run(mut serve: Serve, dialer: &Dialer) -> Result<()> {
    let console = &dialer.console;
    let options = access::server_options(&serve, console).await?;
    let options = serve.shutdown_timeout.into_iter().fold(options, ServerOptions::shutdown_timeout);
    let names_no_server =
        serve.words.plain.is_empty() && serve.words.command.is_empty() && serve.replay.is_none();
    let file = dialer.options.config.as_deref().filter(|_| names_no_server);
    // Taken before the file is read, so that no edit is missed.
    let edits = file.map(Edits::of);
    let (mut config, mut routing, mut only) = (Config::default(), GatewayOptions::new(), None);
    if let Some(file) = file {
        dialer.expect_many_servers()?;
        config = offer::load(file, &serve, dialer)?;
    } else if serve.replay.is_some() {
        // The recording takes the place of the program, so that needs no name.
        config.servers.insert(UNNAMED.into(), Entry::Stdio(StdioEntry::new("")));
        routing = routing.keep_names(UNNAMED);
    } else {
        let target = Target::only(&mut serve.words, &dialer.options, console).await?;
        let name = target.name.clone().unwrap_or_else(|| UNNAMED.into());
        config.servers.insert(name.clone(), dialer.entry(&target)?);
        (routing, only) = (routing.keep_names(&name), Some((name, target)));
    }
    routing =
        serve.session_per_caller.into_iter().fold(routing, GatewayOptions::session_per_caller);
    routing = serve.share.iter().fold(routing, GatewayOptions::share);
    routing = serve.startup_wait.into_iter().fold(routing, GatewayOptions::startup_wait);
    let filter = offer::filter(&serve, file, dialer)?;
    let (mut stdin, mut first_message) = (BufReader::new(tokio::io::stdin()), Vec::new());
    if serve.http.is_none() {
        // The servers are started once, so they have to wait for the caller's capabilities.
        if !io::stdin().is_terminal() {
            let mut start = (&mut stdin).take(FIRST_MESSAGE_SIZE);
            let read = start.read_until(b'\n', &mut first_message).await;
            read.map_err(|cause| Failure::io("cannot read stdin", cause))?;
        }
        routing = routing.single_caller(capabilities_in(&first_message));
    }
    let input = Cursor::new(first_message).chain(stdin);

    // `login` decides whether a caller's request opens a page.
    let login = ServeLogin::new(&serve, only.as_ref().map(|(_, target)| target), &config, dialer);
    routing = routing.attended(true);
    let is_typed = only.as_ref().is_some_and(|(_, target)| target.name.is_none());
    let (depth, limit) = (depth()?, dialer.options.timeout.unwrap_or(Duration::MAX));
    let mut builder = dialer.hub_builder(login.oauth()?).filter(filter);
    builder = serve.replay.as_deref().into_iter().fold(builder, offer::replaying);
    if only.is_some() && dialer.options.timeout.is_none() {
        builder = builder.startup_timeout(ONLY_SERVER_STARTUP);
    }
    let gateway = builder
        // A caller has a time limit of its own, and cancels at that.
        .configure_client(move |_, client| client.request_timeout(limit))
        .configure_stdio(move |_, stdio| {
            if is_typed { stdio.inherit_env(true) } else { stdio }.env(DEPTH_VARIABLE, &depth)
        })
        .gateway(config, routing);
    let hub = gateway.hub();
    let closing = gateway.clone();
    dialer.at_close(async move { closing.close().await });

    let (mut tried, mut about) = Default::default();
    // The handshake for a single server is that server's own, and so has to wait for it.
    if file.is_none() {
        tried = login.start(hub).await;
        about = match &only {
            Some((name, target)) => only_server(hub, name).map_err(|why| target.advise(why))?,
            None => only_server(hub, UNNAMED)?,
        };
    }
    let about = about.unwrap_or(Implementation::new("mcp-dial", env!("CARGO_PKG_VERSION")));
    let server =
        Server::from_backend(about.name, about.version, gateway.clone()).with_options(options);
    let _following = console.follow();
    let upkeep = join3(
        report_states(hub, console),
        login.follow(hub, tried),
        follow_files(hub, edits, &serve, dialer),
    );
    tokio::select! {
        outcome = listen(&server, &serve, input, dialer) => outcome,
        (.., failure) = upkeep => failure.map(|never| match never {}),
    }
}

/// The capabilities that a handshake or a 2026-07-28 request declares. After any other first message, such as
/// a ping, the servers may ask for any input.
fn capabilities_in(message: &[u8]) -> ClientCapabilities {
    let message: Value = serde_json::from_slice(message).unwrap_or_default();
    let params = &message["params"];
    let any = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": true}});
    [&params["_meta"]["io.modelcontextprotocol/clientCapabilities"], &params["capabilities"], &any]
        .into_iter()
        .find(|declared| declared.is_object())
        .and_then(|declared| serde_json::from_str(&declared.to_string()).ok())
        .unwrap_or_default()
}

/// The value of the variable for this gateway's children.
fn depth() -> Result<String> {
    match env::var(DEPTH_VARIABLE).ok().and_then(|text| text.parse().ok()).unwrap_or(0) {
        MAX_DEPTH.. => Err(Failure::usage("`mcp-dial serve` is starting itself over and over")
            .hint("take it out of the config file that it serves")),
        depth => Ok((depth + 1).to_string()),
    }
}

/// A gateway to one server fails if that does not start, and otherwise takes its name and version.
fn only_server(hub: &Hub, name: &str) -> Result<Option<Implementation>> {
    match hub.states().remove(name) {
        Some(State::Failed(error) | State::NeedsLogin(error)) => Err(error.into()),
        Some(State::Disabled) => Err(Failure::usage("the server is disabled")),
        _ => Ok(hub.client(name)?.server_info().filter(|about| !about.name.is_empty())),
    }
}

async fn listen(
    server: &Server<mcp_dial::hub::Gateway>,
    serve: &Serve,
    input: impl AsyncRead + Unpin,
    dialer: &Dialer,
) -> Result<()> {
    let Some(address) = serve.http else {
        if dialer.console.is_attended() {
            dialer.console.note("Serving on stdio. --http PORT serves HTTP instead.");
        }
        return Ok(server.serve_io(input, tokio::io::stdout()).await?);
    };
    let url = server.start_http(address).await?;
    let closing = server.clone();
    dialer.before_close(async move { closing.shutdown().await });
    dialer
        .console
        .show(&json!({"url": url.as_str()}), || Text::of(PLAIN, format!("{url}\n")))
        .await?;
    std::future::pending().await
}

async fn report_states(hub: &Hub, console: &Console) {
    let report = |name: &str, state: State| match state {
        State::Ready => {
            let tools = hub.tools();
            let routes = tools.iter().filter_map(|tool| hub.route(&tool.name));
            let own = routes.filter(|route| route.server() == name).count();
            console.note(format!("{name}: ready, with {}", count(own, "tool")));
        }
        State::Failed(_) => console.warn(format!("{name}: {state}")),
        _ => {}
    };
    let mut events = hub.watch();
    while let Some(event) = events.next().await {
        match event {
            Event::State(name, state) => report(&name, state),
            Event::Removed(name) => console.note(format!("{name}: removed")),
            _ => {}
        }
    }
}

/// Applies edits of the config file, and logins by other runs of this program.
async fn follow_files(
    hub: &Hub,
    mut edits: Option<Edits<'_>>,
    serve: &Serve,
    dialer: &Dialer,
) -> Result<Infallible> {
    let console = &dialer.console;
    let token_file = logins::token_file()?;
    let mut tokens = Edits::of(&token_file);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let has_new_tokens = tokens.have_finished();
        // A login can bring settings for its server's entry.
        if let Some(file) = &mut edits
            && (file.have_finished() || has_new_tokens)
        {
            // An editor empties a file before it writes it, and an empty file has no servers.
            let loaded = match fs::read(file.path) {
                Ok(text) if text.trim_ascii().is_empty() => {
                    Err(Failure::usage("the file is empty"))
                }
                _ => offer::load(file.path, serve, dialer),
            };
            match loaded {
                // It changed while it was read. A later poll reads it again.
                _ if Edits::of(file.path).seen != file.seen => {}
                Ok(config) => drop(hub.apply(config)),
                Err(failure) => {
                    console.warn(format!("the servers stay as they were: {}", failure.message))
                }
            }
        }
        if has_new_tokens {
            for (name, state) in hub.states() {
                if matches!(state, State::NeedsLogin(_)) {
                    hub.reconnect(&name);
                }
            }
        }
    }
}

/// Notices that a file has changed. Polling also works for one that an editor replaces.
struct Edits<'a> {
    path: &'a Path,
    seen: Option<(SystemTime, u64)>,
    is_changing: bool,
}

impl<'a> Edits<'a> {
    fn of(path: &'a Path) -> Self {
        let seen = fs::metadata(path).and_then(|file| Ok((file.modified()?, file.len()))).ok();
        Self { path, seen, is_changing: false }
    }

    /// True once a change is followed by a poll with none. The file may be half written before.
    fn have_finished(&mut self) -> bool {
        let (now, was_changing) = (Self::of(self.path), self.is_changing);
        *self = Self { is_changing: now.seen != self.seen, ..now };
        was_changing && !self.is_changing
    }
}
