//! `doctor`: connects step by step, and stops at the first step that fails. The last step checks
//! the server's tools.

use std::collections::BTreeSet;
use std::env;
use std::error::Error as _;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use mcp_dial::config::{Entry, HttpEntry, StdioEntry};
use mcp_dial::http::StatusCode;
use mcp_dial::oauth::LoginStatus;
use mcp_dial::protocol::{InitializeResult, RawJson, Tool};
use mcp_dial::transport::is_loopback;
use mcp_dial::url::{Position, Url};
use mcp_dial::{Client, ErrorKind, Http, Sse, reqwest};
use serde::Serialize;
use tokio::net::{TcpStream, lookup_host};

use super::lint::{self, Finding};
use super::session::listing;
use crate::connect::Dialer;
use crate::connect::logins::{self, Prompt};
use crate::connect::target::{Target, is_socket};
use crate::console::text::{BOLD, GREEN, RED, Text, YELLOW, count};
use crate::failure::{Failure, Kind, Result};

/// The limit on each step, unless `--timeout` sets another.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_WARNINGS: usize = 50;
const PROXY_VARIABLES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];

pub async fn run(target: &Target, dialer: &Dialer) -> Result<()> {
    let tolerated = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = tolerated.clone();
    dialer.console.take_events(true, move |warning| {
        let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
        if seen.len() < MAX_WARNINGS {
            seen.insert(warning);
        }
    });
    let mut doctor = Doctor {
        target,
        dialer,
        steps: Vec::new(),
        step: "config",
        errors: Vec::new(),
        repairs: Vec::new(),
    };
    let outcome = doctor.examine().await;

    let Doctor { mut steps, step, errors, repairs, .. } = doctor;
    let mut text = Text::default();
    if let Err(failure) = &outcome {
        steps.push(Step { step, ok: false, detail: None, error: Some(failure.to_json()) });
        text.add(RED, "fail  ").add(BOLD, format!("{step:11}")).line(&failure.message);
        text.indented(17, failure.hint.as_deref().unwrap_or_default());
    }
    for Finding { tool, message, .. } in &errors {
        text.add(RED, "error ").add(BOLD, "tool       ").line(format!("{tool:?}: {message}"));
    }
    for Finding { tool, message, providers } in &repairs {
        let line = format!("{tool:?} for {}: {message}", providers.join(", "));
        text.add(YELLOW, "warn  ").add(BOLD, "repair     ").line(line);
    }
    let tolerated = tolerated.lock().unwrap_or_else(PoisonError::into_inner).clone();
    for warning in &tolerated {
        text.add(YELLOW, "warn  ").add(BOLD, "tolerated  ").line(warning);
    }
    let report = Report { ok: outcome.is_ok(), steps, errors, repairs, tolerated };
    dialer.console.show(&report, || text).await?;
    outcome.map_err(|failure| Failure::new(failure.kind, format!("the step `{step}` failed")))
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    steps: Vec<Step>,
    errors: Vec<Finding>,
    repairs: Vec<Finding>,
    tolerated: BTreeSet<String>,
}

#[derive(Serialize)]
struct Step {
    step: &'static str,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<RawJson>,
}

struct Doctor<'a> {
    target: &'a Target,
    dialer: &'a Dialer,
    /// The steps that have passed.
    steps: Vec<Step>,
    /// The current step, which a failure is blamed on.
    step: &'static str,
    errors: Vec<Finding>,
    repairs: Vec<Finding>,
}

