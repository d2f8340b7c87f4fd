//! `servers` and `trust`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use futures::{StreamExt, stream};
use mcp_dial::config::{Entry, Host, Loader, Scope};
use mcp_dial::{Client, Config, json};
use serde_json::Value;

use super::session::Session;
use crate::configured::{self, Server};
use crate::console::Console;
use crate::dialer::Dialer;
use crate::failure::{Failure, Kind, Result};
use crate::inputs;
use crate::logins::Prompt;
use crate::target::{Target, untrusted_files};
use crate::text::{BOLD, DIM, GREEN, RED, Text, YELLOW, count};
use crate::trust::{self, Snapshot};

/// How long a server has to list its tools, unless `--timeout` or its entry says.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
const SERVERS_AT_ONCE: usize = 16;

enum State {
    Ready(usize),
    Failed(Failure),
    Disabled,
    Untrusted,
    /// A server in another file has the name.
    Shadowed,
}

pub async fn list(dialer: &Dialer) -> Result<()> {
    dialer.expect_many_servers()?;
    let console = &dialer.console;
    let servers = &configured::servers(&dialer.options, console)?;
    if servers.is_empty() {
        console.note("No servers are configured. --config FILE names a file that lists some.");
    }
    let width = servers.iter().map(|it| it.name.chars().count()).max().unwrap_or_default();
    let mut names = HashSet::new();
    let checks = servers.iter().map(|server| (server, !names.insert(&server.name)));
    let checks = checks
        .map(async |(server, is_shadowed)| (server, check(server, is_shadowed, dialer).await));
    let (mut checks, mut values) = (stream::iter(checks).buffered(SERVERS_AT_ONCE), Vec::new());
    while let Some((server, state)) = checks.next().await {
        values.push(state.to_json(server));
        if !console.json {
            console.print(&state.to_text(server, width)).await?;
        }
    }
    console.show(&json!({"servers": values}), Text::default).await
}

async fn check(server: &Server, is_shadowed: bool, dialer: &Dialer) -> State {
    match server {
        _ if !server.untrusted.is_empty() => return State::Untrusted,
        _ if is_shadowed => return State::Shadowed,
        Server { entry: Entry::Disabled, .. } => return State::Disabled,
        _ => {}
    }
    if let Some(failure) = inputs::missing(server) {
        return State::Failed(failure);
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
        Ok(tools) => State::Ready(tools.len()),
        Err(failure) => State::Failed(target.advise(failure)),
    }
}

impl State {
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

    fn to_json(&self, server: &Server) -> Value {
        let file = server.file.to_string_lossy();
        let mut value = json!({"name": server.name, "file": file, "state": self.name()});
        match self {
            Self::Ready(tools) => value["tools"] = json!(tools),
            Self::Failed(failure) => value["error"] = failure.to_json().into(),
            _ => {}
        }
        value
    }

    fn to_text(&self, server: &Server, width: usize) -> Text {
        let (style, tools, why) = match self {
            Self::Ready(tools) => (GREEN, count(*tools, "tool"), String::new()),
            Self::Failed(Failure { message, hint, .. }) => {
                (RED, String::new(), format!("{message}\n{}", hint.as_deref().unwrap_or_default()))
            }
            Self::Untrusted => (
                YELLOW,
                String::new(),
                format!(
                    "{}\nread each file, and then run `mcp-dial trust`",
                    untrusted_files(server)
                ),
            ),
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
        let taking_part =
            Host::ALL.iter().flat_map(|&host| configured::survey(host, &Loader::new()).1);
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
