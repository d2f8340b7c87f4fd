//! Patterns for names, in config files and in the hub's filters.

use wildmatch::WildMatch;

/// In a pattern, `*` stands for any text and `?` for one character.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    WildMatch::new(pattern).matches(name)
}
