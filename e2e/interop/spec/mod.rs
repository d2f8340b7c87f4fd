//! The official examples and schemas, read from the folder that `MCP_DIAL_SPEC` names.

mod examples;
mod peer;
mod sent;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::programs::setting;

fn spec_path(relative: &str) -> PathBuf {
    Path::new(&setting("MCP_DIAL_SPEC")).join(relative)
}

fn read_json(path: &Path) -> Value {
    let text = fs::read_to_string(path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    serde_json::from_str(&text).unwrap()
}
