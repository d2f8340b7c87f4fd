//! Cuts a listing into pages.
//!
//! A cursor holds the position and the key of the next entry. It is looked up by key, so entries
//! that come and go between two pages make no other entry repeat or go missing.

use std::collections::BTreeMap;

use serde::Serialize;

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
    raw::encode(&Page { list: [(member, rest.get(..size).unwrap_or(rest))].into(), next_cursor })
}

#[derive(Serialize)]
struct Page<'a, T> {
    /// One member, whose name depends on the method.
    #[serde(flatten)]
    list: BTreeMap<&'static str, &'a [&'a T]>,
    #[serde(rename = "nextCursor", skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}
