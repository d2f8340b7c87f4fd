//! Which tools a hub offers.

use std::fmt;
use std::sync::Arc;

use crate::config::pattern::matches;
use crate::protocol::{Tool, Visibility};

type Predicate = Arc<dyn Fn(&str, &Tool) -> bool + Send + Sync>;

/// Chooses the tools of a [`Hub`](super::Hub). One that is left out is neither listed nor called.
///
/// ```no_run
/// # use mcp_dial::hub::{Filter, Hub};
/// # fn run(hub: Hub) {
/// hub.set_filter(Filter::new().deny("github", "delete_*").keep(|_server, tool| {
///     tool.annotations.as_ref().is_some_and(|it| it.read_only_hint == Some(true))
/// }));
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Filter {
    allowed: Vec<(String, String)>,
    denied: Vec<(String, String)>,
    predicates: Vec<Predicate>,
}

impl Filter {
    /// A filter that leaves out nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers only the tools that match this or another `allow`. The patterns are for the server's
    /// name and the tool's own name. In them, `*` stands for any text and `?` for one character.
    pub fn allow(mut self, server: impl Into<String>, tool: impl Into<String>) -> Self {
        self.allowed.push((server.into(), tool.into()));
        self
    }

    /// Leaves out the tools that match, even if [`allow`](Self::allow) names them.
    pub fn deny(mut self, server: impl Into<String>, tool: impl Into<String>) -> Self {
        self.denied.push((server.into(), tool.into()));
        self
    }

    /// Leaves out each tool for which `predicate` is false. It gets the server's name and the tool
    /// under its own name, whenever a list or the filter changes. It may read from the hub, but
    /// changing the hub from it deadlocks, and a clone in it keeps the hub alive.
    pub fn keep(mut self, predicate: impl Fn(&str, &Tool) -> bool + Send + Sync + 'static) -> Self {
        self.predicates.push(Arc::new(predicate));
        self
    }

    /// Leaves out the tools that MCP Apps [keeps from the model](Visibility).
    pub fn for_model(self) -> Self {
        self.keep(|_, tool| Visibility::of(tool).model)
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.allowed.extend(other.allowed);
        self.denied.extend(other.denied);
        self.predicates.extend(other.predicates);
    }

    pub(crate) fn admits(&self, server: &str, tool: &Tool) -> bool {
        let names =
            |rule: &(String, String)| matches(&rule.0, server) && matches(&rule.1, &tool.name);
        (self.allowed.is_empty() || self.allowed.iter().any(names))
            && !self.denied.iter().any(names)
            && self.predicates.iter().all(|holds| holds(server, tool))
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter")
            .field("allowed", &self.allowed)
            .field("denied", &self.denied)
            .finish_non_exhaustive()
    }
}
