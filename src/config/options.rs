//! What an entry says beside how to reach its server.

use std::fmt;
use std::time::Duration;

use super::pattern::matches;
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
    /// Whether all callers of a gateway use one connection to it.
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

/// A tool has to pass every one of these lists.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct ToolRules(Vec<RuleList>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct RuleList {
    /// What the host puts before a tool's name, such as `mcp__github__`.
    prefix: String,
    /// Patterns, each with whether it allows. The last that matches decides.
    rules: Vec<(String, bool)>,
}

impl ToolRules {
    pub fn add<'a>(&mut self, prefix: &str, rules: impl IntoIterator<Item = (&'a str, bool)>) {
        // Rules for other servers are left out, so that editing them does not change this entry.
        let may_match = |pattern: &str| {
            let start = pattern.split(['*', '?']).next().unwrap_or_default();
            start.starts_with(prefix) || start != pattern && prefix.starts_with(start)
        };
        let rules = rules.into_iter().filter(|(pattern, _)| may_match(pattern));
        let rules: Vec<_> = rules.map(|(pattern, allows)| (pattern.to_owned(), allows)).collect();
        if !rules.is_empty() {
            self.0.push(RuleList { prefix: prefix.to_owned(), rules });
        }
    }

    pub fn allow_only<'a>(&mut self, patterns: impl IntoIterator<Item = &'a str>) {
        self.add("", [("*", false)].into_iter().chain(patterns.into_iter().map(|it| (it, true))));
    }

    pub fn deny<'a>(&mut self, prefix: &str, patterns: impl IntoIterator<Item = &'a str>) {
        self.add(prefix, patterns.into_iter().map(|pattern| (pattern, false)));
    }

    fn allows(&self, tool: &str) -> bool {
        self.0.iter().all(|RuleList { prefix, rules }| {
            // Hosts that put a prefix before a name also replace what model APIs refuse in it.
            let names = [tool.to_owned(), if prefix.is_empty() { tool.into() } else { safe(tool) }]
                .map(|tool| format!("{prefix}{tool}"));
            let decides = |pattern: &str| names.iter().any(|name| matches(pattern, name));
            rules.iter().rfind(|(pattern, _)| decides(pattern)).is_none_or(|(_, allows)| *allows)
        })
    }
}

/// A name as hosts show it to a model, with `_` for each character that model APIs refuse.
pub(super) fn safe(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
