//! The command line: its commands, options and help.

use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use mcp_dial::model::Provider;
use mcp_dial::protocol::{LoggingLevel, ProtocolVersion};

use crate::failure::Failure;

/// What `SERVER` stands for, and then more help.
macro_rules! after_help {
    ($($more:expr),*) => {
        concat!("\
SERVER is one of:
  a URL          https://example.com/mcp, or localhost:3000/mcp
  a name         from --config FILE, or from the files of Claude, Cursor, VS Code and others
  -- COMMAND...  a program to start, at the end of the line", $("\n\n", $more),*)
    };
}

/// Lists, calls, checks and bridges Model Context Protocol servers
#[derive(Parser)]
#[command(name = "mcp-dial", version, after_help = after_help!("\
Examples:
  mcp-dial tools https://example.com/mcp
  mcp-dial call https://example.com/mcp search query=rust limit=5
  mcp-dial call echo message=hi -- npx -y @modelcontextprotocol/server-everything
  mcp-dial serve --http 8080 -- uvx mcp-server-time", "\
Exit codes:
  1 the tool failed, 2 usage, 3 connection, 4 login, 5 protocol, 6 timeout, 7 a local file"))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// Print JSON, and errors as JSON on stderr
    #[arg(long, global = true)]
    pub json: bool,
    /// Take servers' names from this file alone
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Give up after this long, such as 30, 500ms or 2m. A call has no limit without it
    #[arg(short, long, global = true, value_name = "SECONDS", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Send an HTTP header. ${NAME} in its value is that environment variable
    #[arg(short = 'H', long, global = true, value_name = "'NAME: VALUE'")]
    pub header: Vec<String>,
    /// Set a variable for the server's program, or with NAME alone, pass it on
    #[arg(short, long, global = true, value_name = "NAME=VALUE")]
    pub env: Vec<String>,
    /// Give a value for ${input:ID} in a config file. A VALUE of ${NAME} is that environment variable
    #[arg(long, global = true, value_name = "ID=VALUE")]
    pub input: Vec<String>,
    /// Settings for a login, such as '{"clientId": "a1b2", "scopes": ["read"]}'
    #[arg(long, global = true, value_name = "JSON")]
    pub oauth: Option<String>,
    /// Speak this revision, such as 2025-11-25, and not the newest that both sides have
    #[arg(long, global = true, value_name = "DATE", hide_possible_values = true, value_parser = revision())]
    pub protocol: Option<ProtocolVersion>,
    /// Ask for the server's logs from this level up, such as debug or error
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info", hide_possible_values = true, value_parser = level())]
    pub log_level: LoggingLevel,
    /// Write the session's messages to a file, with secrets blanked out
    #[arg(long, global = true, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Show every message on the wire
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Show no progress, logs or warnings
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Action(Action),
    /// Keep one connection open, and type commands
    #[command(override_usage = "mcp-dial shell SERVER", after_help = after_help!())]
    Shell(Words),
    /// Serve a server, or all in a config file, on stdio or HTTP
    #[command(override_usage = "mcp-dial serve SERVER\n       mcp-dial serve --config FILE\n       mcp-dial serve --replay FILE", after_help = after_help!("\
Examples:
  mcp-dial serve https://example.com/mcp              a remote server, for a stdio-only host
  mcp-dial serve --http 8080 -- uvx mcp-server-time   a program, over HTTP
  mcp-dial serve --http 8080 --config mcp.json        all of a file, as server__tool"))]
    Serve(Box<Serve>),
    /// Find the step at which connecting to a server fails, and check its tools
    #[command(override_usage = "mcp-dial doctor SERVER", after_help = after_help!())]
    Doctor(Words),
    /// Try every configured server, and show its state and its file
    Servers,
    /// Let this folder's config files start programs and send requests
    Trust {
        /// The files. The default is all that were found in this folder
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// Log in to a server with OAuth, and keep the tokens
    #[command(override_usage = "mcp-dial login SERVER", after_help = URL_OR_NAME)]
    Login {
        #[command(flatten)]
        words: Words,
        /// Use a browser on another machine, as over SSH
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget and revoke a server's tokens
    #[command(override_usage = "mcp-dial logout SERVER", after_help = URL_OR_NAME)]
    Logout(Words),
    /// Print the script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(mcp-dial completions bash)")]
    Completions { shell: clap_complete::Shell },
}

const URL_OR_NAME: &str = "SERVER is a URL, or a name from a config file.";

/// The commands that work on one connection, and so in the shell too.
#[derive(Subcommand)]
pub enum Action {
    /// List a server's tools, or show one in full
    #[command(alias = "list", override_usage = "mcp-dial tools [SERVER] [TOOL]", after_help = after_help!(
        "With no SERVER, it lists the tools of all configured servers, as server__tool."))]
    Tools(Tools),
    /// Call a tool
    #[command(override_usage = "mcp-dial call SERVER TOOL [ARGUMENT]...", after_help = after_help!("\
