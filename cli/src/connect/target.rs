//! Which server a command line means.

use mcp_dial::ErrorKind;
use mcp_dial::config::{Entry, HttpEntry, StdioEntry};
use mcp_dial::protocol::RpcError;
use mcp_dial::transport::is_loopback;
use mcp_dial::url::Url;

use super::config::{self, Server, choose};
use crate::args::{Options, Words, expect_end};
use crate::console::Console;
use crate::console::text::quote;
use crate::failure::{Failure, Kind, Result};

#[derive(Clone)]
pub struct Target {
    pub entry: Entry,
    /// Its name in a config file. A URL or a command has none.
    pub name: Option<String>,
    /// How a hint names it on a command line.
    written: String,
}

/// What the words of a command line name.
pub enum Named {
    One(Box<Target>),
    /// No word is a server. These are the ones that could have been named.
    None(Vec<Server>),
}

impl From<Target> for Named {
    fn from(target: Target) -> Self {
        Self::One(Box::new(target))
    }
}

impl Target {
    /// The server of a command that takes no other words.
    pub async fn only(words: &mut Words, options: &Options, console: &Console) -> Result<Self> {
        match Self::find(words, false, options, console).await? {
            Named::One(target) => expect_end(&words.plain).map(|()| *target),
            Named::None(servers) => Err(not_found(words.plain.first(), &servers)),
        }
    }

    /// The server is the command, or else the first word. As with curl, it may also be the last,
    /// unless that could be the URI of a resource.
    pub async fn find(
        Words { plain, command }: &mut Words,
        takes_uris: bool,
        options: &Options,
        console: &Console,
    ) -> Result<Named> {
        if !command.is_empty() {
            return Ok(Self::command(std::mem::take(command)).into());
        }
        let first = plain.first().cloned().unwrap_or_default();
        if is_url(&first) {
            return Self::url(&plain.remove(0)).map(Named::from);
        }
        let mut servers = config::servers(options, console)?;
        let last = plain.len().checked_sub(1).filter(|_| !takes_uris || first.contains("://"));
        for place in (0..plain.len().min(1)).chain(last) {
            if let Some(index) = servers.iter().position(|server| server.name == plain[place]) {
                plain.remove(place);
                let server = choose(&mut servers, index, options, console).await?;
                return Ok(Self::configured(&server, options).into());
            }
            if is_url(&plain[place]) {
                return Self::url(&plain.remove(place)).map(Named::from);
            }
        }
        if is_bare_url(&first) {
            return Self::url(&plain.remove(0)).map(Named::from);
        }
        Ok(Named::None(servers))
    }

    pub fn configured(server: &Server, options: &Options) -> Self {
        let written = written_name(&server.name, options);
        Self { entry: server.entry.clone(), name: Some(server.name.clone()), written }
    }

    fn command(mut words: Vec<String>) -> Self {
        let mut entry = StdioEntry::new(words.remove(0));
        entry.args = words;
        Self { entry: Entry::Stdio(entry), name: None, written: "-- COMMAND...".into() }
    }

    fn url(word: &str) -> Result<Self> {
        let parse = |text: &str| {
            Url::parse(text).map_err(|cause| Failure::usage(format!("invalid URL: {cause}")))
        };
        let mut url = parse(&if is_url(word) { word.into() } else { format!("http://{word}") })?;
        if !is_url(word) && !is_loopback(&url) {
            url = parse(&format!("https://{word}"))?;
        }
        let may_hold_secret = url.query().is_some() || word.contains('@');
        let written = if may_hold_secret { "URL".into() } else { quote(word) };
        let mut entry = HttpEntry::new(url);
        entry.oauth_disabled = is_socket(&entry.url);
        Ok(Self { entry: Entry::Http(entry), name: None, written })
    }

    /// A command line for this server, to put in a hint.
    pub fn command_line(&self, command: &str) -> String {
        format!("`mcp-dial {command} {}`", self.written)
    }

    /// Adds what to do about a failure, unless it says so itself.
    pub fn advise(&self, failure: Failure) -> Failure {
        let Some(error) = failure.source.as_ref().filter(|_| failure.hint.is_none()) else {
            return failure;
        };
        let rpc = error.rpc();
        let pages = rpc.and_then(RpcError::required_elicitations).unwrap_or_default();
        let pages = Vec::from_iter(pages.into_iter().filter_map(|page| page.url));
        let hint = match failure.kind {
            Kind::Login => format!(
                "run {}, or send a token with --header 'Authorization: Bearer ...'",
                self.command_line("login")
            ),
            Kind::Connection => {
                format!("{} finds the step that fails", self.command_line("doctor"))
            }
            Kind::Timeout => "--timeout sets how long to wait".into(),
            _ if !pages.is_empty() => format!("visit {}, and try again", pages.join(" and ")),
            _ if error.kind() == ErrorKind::Handler
                || rpc.is_some_and(|rpc| rpc.code == RpcError::MISSING_CLIENT_CAPABILITY) =>
            {
                "mcp-dial answers input requests on a terminal only, and has no model or roots"
                    .into()
            }
            _ => return failure,
        };
        failure.hint(hint)
    }
}

/// How a command line names a configured server.
pub fn written_name(name: &str, options: &Options) -> String {
    let file = options.config.iter().map(|file| format!(" --config {}", quote(file.display())));
    quote(name) + &String::from_iter(file)
}

pub fn not_found(word: Option<&String>, servers: &[Server]) -> Failure {
    let advice = "give a URL, a name that `mcp-dial servers` lists, or at the end -- and a command";
    let Some(word) = word else { return Failure::usage("name a server").hint(advice) };
    let failure =
        Failure::unknown("server", word, servers.iter().map(|server| &*server.name), advice);
    match word.split_once(['.', '/']) {
        Some((name, tool)) if servers.iter().any(|server| server.name == name) => {
            failure.hint(format!("did you mean `{name} {tool}`?"))
        }
        _ => failure,
    }
}

/// Whether the URL names a Unix socket or a named pipe.
pub fn is_socket(url: &Url) -> bool {
    matches!(url.scheme(), "unix" | "pipe")
}

fn is_url(word: &str) -> bool {
    word.split_once("://").is_some_and(|(scheme, _)| {
        matches!(&*scheme.to_lowercase(), "http" | "https" | "unix" | "pipe")
    })
}

/// Whether a word is a host with a port or a path. A dot alone is not enough: tools have those.
fn is_bare_url(word: &str) -> bool {
    let (host, path) = word.split_once('/').map_or((word, None), |(host, path)| (host, Some(path)));
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let has_dot = host.trim_matches('.').contains('.');
    !host.contains('=') && (has_port || path.is_some() && (has_dot || host == "localhost"))
}