impl Doctor<'_> {
    async fn examine(&mut self) -> Result<()> {
        let entry = self.dialer.entry(self.target)?;
        let client = self.dialer.client(self.target, Client::builder(), Prompt::Never)?;
        match &entry {
            Entry::Stdio(entry) => self.program(entry).await?,
            Entry::Http(entry) if !is_socket(&entry.url) => self.network(&entry.url).await?,
            _ => {}
        }
        let server = self.connect(&client).await?;

        self.step = "listing";
        let listed = self.within_limit(list(&client, &server)).await;
        if let Entry::Http(entry) = &entry {
            self.step = "login";
            match &listed {
                Err(failure) if failure.kind == Kind::Login => {
                    return Err(self.target.advise(failure.clone()));
                }
                _ => self.pass(self.login(entry).await?).await?,
            }
        }
        self.step = "listing";
        let advice = "the server connects but cannot list; --verbose shows its answer";
        let (tools, counts) = listed.map_err(|failure| failure.hint(advice))?;
        self.pass(counts).await?;

        self.step = "tools";
        (self.errors, self.repairs) = (lint::errors(&tools), lint::repairs(&tools));
        match self.errors.len() {
            0 => self.pass("the names and schemas are valid").await,
            errors => Err(Failure::new(Kind::Protocol, count(errors, "error"))),
        }
    }

    async fn program(&mut self, entry: &StdioEntry) -> Result<()> {
        self.step = "program";
        let folder = entry.cwd.clone().unwrap_or_else(|| ".".into());
        if !folder.is_dir() {
            return Err(broken(format!("there is no folder {}", folder.display()), "mend `cwd`"));
        }
        let path = entry.env.get("PATH").map(Into::into).or(env::var_os("PATH"));
        let program = which::which_in(&entry.command, path, folder).map_err(|_| {
            let advice = "install it, make it executable, or give its full path";
            broken(format!("found no program `{}`", entry.command), advice)
        })?;
        self.pass(program.display()).await
    }

    async fn network(&mut self, url: &Url) -> Result<()> {
        let is_set = |name: &&str| env::var_os(name).or(env::var_os(name.to_lowercase())).is_some();
        if let Some(name) = PROXY_VARIABLES.into_iter().find(is_set).filter(|_| !is_loopback(url)) {
            self.step = "proxy";
            return self
                .pass(format!("{name} is set, so DNS, TCP and TLS count as transport"))
                .await;
        }
        self.step = "dns";
        let host = &url[Position::BeforeHost..Position::AfterHost];
        let authority = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let lookup = async {
            let advice = "check the host's spelling, and your network or VPN";
            lookup_host(&authority)
                .await
                .map_err(|cause| broken(format!("{host}: {cause}"), advice))
        };
        let addresses: Vec<SocketAddr> = self.within_limit(lookup).await?.collect();
        self.pass(
            Vec::from_iter(addresses.iter().map(|address| address.ip().to_string())).join(", "),
        )
        .await?;

        self.step = "tcp";
        let connect = async {
            let advice = "is the server running, on that port, and not behind a firewall?";
            let connected = TcpStream::connect(&*addresses).await;
            connected.map(drop).map_err(|cause| broken(format!("{authority}: {cause}"), advice))
        };
        self.within_limit(connect).await?;
        self.pass(&authority).await?;

        if url.scheme() == "https" {
            self.step = "tls";
            self.within_limit(handshake(url)).await?;
            self.pass("the certificate is valid").await?;
        }
        Ok(())
    }

    /// One exchange tries the transport, the era and the login, so its error tells which failed.
    async fn connect(&mut self, client: &Client) -> Result<InitializeResult> {
        self.step = "transport";
        let connected = self.within_limit(async { Ok(client.initialize().await?) }).await;
        let is_sse = client.transport::<Sse>().is_some()
            || client.transport::<Http>().is_some_and(Http::is_sse);
        let is_program = matches!(self.target.entry, Entry::Stdio(_));
        let server = match connected {
            Ok(server) => server,
            Err(failure) => return Err(self.blame(failure, is_program)),
        };
        let http = if is_sse { "HTTP+SSE, which is deprecated" } else { "Streamable HTTP" };
        self.pass(if is_program { "stdio" } else { http }).await?;

        self.step = "era";
        let (version, about) = (&server.protocol_version, &server.server_info);
        let era = if version.is_modern() { "modern" } else { "legacy" };
        self.pass(format!("{version} ({era}), from {} {}", about.name, about.version)).await?;
        Ok(server)
    }

    /// Picks the step that a failure to connect belongs to, and adds advice.
    fn blame(&mut self, failure: Failure, is_program: bool) -> Failure {
        let status = failure.source.as_ref().and_then(|error| error.status());
        let advice = match failure.source.as_ref().map(|error| error.kind()) {
            Some(ErrorKind::Unauthorized) => {
                self.step = "login";
                return self.target.advise(failure);
            }
            Some(ErrorKind::Unsupported | ErrorKind::Rpc) => {
                self.step = "era";
                "the server refused the handshake; --protocol offers another revision"
            }
            _ if is_program && failure.kind == Kind::Timeout => {
                "the program is silent: does it need an argument to serve on stdio?"
            }
            _ if is_program => "run the program by hand, and check its arguments and variables",
            // The error itself says to check the path.
            _ if status == Some(StatusCode::NOT_FOUND) => return failure,
            _ if status.is_some_and(|status| status.is_server_error()) => {
                "the server, or a proxy before it, is failing; see its logs"
            }
            _ => "is that the server's MCP endpoint? Most end in /mcp or /sse",
        };
        failure.hint(advice)
    }

    /// Describes how the client was authorized.
    async fn login(&self, entry: &HttpEntry) -> Result<&'static str> {
        if entry.oauth_disabled {
            return Ok("OAuth is not used, and the server lets us in");
        }
        let oauth = logins::oauth_for(entry, Prompt::Never)?;
        let status = self.within_limit(async { Ok(oauth.status(entry.url.as_str()).await?) }).await;
        Ok(match status {
            Ok(LoginStatus::LoggedIn) => "the stored token is accepted",
            _ => "none is needed",
        })
    }

    async fn within_limit<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.dialer.options.timeout.unwrap_or(STEP_TIMEOUT);
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
            let late = self.dialer.timed_out(format!("no answer within {limit:?}"));
            Err(late.hint("check your network and firewall; --timeout waits longer"))
        })
    }

    async fn pass(&mut self, detail: impl ToString) -> Result<()> {
        let (step, detail) = (self.step, detail.to_string());
        self.steps.push(Step { step, ok: true, detail: Some(detail.clone()), error: None });
        if self.dialer.console.json {
            return Ok(());
        }
        let mut text = Text::of(GREEN, "ok    ");
        self.dialer.console.print(text.add(BOLD, format!("{step:11}")).line(detail)).await
    }
}

/// Any answer at all shows that TLS works.
async fn handshake(url: &Url) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let sent = async { client.build()?.head(url.origin().ascii_serialization()).send().await };
    match sent.await {
        Err(error) if error.is_connect() || error.is_builder() => {
            let causes = std::iter::successors(error.source(), |&cause| cause.source());
            let cause = causes.last().map_or_else(|| error.to_string(), ToString::to_string);
            let advice = "for a private authority, set SSL_CERT_FILE; for no TLS, write http://";
            Err(broken(cause, advice))
        }
        _ => Ok(()),
    }
}

/// The tools, and how many of each kind of item there are.
async fn list(client: &Client, server: &InitializeResult) -> Result<(Vec<Tool>, String)> {
    let tools = listing(client.list_tools()).await?;
    let mut counts = vec![count(tools.len(), "tool")];
    if server.capabilities.prompts.is_some() {
        counts.push(count(listing(client.list_prompts()).await?.len(), "prompt"));
    }
    if server.capabilities.resources.is_some() {
        counts.push(count(listing(client.list_resources()).await?.len(), "resource"));
    }
    Ok((tools, counts.join(", ")))
}

fn broken(message: String, advice: &str) -> Failure {
    Failure::new(Kind::Connection, message).hint(advice)
}