ARGUMENT is one of:
  key=value      text, or the type that the tool's schema names. Repeat it for a list
  key:=json      exactly this JSON
  key=@file      what a file holds
  key.member=1   a member of an object
  '{\"a\": 1}'     a JSON object; also @file, or - for stdin", "\
Examples:
  mcp-dial call https://example.com/mcp search query=rust limit=5
  mcp-dial call echo message=hi -- npx -y @modelcontextprotocol/server-everything"))]
    Call(Saving),
    /// List a server's resources and their templates
    #[command(override_usage = "mcp-dial resources SERVER", after_help = after_help!())]
    Resources(Words),
    /// Read a resource
    #[command(override_usage = "mcp-dial read SERVER URI", after_help = after_help!())]
    Read(Saving),
    /// List a server's prompts
    #[command(override_usage = "mcp-dial prompts SERVER", after_help = after_help!())]
    Prompts(Words),
    /// Get a prompt
    #[command(override_usage = "mcp-dial prompt SERVER PROMPT [key=value]...", after_help = after_help!())]
    Prompt(Saving),
    /// Show a server's name, protocol revision, capabilities and instructions
    #[command(override_usage = "mcp-dial info SERVER", after_help = after_help!())]
    Info(Words),
    /// Send any method, and print its result
    #[command(override_usage = "mcp-dial request SERVER METHOD [PARAMETER]...", after_help = after_help!(
        "PARAMETER is key=text, key:=json, key=@file, a JSON object, @file, or - for stdin."))]
    Request(Words),
    /// Print changes to a server's lists, and to the resources named, until Ctrl-C or --timeout
    #[command(override_usage = "mcp-dial watch SERVER [URI]...", after_help = after_help!())]
    Watch(Words),
}

impl Action {
    pub fn words(&mut self) -> &mut Words {
        match self {
            Self::Tools(Tools { words, .. }) => words,
            Self::Call(saving) | Self::Read(saving) | Self::Prompt(saving) => &mut saving.words,
            Self::Resources(words) | Self::Prompts(words) | Self::Info(words) => words,
            Self::Request(words) | Self::Watch(words) => words,
        }
    }
}

/// The words that are not options. Which of them is the server depends on the config files.
#[derive(Args)]
pub struct Words {
    #[arg(hide = true)]
    pub plain: Vec<String>,
    #[arg(hide = true, last = true)]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct Tools {
    #[command(flatten)]
    pub words: Words,
    /// List the tools that match these words, best first
    #[arg(short, long, value_name = "TEXT")]
    pub search: Option<String>,
    /// List at most this many
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<usize>,
    /// Print a JSON array of definitions for a model's API
    #[arg(long, value_name = "API", value_parser = provider())]
    pub format: Option<Provider>,
}

