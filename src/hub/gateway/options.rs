//! A gateway's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::protocol::Tool;
use crate::server::Caller;

type ServerRule = Arc<dyn Fn(&Caller, &str) -> bool + Send + Sync>;
type ToolRule = Arc<dyn Fn(&Caller, &str, &Tool) -> bool + Send + Sync>;

/// The settings of a [`Gateway`](super::Gateway). Those for access and for limits on callers are in
/// [`ServerOptions`](crate::server::ServerOptions).
///
/// ```
/// # use mcp_dial::hub::GatewayOptions;
/// let options = GatewayOptions::new().session_per_caller(50).allow_server(|caller, server| {
///     server != "billing" || caller.identity().is_some_and(|it| it.name() == "ada")
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct GatewayOptions {
    pub(super) keep_names: Option<Arc<str>>,
    pub(super) session_per_caller: Option<usize>,
    pub(super) caller_idle_timeout: Duration,
    server_rules: Vec<ServerRule>,
    tool_rules: Vec<ToolRule>,
}

impl Default for GatewayOptions {
    fn default() -> Self {
        Self {
            keep_names: None,
            session_per_caller: None,
            caller_idle_timeout: Duration::from_secs(10 * 60),
            server_rules: Vec::new(),
            tool_rules: Vec::new(),
        }
    }
}

impl GatewayOptions {
    /// The defaults: merged names, and one connection to each server for all callers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers this server's tools and prompts under their own names, and sends it the requests that
    /// name no server, such as those of an extension. Only one server can have this.
    pub fn keep_names(self, server: impl Into<String>) -> Self {
        Self { keep_names: Some(server.into().into()), ..self }
    }

    /// Gives each caller its own connection to every config entry, which declares that caller's
    /// capabilities. For a stdio server, that is a process. Callers past `max` are refused.
    pub fn session_per_caller(self, max: usize) -> Self {
        Self { session_per_caller: Some(max), ..self }
    }

    /// How long a caller's [own connections](Self::session_per_caller) last while it has no request
    /// and no open stream. Its session ends with them. The default is 10 minutes.
    pub fn caller_idle_timeout(self, caller_idle_timeout: Duration) -> Self {
        Self { caller_idle_timeout, ..self }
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
            .field("session_per_caller", &self.session_per_caller)
            .finish_non_exhaustive()
    }
}
