//! What a file says of one server, and the transport that follows from it.

pub mod inherited;
pub mod rules;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::Url;

use self::inherited::Inherited;
use self::rules::ToolRules;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::JsonObject;
use crate::transport::{Http, Sse, Stdio, Transport};

/// The keys of an entry whose objects hold the settings for a login.
pub const OAUTH_OBJECTS: [&str; 2] = ["auth", "oauth"];

/// One server of a [`Config`](crate::config::Config), with its variables filled in.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Entry {
    /// A program to start.
    Stdio(StdioEntry),
    /// A URL to connect to.
    Http(HttpEntry),
    /// The entry is switched off. Nothing else in it was read.
    Disabled,
    /// The entry has a mistake. The error names the file, the line, the server and the field.
    Invalid(Error),
}

impl Entry {
    /// Returns the entry's time limits, rules for tools and other keys, or `None` if it is
    /// disabled or invalid.
    pub fn options(&self) -> Option<&EntryOptions> {
        match self {
            Self::Stdio(StdioEntry { options, .. }) | Self::Http(HttpEntry { options, .. }) => {
                Some(options)
            }
            Self::Disabled | Self::Invalid(_) => None,
        }
    }

    pub(crate) fn options_mut(&mut self) -> Option<&mut EntryOptions> {
        match self {
            Self::Stdio(StdioEntry { options, .. }) | Self::Http(HttpEntry { options, .. }) => {
                Some(options)
            }
            Self::Disabled | Self::Invalid(_) => None,
        }
    }

    /// Builds the transport to this server, without starting it. It fails for a disabled or
    /// invalid entry.
    /// Applying the entry's [`options`](Self::options) is then up to you.
    ///
    /// ```no_run
    /// # use mcp_dial::{Client, config::Config};
    /// # async fn run() -> mcp_dial::Result<()> {
    /// let config = Config::load("mcp.json")?;
    /// let client = Client::connect(config.servers["notes"].transport()?).await?;
    /// # Ok(()) }
    /// ```
    pub fn transport(&self) -> Result<Box<dyn Transport>> {
        self.transport_with(|stdio| stdio, |_, http| Ok(http))
    }

    /// Like [`transport`](Self::transport), but lets you adjust it: to read a child's stderr, say,
    /// or to add an authorizer. Only the function that fits the entry is called.
    pub fn transport_with(
        &self,
        adjust_stdio: impl FnOnce(Stdio) -> Stdio,
        adjust_http: impl FnOnce(&Url, Http) -> Result<Http>,
    ) -> Result<Box<dyn Transport>> {
        match self {
            Self::Stdio(entry) => {
                let stdio = Stdio::command(entry.program()?).args(&entry.args);
                let mut stdio = entry.inherited.apply(stdio).envs(&entry.env);
                if let Some(cwd) = &entry.cwd {
                    stdio = stdio.current_dir(cwd);
                }
                Ok(Box::new(adjust_stdio(stdio)))
            }
            Self::Http(entry) => {
                let mut http = Http::new(entry.url.as_str())?;
                for (name, value) in &entry.headers {
                    http = http.header(name.as_str(), value.as_str());
                }
                let http = adjust_http(&entry.url, http)?;
                Ok(match entry.transport {
                    HttpTransport::Detect => Box::new(http),
                    HttpTransport::Sse => Box::new(Sse::from(http)),
                })
            }
            Self::Disabled => Err(Error::new(ErrorKind::InvalidInput, "the server is disabled")),
            Self::Invalid(error) => Err(error.clone()),
        }
    }
}

/// A server that runs as a child process. `Debug` leaves out the arguments and the values of
/// `env`, which often hold secrets.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StdioEntry {
    /// The program. It is started directly, with no shell.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its environment variables, from `envFile` and then `env`. They win over those that it
    /// inherits from its host.
    pub env: BTreeMap<String, String>,
    /// The directory to start it in.
    pub cwd: Option<PathBuf>,
    /// Its time limits, its rules for tools and its other keys.
    pub options: EntryOptions,
    pub(crate) inherited: Inherited,
}

impl StdioEntry {
    /// Makes an entry for a program with no arguments.
    pub fn new(command: impl Into<String>) -> Self {
        Self {
            command: command.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            options: EntryOptions::default(),
            inherited: Inherited::default(),
        }
    }

