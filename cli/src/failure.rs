//! Why a command failed, and the exit code that tells a script.

use std::fmt::Display;

use clap::error::ErrorKind::{InvalidSubcommand, UnknownArgument};
use mcp_dial::protocol::{ExactObject, RawJson};
use mcp_dial::transport::Transport;
use mcp_dial::{Client, Error, ErrorKind, Stdio, json};
use serde_json::Value;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    pub source: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tool,
    Usage,
    Connection,
    Login,
    Protocol,
    Timeout,
    Io,
    Signal(u8),
    /// The reader of stdout has closed it, which is not an error.
    ClosedPipe,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Usage => "usage",
            Self::Connection => "connection",
            Self::Login => "login",
            Self::Protocol => "protocol",
            Self::Timeout => "timeout",
            Self::Io | Self::ClosedPipe => "io",
            Self::Signal(_) => "interrupted",
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::ClosedPipe => 0,
            Self::Tool => 1,
            Self::Usage => 2,
            Self::Connection => 3,
            Self::Login => 4,
            Self::Protocol => 5,
            Self::Timeout => 6,
            Self::Io => 7,
            Self::Signal(number) => 128 + number,
        }
    }
}

impl Failure {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), hint: None, source: None }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    /// Quotes what the client's server has printed, if that is a program that is still starting.
    pub fn timeout(message: String, client: Option<&Client>) -> Self {
        let output = client.and_then(|client| client.transport::<Stdio>()?.startup_output());
        Self::new(Kind::Timeout, output.into_iter().fold(message, |start, end| start + "; " + &end))
    }

    pub fn io(what: impl Display, cause: impl Display) -> Self {
        Self::new(Kind::Io, format!("{what}: {cause}"))
    }

    /// There is no `what` of this name. The hint is a similar name, or else `advice`.
    pub fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
        advice: impl Display,
    ) -> Self {
        let failure = Self::usage(format!("there is no {what} named `{name}`"));
        match similar(name, known) {
            Some(similar) => failure.hint(format!("did you mean `{similar}`?")),
            None => failure.hint(advice),
        }
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// As text, so that the numbers in a server's error keep their digits.
    pub fn to_json(&self) -> RawJson {
        let mut error = ExactObject::new();
        let mut add = |name: &str, value: Value| error.insert(name.into(), value);
        add("kind", json!(self.kind.name()));
        add("message", json!(self.message));
        if let Some(hint) = &self.hint {
            add("hint", json!(hint));
        }
        if let Some(source) = &self.source {
            add("mayHaveRun", json!(source.may_have_run()));
            if let Some(status) = source.status() {
                add("status", json!(status.as_u16()));
            }
            if let Some(Ok(rpc)) = source.rpc().map(RawJson::new) {
                error.insert_raw("rpc".into(), rpc);
            }
        }
        RawJson::new(&error).unwrap_or_default()
    }
}

/// The library's messages name the Rust method that sets a limit or mends a fault. This names the
/// command's option instead, or nothing if it has none.
pub fn for_command(message: impl Display) -> String {
    const METHODS: [(&str, &str); 6] = [
        ("request_timeout max_request_time startup_timeout", " (--timeout)"),
        ("session_per_caller", " (--session-per-caller)"),
        ("allow_host", " (--allow-host)"),
        ("allow_origin", " (--allow-origin)"),
        ("request_state_key", " (--state-key)"),
        (
            "discover_timeout login_timeout stall_timeout request_state_ttl max_message_size \
             max_decoded_size max_pages max_input_round_trips max_server_requests max_requests \
             max_sessions max_tasks max_paused_calls max_buffered_bytes max_capabilities_size \
             max_id_size max_batch_size protected_resource shutdown_timeout",
            "",
        ),
    ];
    const ADVICE: [(&str, &str); 4] = [
        ("`OAuth::client` (`clientId` in a config file)", "--oauth or a config file as `clientId`"),
        ("`redirect_uri` (`redirectUri`)", "`redirectUri`"),
        (
            "`offline_access` to false (`offlineAccess` in a config file)",
            "`offlineAccess` to false",
        ),
        ("; choose one with `Replay::open_server`", ", and only one can be served"),
    ];
    let mut message = message.to_string();
    for (methods, option) in METHODS {
        for method in methods.split(' ') {
            message = message.replace(&format!(" ({method})"), option);
        }
    }
    ADVICE.iter().fold(message, |message, (theirs, ours)| message.replace(theirs, ours))
}

/// The known name that `name` is most likely a mistyping of.
pub fn similar<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |known: &str| {
        let known = known.to_lowercase();
        let is_part = name.len() > 2 && known.contains(&name);
        strsim::normalized_damerau_levenshtein(&name, &known).max(if is_part { 0.6 } else { 0.0 })
    };
    let scored = known.into_iter().map(|known| (likeness(known), known));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let kind = match error.kind() {
            InvalidInput | Refused => Kind::Usage,
            Connect | ConnectionLost | SessionExpired | Http | Closed => Kind::Connection,
            Unauthorized => Kind::Login,
            Timeout => Kind::Timeout,
            Tool => Kind::Tool,
            Io => Kind::Io,
            _ => Kind::Protocol,
        };
        Self { kind, message: for_command(&error), hint: None, source: Some(error) }
    }
}

impl From<clap::Error> for Failure {
    fn from(mistake: clap::Error) -> Self {
        let text = mistake.to_string();
        let (message, rest) = text.split_once("\n\n").unwrap_or((&text, ""));
        let tip = rest.lines().find_map(|line| line.trim().strip_prefix("tip: "));
        let hint = match (mistake.kind(), tip) {
            // Clap's other tip is to put the word after `--`, where it would name a program.
            (_, Some(tip)) if tip.contains("similar") => tip,
            (UnknownArgument, _) => "see --help. A server's own command goes last, after --",
            (InvalidSubcommand, _) => "start with a command, as in `mcp-dial tools SERVER`",
            _ => "see --help",
        };
        Self::usage(message.trim_start_matches("error: ").trim_end()).hint(hint)
    }
}
