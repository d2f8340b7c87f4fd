//! The rules that allow and deny tools.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use crate::config::pattern::matches;

/// Patterns, each with whether it allows. The last that matches decides.
///
/// A host's settings have one such list for all servers. It is shared between their entries, and
/// filed by the text before each pattern's first wildcard, so that a name meets few patterns.
#[derive(Clone)]
pub struct Patterns(Arc<Index>);

#[derive(Default)]
struct Index {
    by_start: BTreeMap<String, Vec<Rule>>,
    longest_start: usize,
}

struct Rule {
    position: usize,
    pattern: String,
    allows: bool,
}

impl Patterns {
    pub fn new<'a>(rules: impl IntoIterator<Item = (&'a str, bool)>) -> Self {
        let mut index = Index::default();
        for (position, (pattern, allows)) in rules.into_iter().enumerate() {
            let start = pattern.split(['*', '?']).next().unwrap_or_default();
            let rule = Rule { position, pattern: pattern.to_owned(), allows };
            index.by_start.entry(start.to_owned()).or_default().push(rule);
            index.longest_start = index.longest_start.max(start.len());
        }
        Self(Arc::new(index))
    }

    pub fn denying<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(patterns.into_iter().map(|pattern| (pattern, false)))
    }

    pub fn has_match(&self, name: &str) -> bool {
        self.matching(name).next().is_some()
    }

    fn matching<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Rule> {
        self.starting_within(name).filter(move |rule| matches(&rule.pattern, name))
    }

    /// The rules whose start is a start of `name`.
    fn starting_within<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Rule> {
        let ends = 0..=name.len().min(self.0.longest_start);
        ends.filter_map(move |end| self.0.by_start.get(name.get(..end)?)).flatten()
    }

    /// The rules that could match a name with this prefix, in order.
    fn concerning<'a>(&'a self, prefix: &'a str) -> Vec<(&'a str, bool)> {
        let after = self.0.by_start.range::<str, _>((Bound::Excluded(prefix), Bound::Unbounded));
        let longer =
            after.take_while(|(start, _)| start.starts_with(prefix)).flat_map(|filed| filed.1);
        let shorter = self.starting_within(prefix).filter(|rule| rule.pattern.contains(['*', '?']));
        let mut rules: Vec<_> = shorter.chain(longer).collect();
        rules.sort_by_key(|rule| rule.position);
        rules.into_iter().map(|rule| (rule.pattern.as_str(), rule.allows)).collect()
    }
}

/// A tool has to pass every one of these lists. Each comes with what the host puts before a
/// tool's name, such as `mcp__github__`.
#[derive(Clone, Default)]
pub struct ToolRules(Vec<(String, Patterns)>);

impl ToolRules {
    pub fn add(&mut self, prefix: &str, patterns: &Patterns) {
        if !patterns.0.by_start.is_empty() {
            self.0.push((prefix.to_owned(), patterns.clone()));
        }
    }

    pub fn of(prefix: &str, patterns: &Patterns) -> Self {
        let mut rules = Self::default();
        rules.add(prefix, patterns);
        rules
    }

    pub fn allow_only<'a>(&mut self, patterns: impl IntoIterator<Item = &'a str>) {
        let allowed = patterns.into_iter().map(|pattern| (pattern, true));
        self.add("", &Patterns::new([("*", false)].into_iter().chain(allowed)));
    }

    pub fn deny<'a>(&mut self, patterns: impl IntoIterator<Item = &'a str>) {
        self.add("", &Patterns::denying(patterns));
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.0.iter().all(|(prefix, patterns)| {
            // Hosts that put a prefix before a name also replace what model APIs refuse in it.
            let names = [tool.to_owned(), if prefix.is_empty() { tool.into() } else { safe(tool) }]
                .map(|tool| format!("{prefix}{tool}"));
            let rules = names.iter().flat_map(|name| patterns.matching(name));
            rules.max_by_key(|rule| rule.position).is_none_or(|rule| rule.allows)
        })
    }

    /// Leaves out the rules for other servers, so that editing those does not change this entry.
    fn own(&self) -> impl Iterator<Item = (&str, Vec<(&str, bool)>)> {
        let lists =
            self.0.iter().map(|(prefix, patterns)| (prefix.as_str(), patterns.concerning(prefix)));
        lists.filter(|(_, rules)| !rules.is_empty())
    }
}

impl PartialEq for ToolRules {
    fn eq(&self, other: &Self) -> bool {
        self.own().eq(other.own())
    }
}

impl Eq for ToolRules {}

impl fmt::Debug for ToolRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.own()).finish()
    }
}

/// A name as hosts show it to a model, with `_` for each character that model APIs refuse.
pub fn safe(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
