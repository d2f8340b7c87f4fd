//! The two tools that stand for all others when there are too many to offer.

use serde_json::{Value, json};

use super::source::built_in_tool;
use crate::error::{Result, excerpt};
use crate::model::json;
use crate::model::response::{invalid, parse_arguments};
use crate::protocol::{CallToolResult, Content, ExactObject, RawJson, Tool};

pub(super) const SEARCH: &str = "search_tools";
pub(super) const CALL: &str = "call_tool";

const DEFAULT_LIMIT: u64 = 5;
const MAX_LIMIT: u64 = 25;

/// Their text never changes, so a provider's prompt cache outlives any change of the real tools.
pub(super) fn tools() -> [Tool; 2] {
    let query = json!({
        "query": {"type": "string", "description": "An action and its object, or a tool's name."},
        "limit": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT},
    });
    let call = json!({
        "name": {"type": "string", "description": "The tool's name, as the search gave it."},
        "arguments": {
            "type": "object",
            "description": "They must fit the tool's inputSchema.",
            "additionalProperties": true,
        },
    });
    let about_search = "Finds tools among the many that are available, and gives the name, \
        description and inputSchema of each. Search before you say that you cannot do something.";
    let call = built_in_tool(
        CALL,
        "Calls a tool that search_tools has found.",
        call,
        &["name", "arguments"],
    );
    [built_in_tool(SEARCH, about_search, query, &["query"]), Tool { annotations: None, ..call }]
}

/// The query and the limit of a search.
pub(super) fn read_search(arguments: &ExactObject) -> Result<(&str, usize)> {
    let limit =
        arguments.get("limit").and_then(Value::as_f64).map_or(DEFAULT_LIMIT, |limit| limit as u64);
    Ok((text(arguments, "query")?, limit.clamp(1, MAX_LIMIT) as usize))
}

/// The name and the arguments of the tool to call.
pub(super) fn read_call(arguments: &ExactObject) -> Result<(String, ExactObject)> {
    if let Some(stray) = arguments.keys().find(|key| !matches!(key.as_str(), "name" | "arguments"))
    {
        let stray = excerpt(stray);
        return Err(invalid(format!("put {stray:?} inside `arguments`, and not beside `name`")));
    }
    let inner = parse_arguments(arguments.get_raw("arguments")).map_err(invalid)?;
    let inner = inner.parse().map_err(|cause| invalid(format!("wrong arguments: {cause}")))?;
    Ok((text(arguments, "name")?.to_owned(), inner))
}

fn text<'a>(arguments: &'a ExactObject, name: &str) -> Result<&'a str> {
    let missing = || invalid(format!("`{name}` must be a string"));
    arguments.get(name).and_then(Value::as_str).ok_or_else(missing)
}

/// A line of JSON for each tool. One that would be cut by `max_text` is only named.
pub(super) fn found(tools: &[&Tool], max_text: usize) -> CallToolResult {
    if tools.is_empty() {
        return CallToolResult::new([Content::text("No tool matches. Try other words.")]);
    }
    let names_size: usize = tools.iter().map(|tool| only_named(tool).len() + 1).sum();
    let mut room = max_text.saturating_sub(names_size);
    let lines = tools.iter().enumerate().map(|(rank, tool)| {
        let about = json!({"name": tool.name, "description": tool.description});
        let line: RawJson = json::with(&about, "inputSchema", &tool.input_schema);
        let line = json::replace(&line, |_| None);
        let fits = rank == 0 || line.len() <= room;
        room = room.saturating_sub(if fits { line.len() } else { 0 });
        Content::text(if fits { line } else { only_named(tool) })
    });
    CallToolResult::new(lines.collect::<Vec<_>>())
}

fn only_named(tool: &Tool) -> String {
    json!({"name": tool.name, "note": "Search for this name to see the rest."}).to_string()
}