/// The arguments of a command whose result can hold files.
#[derive(Args)]
pub struct Saving {
    #[command(flatten)]
    pub words: Words,
    /// Save images, audio and files in this folder
    #[arg(long, value_name = "FOLDER")]
    pub save: Option<PathBuf>,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub words: Words,
    /// Serve HTTP at a port of 127.0.0.1, or at IP:PORT, and print the URL. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub http: Option<SocketAddr>,
    /// Serve only this server of the config file
    #[arg(long, value_name = "NAME")]
    pub server: Vec<String>,
    /// Offer only the tools that match, such as 'read_*' or 'github__list_*'
    #[arg(long, value_name = "PATTERN")]
    pub allow: Vec<String>,
    /// Leave out the tools that match, even if --allow names them
    #[arg(long, value_name = "PATTERN")]
    pub deny: Vec<String>,
    /// Answer from a file that --record wrote, in place of a server
    #[arg(long, value_name = "FILE", conflicts_with_all = ["record", "plain", "command"])]
    pub replay: Option<PathBuf>,
    /// How long the first listing waits for servers that are starting [default: 10s]
    #[arg(long, value_name = "SECONDS", value_parser = duration)]
    pub startup_wait: Option<Duration>,
    /// How long running calls may go on after SIGTERM, or on stdio after the end of the input [default: 5s]
    #[arg(long, value_name = "SECONDS", value_parser = duration)]
    pub shutdown_timeout: Option<Duration>,
    /// Let in the HTTP callers of this file, which has a line NAME=TOKEN for each. MCP_DIAL_TOKENS takes the same, with commas
    #[arg(long, value_name = "FILE", requires = "http", conflicts_with_all = ["issuer", "no_auth"])]
    pub tokens: Option<PathBuf>,
    /// Let in the HTTP callers that send this bearer token
    #[arg(long, env = TOKEN_VARIABLE, hide_env_values = true)]
    pub token: Option<String>,
    /// Let in only HTTP callers who have logged in through this OAuth provider
    #[arg(long, value_name = "URL", requires = "http", conflicts_with_all = ["token", "no_auth"])]
    pub issuer: Option<String>,
    /// The URL that callers use, such as https://example.com/mcp. Their tokens must be for it
    #[arg(long, value_name = "URL", requires = "issuer")]
    pub public_url: Option<String>,
    /// Refuse a token that lacks this scope
    #[arg(long, value_name = "SCOPE", requires = "issuer")]
    pub require_scope: Vec<String>,
    /// Also take tokens for this audience, where the provider has its own name for the gateway
    #[arg(long, value_name = "NAME", requires = "issuer")]
    pub audience: Vec<String>,
    /// Serve beyond this machine with no token
    #[arg(long, requires = "http")]
    pub no_auth: bool,
    /// Answer to this host name, besides localhost and IP addresses
    #[arg(long, value_name = "NAME", requires = "http")]
    pub allow_host: Vec<String>,
    /// Let the web pages of this origin call
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    pub allow_origin: Vec<String>,
    /// How many HTTP callers may have connections or processes of their own [default: 100]
    #[arg(long, value_name = "MAX", requires = "http")]
    pub session_per_caller: Option<usize>,
    /// Have all HTTP callers use one connection or process for this server, or with '*' for each
    #[arg(long, value_name = "NAME", requires = "http")]
    pub share: Vec<String>,
    /// Sign input rounds with this key, which replicas must have in common. More keys only verify
    #[arg(long, value_name = "KEY", env = STATE_KEY_VARIABLE, hide_env_values = true)]
    pub state_key: Vec<String>,
    /// Open a browser when a server wants a login, even with no terminal. With --http, only at the start
    #[arg(long)]
    pub login: bool,
}

pub const STATE_KEY_VARIABLE: &str = "MCP_DIAL_STATE_KEY";
pub const TOKEN_VARIABLE: &str = "MCP_DIAL_TOKEN";
pub const TOKENS_VARIABLE: &str = "MCP_DIAL_TOKENS";

/// Fails if any words are left over.
pub fn expect_end(words: &[String]) -> Result<(), Failure> {
    match words.first() {
        Some(word) => Err(Failure::usage(format!("unexpected `{word}`")).hint("see --help")),
        None => Ok(()),
    }
}

/// The value of an environment variable that an option names.
pub fn from_environment(name: &str) -> Result<String, Failure> {
    env::var(name).map_err(|_| Failure::usage(format!("the variable {name} is not set")))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.filter(|time| !time.is_zero()).ok_or("give a time above zero, such as 30, 500ms or 2m")
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    match port.parse() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(|_| "give a port, or an address such as 0.0.0.0:8080"),
    }
}

fn revision() -> impl TypedValueParser<Value = ProtocolVersion> {
    let names = ProtocolVersion::SUPPORTED.iter().map(ProtocolVersion::as_str);
    PossibleValuesParser::new(names).map(ProtocolVersion::from)
}

fn level() -> impl TypedValueParser<Value = LoggingLevel> {
    let names = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    PossibleValuesParser::new(names).map(LoggingLevel::from)
}

fn provider() -> impl TypedValueParser<Value = Provider> {
    let names = Provider::ALL.iter().map(|provider| match provider {
        Provider::OpenAiChat => PossibleValue::new("openai").alias(provider.to_string()),
        Provider::OpenAiChatStrict => {
            PossibleValue::new("openai-strict").alias(provider.to_string())
        }
        _ => PossibleValue::new(provider.to_string()),
    });
    PossibleValuesParser::new(names).try_map(|name| match &*name {
        "openai" => Ok(Provider::OpenAiChat),
        "openai-strict" => Ok(Provider::OpenAiChatStrict),
        name => name.parse(),
    })
}
