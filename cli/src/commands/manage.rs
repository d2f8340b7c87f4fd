//! The commands that manage the user's servers: `servers`, `trust`, `login` and `logout`.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use futures::{StreamExt, stream};
use mcp_dial::config::{Entry, Host, HttpEntry, Loader, Scope};
use mcp_dial::protocol::ExactObject;
use mcp_dial::{Client, Config, json};

use super::session::Session;
use crate::connect::Dialer;
use crate::connect::config::{self, Server};
use crate::connect::logins::{self, Prompt};
use crate::connect::target::Target;
use crate::connect::trust::{self, Snapshot};
use crate::console::Console;
use crate::console::text::{BOLD, DIM, GREEN, RED, Text, YELLOW, count};
use crate::failure::{Failure, Kind, Result};

/// How long a server has to list its tools, unless `--timeout` or its entry says.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
const SERVERS_AT_ONCE: usize = 16;

enum Health {
    Ready(usize),
    Failed(Failure),
    Disabled,
    Untrusted,
    /// A server in another file has the name.
    Shadowed,
}

/// Fails only if a server has failed and none is ready.
pub async fn servers(dialer: &Dialer) -> Result<()> {
    dialer.expect_many_servers()?;
    let console = &dialer.console;
    let servers = &config::servers(&dialer.options, console)?;
    if servers.is_empty() {
        console.note("No servers are configured. --config FILE names a file that lists some.");
    }
    let width = servers.iter().map(|server| server.name.chars().count()).max().unwrap_or_default();
    let mut names = HashSet::new();
    let checks = servers.iter().map(|server| (server, !names.insert(&server.name)));
    let checks = checks
        .map(async |(server, is_shadowed)| (server, check(server, is_shadowed, dialer).await));
    let (mut checks, mut values) = (stream::iter(checks).buffered(SERVERS_AT_ONCE), Vec::new());
    let (mut is_any_ready, mut failed) = (false, None);
    while let Some((server, state)) = checks.next().await {
        match &state {
            Health::Ready(_) => is_any_ready = true,
            Health::Failed(failure) => failed = Some(failure.kind),
            _ => {}
        }
        values.push(state.to_json(server));
        if !console.json {
            console.print(&state.to_text(server, width)).await?;
        }
    }
    console.show(&BTreeMap::from([("servers", values)]), Text::default).await?;
    failed
        .filter(|_| !is_any_ready)
        .map_or(Ok(()), |kind| Err(Failure::new(kind, "no server is ready")))
}

async fn check(server: &Server, is_shadowed: bool, dialer: &Dialer) -> Health {
    match server {
        _ if !server.untrusted.is_empty() => return Health::Untrusted,
        _ if is_shadowed => return Health::Shadowed,
        Server { entry: Entry::Disabled, .. } => return Health::Disabled,
        _ => {}
    }
    if let Some(failure) = server.missing_input() {
        return Health::Failed(failure);
    }
    let target = Target::configured(server, &dialer.options);
    let of_entry = server.entry.options().and_then(|options| options.startup_timeout);
    let limit = dialer.options.timeout.or(of_entry).unwrap_or(STARTUP_TIMEOUT);
    let listed = async {
        let client = dialer.client(&target, Client::builder(), Prompt::Never)?;
        let session = Session::of(target.clone(), client, dialer);
        let tools = tokio::time::timeout(limit, session.tools()).await;
        let late = Failure::timeout(format!("no answer within {limit:?}"), Some(&session.client));
        let _ = session.client.close().await;
        tools.unwrap_or(Err(late))
    };
    match listed.await {
        Ok(tools) => Health::Ready(tools.len()),
        Err(failure) => Health::Failed(target.advise(failure)),
    }
}

