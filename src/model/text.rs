//! Cutting text to a size.

/// The longest start of `text` that has at most `max` bytes and ends at a character boundary.
pub(super) fn start(text: &str, max: usize) -> &str {
    (0..=max.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
