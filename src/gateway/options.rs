//! A gateway's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Entry;
use crate::config::pattern::matches;
use crate::protocol::{ClientCapabilities, Tool};
use crate::server::Caller;

type ServerRule = Arc<dyn Fn(&Caller, &str) -> bool + Send + Sync>;
type ToolRule = Arc<dyn Fn(&Caller, &str, &Tool) -> bool + Send + Sync>;

/// The settings of a [`Gateway`](super::Gateway). Those for access and for limits on callers are in
/// [`ServerOptions`](crate::server::ServerOptions).
///
/// ```
/// # use mcp_dial::hub::GatewayOptions;
/// let options = GatewayOptions::new().share("search-index").allow_server(|caller, server| {
///     server != "billing" || caller.identity().is_some_and(|it| it.name() == "ada")
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct GatewayOptions {
    pub(super) keep_names: Option<Arc<str>>,
    pub(super) max_callers: usize,
    pub(super) single_caller: Option<ClientCapabilities>,
    pub(super) is_attended: bool,
    pub(super) caller_idle_timeout: Duration,
    pub(super) startup_wait: Duration,
    shared_servers: Vec<String>,
    server_rules: Vec<ServerRule>,
    tool_rules: Vec<ToolRule>,
}

impl Default for GatewayOptions {
    fn default() -> Self {
        Self {
            keep_names: None,
            max_callers: 100,
            single_caller: None,
            is_attended: false,
            caller_idle_timeout: Duration::from_secs(10 * 60),
            startup_wait: Duration::from_secs(10),
            shared_servers: Vec::new(),
            server_rules: Vec::new(),
            tool_rules: Vec::new(),
        }
    }
}

impl GatewayOptions {
    /// The defaults: merged names, and each caller has its own connection to each server that it
    /// uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers this server's tools and prompts under their own names, and sends it the requests that
    /// name no server, such as those of an extension. Only one server can have this.
    pub fn keep_names(self, server: impl Into<String>) -> Self {
        Self { keep_names: Some(server.into().into()), ..self }
    }

    /// The most callers that may have connections of their own at once. For a stdio server, each
    /// connection is a process. Past this, a new caller's calls are refused. The default is 100.
    pub fn session_per_caller(self, max: usize) -> Self {
        Self { max_callers: max, ..self }
    }

    /// Has all callers use the hub's own connection to the servers whose names match, say because
    /// one is too heavy to run twice or holds a lock. In the pattern, `*` stands for any text and
    /// `?` for one character.
    ///
    /// The callers then share all that the server remembers. Its messages that name no request go
    /// to nobody, and a legacy server is given no roots.
    pub fn share(mut self, server: impl Into<String>) -> Self {
        self.shared_servers.push(server.into());
        self
    }

    /// For a gateway on stdio: gives the hub's own connections to its one caller, so that no server
    /// runs twice. They declare `capabilities`, which should be that caller's. The first session or
    /// pipe is the caller, and any other is refused.
    pub fn single_caller(self, capabilities: ClientCapabilities) -> Self {
        Self { single_caller: Some(capabilities), ..self }
    }

    /// Whether a caller's request may open a login page on this machine, and wait for the login.
    /// Off by default. Set it only where the caller is the person at this machine.
    pub fn attended(self, is_attended: bool) -> Self {
        Self { is_attended, ..self }
    }

    /// How long a caller's own connections last while it has no request, no task and no open
    /// stream. Its session ends with them. The default is 10 minutes.
    pub fn caller_idle_timeout(self, caller_idle_timeout: Duration) -> Self {
        Self { caller_idle_timeout, ..self }
    }

    /// How long the first listing waits for servers that are still starting, since some clients
    /// list only once. Listings that arrive meanwhile wait with it, and later ones do not. A call
    /// to a server that is ready never waits. The default is 10 seconds.
    pub fn startup_wait(self, startup_wait: Duration) -> Self {
        Self { startup_wait, ..self }
    }

    /// Hides all of a server from a caller, unless this and every such rule holds. It runs at each
    /// request, so keep it brief.
    pub fn allow_server(
        mut self,
        rule: impl Fn(&Caller, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.server_rules.push(Arc::new(rule));
        self
    }

    /// Like [`allow_server`](Self::allow_server), for a tool that has passed the hub's filters and
    /// pins. The rule gets the server's name, and the tool under its own name.
    pub fn allow_tool(
        mut self,
        rule: impl Fn(&Caller, &str, &Tool) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.tool_rules.push(Arc::new(rule));
        self
    }

    /// A client that was added to the hub has no entry and cannot be made again, so it is always
    /// shared.
    pub(super) fn shares(&self, server: &str, entry: Option<&Entry>) -> bool {
        entry.is_none_or(|entry| entry.options().is_some_and(|options| options.shared))
            || self.shared_servers.iter().any(|pattern| matches(pattern, server))
    }

    pub(super) fn allows_server(&self, caller: &Caller, server: &str) -> bool {
        self.server_rules.iter().all(|rule| rule(caller, server))
    }

    pub(super) fn allows_tool(&self, caller: &Caller, server: &str, tool: &Tool) -> bool {
        self.tool_rules.iter().all(|rule| rule(caller, server, tool))
    }
}

impl fmt::Debug for GatewayOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayOptions")
            .field("keep_names", &self.keep_names)
            .field("session_per_caller", &self.max_callers)
            .field("share", &self.shared_servers)
            .finish_non_exhaustive()
    }
}
