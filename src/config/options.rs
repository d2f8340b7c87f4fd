//! What an entry says beside how to reach its server.

use std::fmt;
use std::time::Duration;

use super::rules::ToolRules;
use crate::protocol::JsonObject;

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
    pub(super) tools: ToolRules,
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