impl Health {
    fn name(&self) -> &'static str {
        match self {
            Self::Ready(_) => "ready",
            Self::Failed(failure) if failure.kind == Kind::Login => "needs-login",
            Self::Failed(_) => "failed",
            Self::Disabled => "disabled",
            Self::Untrusted => "untrusted",
            Self::Shadowed => "shadowed",
        }
    }

    fn to_json(&self, server: &Server) -> ExactObject {
        let mut object = ExactObject::new();
        object.insert("name".into(), json!(server.name));
        object.insert("file".into(), json!(server.file.to_string_lossy()));
        object.insert("state".into(), json!(self.name()));
        match self {
            Self::Ready(tools) => drop(object.insert("tools".into(), json!(tools))),
            Self::Failed(failure) => object.insert_raw("error".into(), failure.to_json()),
            _ => {}
        }
        object
    }

    fn to_text(&self, server: &Server, width: usize) -> Text {
        let (style, tools, why) = match self {
            Self::Ready(tools) => (GREEN, count(*tools, "tool"), String::new()),
            Self::Failed(Failure { message, hint, .. }) => {
                (RED, String::new(), format!("{message}\n{}", hint.as_deref().unwrap_or_default()))
            }
            Self::Untrusted => {
                let advice = "read each file, and then run `mcp-dial trust`";
                (YELLOW, String::new(), format!("{}\n{advice}", server.why_untrusted()))
            }
            Self::Shadowed => (DIM, String::new(), "another file has this name".into()),
            Self::Disabled => (DIM, String::new(), String::new()),
        };
        let mut text = Text::of(BOLD, format!("{:width$}", server.name));
        text.add(style, format!("  {:11}", self.name()));
        text.line(format!("  {tools:9}  {}", server.file.display())).indented(4, &why);
        text
    }
}

pub async fn trust(mut files: Vec<PathBuf>, revoke: bool, console: &Console) -> Result<()> {
    if files.is_empty() {
        let found = Config::discover().into_iter().filter(|file| file.scope != Scope::User);
        files.extend(found.map(|file| file.path));
        let taking_part = Host::ALL.iter().flat_map(|&host| config::survey(host, &Loader::new()).1);
        files.extend(taking_part.map(|file| file.path));
        files.sort();
        files.dedup();
    }
    if files.is_empty() {
        return Err(Failure::usage("there is no config file in this folder"));
    }
    for file in &files {
        if revoke {
            trust::revoke(file)?;
            console.note(format!("{} is no longer trusted.", file.display()));
        } else {
            trust::approve(&[Snapshot::take(file)?])?;
            console.note(format!("{} is trusted until it changes.", file.display()));
        }
    }
    let files = Vec::from_iter(files.iter().map(|file| file.to_string_lossy()));
    console.show(&json!({"files": files, "trusted": !revoke}), Text::default).await
}

pub async fn log_in(target: &Target, prompt: Prompt, dialer: &Dialer) -> Result<()> {
    let entry = http_entry(target, dialer)?;
    if entry.oauth_disabled {
        return Err(Failure::usage("a login would not be used")
            .hint("this server has an Authorization header, or its entry turns OAuth off"));
    }
    logins::oauth_for(&entry, prompt)?.log_in(entry.url.as_str()).await?;
    if let Some(json) = &dialer.options.oauth {
        logins::remember(&entry, logins::parse_settings(json)?)?;
    }
    dialer.console.note(format!("Logged in to {}.", entry.url.origin().ascii_serialization()));
    dialer.console.show(&json!({"loggedIn": true}), Text::default).await
}

pub async fn log_out(target: &Target, dialer: &Dialer) -> Result<()> {
    let entry = http_entry(target, dialer)?;
    let out = logins::oauth_for(&entry, Prompt::Never)?.log_out_of(entry.url.as_str()).await?;
    logins::forget(&entry)?;
    if let Some(error) = out.revocation_error() {
        dialer.console.warn(format!("the tokens are forgotten, but were not revoked: {error}"));
    }
    let did = if out.was_logged_in() { "Logged out of" } else { "There was no login to" };
    dialer.console.note(format!("{did} {}.", entry.url.origin().ascii_serialization()));
    let value = json!({"wasLoggedIn": out.was_logged_in(), "revoked": out.revoked()});
    dialer.console.show(&value, Text::default).await
}

fn http_entry(target: &Target, dialer: &Dialer) -> Result<HttpEntry> {
    match dialer.entry(target)? {
        Entry::Http(entry) => Ok(entry),
        other => {
            other.transport()?;
            Err(Failure::usage("only a server at a URL has a login")
                .hint("a program takes its keys from --env, or from its entry"))
        }
    }
}
