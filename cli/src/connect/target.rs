//! Which server a command line means.

use std::path::PathBuf;

use mcp_dial::config::{Entry, HttpEntry, Loader, StdioEntry};
use mcp_dial::protocol::RpcError;
use mcp_dial::transport::is_loopback;
use mcp_dial::url::Url;
use mcp_dial::{Config, ErrorKind};

use crate::cli::{Options, Words};
use crate::configured::{self, Server};
use crate::console::Console;
use crate::failure::{Failure, Kind, Result};
use crate::text::{BOLD, PLAIN, Text};
use crate::{inputs, stdin, trust};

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
    /// Takes the server out of `words`, and fails if they have none.
    pub async fn take(words: &mut Words, options: &Options, console: &Console) -> Result<Self> {
        match Self::find(words, false, options, console).await? {
            Named::One(target) => Ok(*target),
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
        let mut servers = configured::servers(options, console)?;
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
        let file = options.config.iter().map(|it| format!(" --config {}", quote(it.display())));
        let written = quote(&server.name) + &String::from_iter(file);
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
                "mcp-dial answers questions on a terminal only, and has no model or roots".into()
            }
            _ => return failure,
        };
        failure.hint(hint)
    }
}

/// The servers that may be started, for a hub.
pub fn trusted_config(servers: &[Server], console: &Console) -> Config {
    let mut config = Config::default();
    for server in servers {
        if server.untrusted.is_empty() {
            config.servers.entry(server.name.clone()).or_insert_with(|| server.entry.clone());
        } else {
            warn_of_untrusted(server, console);
        }
    }
    config
}

fn warn_of_untrusted(server: &Server, console: &Console) {
    console.warn(format!(
        "left out `{}` of {}: {}",
        server.name,
        server.file.display(),
        untrusted_files(server)
    ));
}

/// Says which files keep a server from being used.
pub fn untrusted_files(server: &Server) -> String {
    let files = Vec::from_iter(server.untrusted.iter().map(|it| it.path.to_string_lossy()));
    format!("not trusted, since it is new or has changed: {}", files.join(", "))
}

pub fn not_found(word: Option<&String>, servers: &[Server]) -> Failure {
    let advice = "give a URL, a name that `mcp-dial servers` lists, or at the end -- and a command";
    let Some(word) = word else { return Failure::usage("name a server").hint(advice) };
    let failure = Failure::unknown("server", word, servers.iter().map(|it| &*it.name), advice);
    match word.split_once(['.', '/']) {
        Some((name, tool)) if servers.iter().any(|server| server.name == name) => {
            failure.hint(format!("did you mean `{name} {tool}`?"))
        }
        _ => failure,
    }
}

/// Takes the server that the user has named out of `servers`, and asks for what it lacks.
pub async fn choose(
    servers: &mut Vec<Server>,
    index: usize,
    options: &Options,
    console: &Console,
) -> Result<Server> {
    let mut server = servers.remove(index);
    if server.untrusted.is_empty() {
        let namesakes =
            servers.iter().filter(|it| it.name == server.name && it.host == server.host);
        namesakes.for_each(|other| warn_of_untrusted(other, console));
    } else {
        ask_for_trust(&server, console).await?;
        server.untrusted.clear();
    }
    inputs::ask(std::slice::from_mut(&mut server), options, console).await?;
    inputs::missing(&server).map_or(Ok(server), Err)
}

/// A URL needs trust too, since an entry can send it any variable or file.
async fn ask_for_trust(server: &Server, console: &Console) -> Result<()> {
    if console.is_attended() {
        console.say(&question(server));
        let answer = stdin::line().await?.unwrap_or_default();
        if matches!(&*answer.trim().to_lowercase(), "y" | "yes") {
            return trust::approve(&server.untrusted);
        }
    }
    Err(Failure::usage(format!("`{}` needs what is {}", server.name, untrusted_files(server)))
        .hint("read each file, and then run `mcp-dial trust`"))
}

fn question(server: &Server) -> Text {
    let mut text = Text::default();
    for file in &server.untrusted {
        text.add(BOLD, file.path.display()).line(" is new or has changed.");
    }
    text.line("A project's files can run any program as you:");
    // Variables are shown by name, since their values may be secrets.
    let by_name = |name: &str| (name != "workspaceFolder").then(|| format!("${{{name}}}"));
    let loader = Loader::new().variables(by_name).trust(|_, _| true);
    let config = server.host.and_then(|host| loader.resolve(host).ok()).unwrap_or_default();
    for (name, entry) in config.servers {
        let is_origin =
            |path: &PathBuf| config.origins.get(&name).is_some_and(|it| it.path == *path);
        if name != server.name && !server.untrusted.iter().map(|it| &it.path).any(is_origin) {
            continue;
        }
        let words = match &entry {
            Entry::Stdio(entry) => {
                let env = entry.env.keys().map(|name| format!("{name}=..."));
                Vec::from_iter(
                    env.chain([&entry.command].into_iter().chain(&entry.args).map(quote)),
                )
            }
            Entry::Http(entry) => vec![entry.url.to_string()],
            _ => vec!["(see the file)".into()],
        };
        text.line(format!("  {name}: {}", words.join(" ")).replace('\n', "\\n"));
    }
    text.add(
        PLAIN,
        if server.untrusted.len() == 1 {
            "Trust this file? [y/N] "
        } else {
            "Trust these files? [y/N] "
        },
    );
    text
}

/// Whether the URL names a Unix socket or a named pipe.
pub fn is_socket(url: &Url) -> bool {
    matches!(url.scheme(), "unix" | "pipe")
}

fn is_url(word: &str) -> bool {
    word.split_once("://")
        .is_some_and(|(it, _)| matches!(&*it.to_lowercase(), "http" | "https" | "unix" | "pipe"))
}

/// Whether a word is a host with a port or a path. A dot alone is not enough: tools have those.
fn is_bare_url(word: &str) -> bool {
    let (host, path) = word.split_once('/').map_or((word, None), |(host, it)| (host, Some(it)));
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let has_dot = host.trim_matches('.').contains('.');
    !host.contains('=') && (has_port || path.is_some() && (has_dot || host == "localhost"))
}

fn quote(word: impl ToString) -> String {
    let word = word.to_string();
    shlex::try_quote(&word).map(String::from).unwrap_or_default()
}
