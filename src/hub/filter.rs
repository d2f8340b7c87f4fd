//! Which tools a hub offers.

/// Pairs of patterns, for a server's name and a tool's own name.
#[derive(Debug, Clone, Default)]
pub(super) struct Filter {
    pub allowed: Vec<(String, String)>,
    pub denied: Vec<(String, String)>,
}

impl Filter {
    pub fn admits(&self, server: &str, tool: &str) -> bool {
        let names = |rule: &(String, String)| matches(&rule.0, server) && matches(&rule.1, tool);
        (self.allowed.is_empty() || self.allowed.iter().any(names))
            && !self.denied.iter().any(names)
    }
}

/// In a pattern, `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |left, part| Some(left.split_once(part)?.1)).is_some()
    })
}
