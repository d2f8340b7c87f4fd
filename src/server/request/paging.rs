//! Cuts a listing into pages.
//!
//! A cursor holds the position and the key of the next entry. It is looked up by key, so entries
//! that come and go between two pages make no other entry repeat or go missing.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use crate::protocol::{RawJson, RpcError, method};
use crate::server::error::{invalid_params, unknown_method};
use crate::wire::json::raw;

/// The member that holds the entries, if `method` is a listing.
pub fn list_member(method: &str) -> Option<&'static str> {
    match method {
        method::LIST_TOOLS => Some("tools"),
        method::LIST_PROMPTS => Some("prompts"),
        method::LIST_RESOURCES => Some("resources"),
        method::LIST_RESOURCE_TEMPLATES => Some("resourceTemplates"),
        _ => None,
    }
}

pub fn page<T: Serialize>(
    method: &str,
    cursor: Option<&str>,
    size: usize,
    entries: &[&T],
    key: impl Fn(&T) -> &str,
) -> Result<RawJson, RpcError> {
    let member = list_member(method).ok_or_else(|| unknown_method(method))?;
    let start = match cursor.filter(|cursor| !cursor.is_empty()) {
        None => 0,
        Some(cursor) => {
            let (position, next) = (cursor.split_once(':'))
                .and_then(|(position, next)| Some((position.parse().ok()?, next)))
                .ok_or_else(|| invalid_params("`cursor` is not one that this server gave out"))?;
            entries.iter().position(|entry| key(entry) == next).unwrap_or(position)
        }
    };
    let rest = entries.get(start..).unwrap_or_default();
    let next_cursor = rest.get(size).map(|next| format!("{}:{}", start + size, key(next)));
    raw::encode(&Page { member, entries: rest.get(..size).unwrap_or(rest), next_cursor })
}

struct Page<'a, T> {
    member: &'static str,
    entries: &'a [&'a T],
    next_cursor: Option<String>,
}

impl<T: Serialize> Serialize for Page<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.member, self.entries)?;
        if let Some(cursor) = &self.next_cursor {
            map.serialize_entry("nextCursor", cursor)?;
        }
        map.end()
    }
}
