//! Merged names. A name depends only on the server's name and the tool's, so it is the same in
//! every run, whatever other servers there are.
//!
//! A prefix neither holds `__` nor ends in `_`. So the first `__` of a name ends its prefix, and
//! no server can choose a tool name that falls under the prefix of another.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashSet;

use crate::util::name_hash;

const MAX_NAME: usize = 64;
const MAX_SERVER: usize = 40;
const SHORTENED_SERVER: usize = 24;
const SEPARATOR: &str = "__";

/// What all names of a server's tools start with, up to and including the separator.
pub(crate) fn prefix(server: &str) -> String {
    let is_plain =
        fits(server, MAX_SERVER) && !server.contains(SEPARATOR) && !server.ends_with('_');
    let name = if is_plain { server.to_owned() } else { rewrite(server, SHORTENED_SERVER) };
    name + SEPARATOR
}

/// The prefix that a merged name starts with.
pub(crate) fn prefix_of(merged: &str) -> Option<&str> {
    merged.get(..merged.find(SEPARATOR)? + SEPARATOR.len())
}

/// The merged name of each tool or prompt, or `None` for one whose name is taken.
pub(crate) fn merge<'a>(
    prefix: &str,
    tools: impl Iterator<Item = &'a str> + Clone,
) -> Vec<Option<String>> {
    let room = MAX_NAME - prefix.len();
    // A name that needs no rewriting has the first claim to itself.
    let plain =
        LazyCell::new(|| HashSet::<_>::from_iter(tools.clone().filter(|tool| fits(tool, room))));
    let mut taken = HashSet::with_capacity(tools.size_hint().0);
    let merge = |tool: &'a str| {
        let name = if fits(tool, room) {
            Cow::Borrowed(tool)
        } else {
            Cow::Owned(Some(rewrite(tool, room)).filter(|name| !plain.contains(name.as_str()))?)
        };
        let merged = [prefix, &name].concat();
        taken.insert(name).then_some(merged)
    };
    tools.clone().map(merge).collect()
}

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn fits(name: &str, room: usize) -> bool {
    (1..=room).contains(&name.len()) && name.chars().all(is_safe)
}

/// The readable part of a name, then a hash of all of it to tell it from names that read alike.
fn rewrite(name: &str, room: usize) -> String {
    let hash = name_hash(name);
    let words = name.split(|c| c == '_' || !is_safe(c)).filter(|word| !word.is_empty());
    let mut readable = words.collect::<Vec<_>>().join("_");
    readable.truncate(room - hash.len() - 1);
    if readable.is_empty() { hash } else { format!("{}_{hash}", readable.trim_end_matches('_')) }
}