    /// A relative path starts from `cwd`. Left to the system, that would hold on Unix only.
    fn program(&self) -> Result<PathBuf> {
        let program = Path::new(&self.command);
        match &self.cwd {
            Some(cwd) if program.is_relative() && program.components().count() > 1 => {
                std::path::absolute(cwd.join(program)).map_err(|cause| {
                    Error::new(ErrorKind::Connect, format!("{}: {cause}", cwd.display()))
                })
            }
            _ => Ok(program.to_owned()),
        }
    }
}

impl fmt::Debug for StdioEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StdioEntry")
            .field("command", &self.command)
            .field("env", &self.env.keys())
            .field("cwd", &self.cwd)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// A server behind a URL. `Debug` shows only the URL's origin and the names of the headers.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpEntry {
    /// The endpoint. It may be a `unix://` or `pipe://` URL, as [`Http::new`] describes.
    pub url: Url,
    /// Headers to send with every request.
    pub headers: BTreeMap<String, String>,
    /// How to speak to it.
    pub transport: HttpTransport,
    /// The settings for a login, under the same keys whatever the host: the fields of
    /// `oauth::Options` in camelCase, such as `clientId` and `scopes`.
    pub oauth: Option<JsonObject>,
    /// The entry says not to log in to this server.
    pub oauth_disabled: bool,
    /// Its time limits, its rules for tools and its other keys.
    pub options: EntryOptions,
}

/// The transport that an [`HttpEntry`] asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum HttpTransport {
    /// Streamable HTTP, or legacy SSE if the server turns out to need that.
    Detect,
    /// Legacy SSE.
    Sse,
}

impl HttpEntry {
    /// Makes an entry for an endpoint with no headers, whose transport is detected.
    pub fn new(url: Url) -> Self {
        Self {
            url,
            headers: BTreeMap::new(),
            transport: HttpTransport::Detect,
            oauth: None,
            oauth_disabled: false,
            options: EntryOptions::default(),
        }
    }

    /// Whether the entry leaves authorization to OAuth. It does not if it switches logins off, or
    /// has an `Authorization` header and no `oauth` object.
    #[cfg(feature = "oauth")]
    pub fn uses_oauth(&self) -> bool {
        let has_own = self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        !self.oauth_disabled && (!has_own || self.oauth.is_some())
    }

    /// The settings for [`OAuth::options`](crate::oauth::OAuth::options), with the keys of the
    /// file's `oauth` object that were not understood as its unknown ones.
    #[cfg(feature = "oauth")]
    pub fn oauth_options(&self) -> Result<crate::oauth::Options> {
        let unread =
            OAUTH_OBJECTS.iter().filter_map(|key| self.options.extra.get(*key)?.as_object());
        let mut all: JsonObject = unread.flat_map(JsonObject::clone).collect();
        all.extend(self.oauth.clone().unwrap_or_default());
        crate::oauth::Options::from_json(&all)
    }
}

impl fmt::Debug for HttpEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpEntry")
            .field("origin", &self.url.origin().ascii_serialization())
            .field("headers", &self.headers.keys())
            .field("transport", &self.transport)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// An entry's time limits, its rules for tools, and the keys that were not read.
///
/// A hub applies the limits and the rules. A client that you make from the entry's transport does
/// not. `Debug` shows only the names in `extra`.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EntryOptions {
    /// How long the server may take to start and list its tools.
    pub startup_timeout: Option<Duration>,
    /// How long it may be silent on a request.
    pub request_timeout: Option<Duration>,
    /// All callers of a gateway use one connection to this server. The key is `"shared": true`.
    pub shared: bool,
    /// The entry's other keys as they were written, such as `autoApprove` or your own.
    pub extra: JsonObject,
    pub(crate) tools: ToolRules,
}

impl EntryOptions {
    /// Whether the file lets this tool be used. `tool` is the server's own name for it.
    pub fn allows_tool(&self, tool: &str) -> bool {
        self.tools.allows(tool)
    }
}

impl fmt::Debug for EntryOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntryOptions")
            .field("startup_timeout", &self.startup_timeout)
            .field("request_timeout", &self.request_timeout)
            .field("shared", &self.shared)
            .field("tools", &self.tools)
            .field("extra", &Vec::from_iter(self.extra.keys()))
            .finish()
    }
}
