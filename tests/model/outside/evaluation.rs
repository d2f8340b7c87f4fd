//! The part of `evaluate.py` that runs the search.

use mcp_dial::json;
use mcp_dial::model::Search;
use mcp_dial::protocol::Tool;

use crate::support::setting;

/// Reads `[tools, queries]` from a file, and replaces that by the names found for each query.
#[test]
#[ignore = "a step of e2e/model/evaluate.py"]
fn rank() {
    let file = setting("MCP_DIAL_QUERIES");
    let (tools, queries): (Vec<Tool>, Vec<String>) =
        serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let search = Search::new(tools);
    let names = |query: &String| search.find(query, 5).iter().map(|it| it.name.clone()).collect();
    let rankings: Vec<Vec<String>> = queries.iter().map(names).collect();
    assert!(rankings.iter().any(|names| !names.is_empty()));
    std::fs::write(file, json!(rankings).to_string()).unwrap();
}
