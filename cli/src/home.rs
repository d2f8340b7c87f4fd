//! The folder for logins, trusted files and the shell's history.

use std::env;
use std::path::PathBuf;

use crate::failure::{Failure, Result};
use mcp_dial::files;

pub fn folder() -> Result<PathBuf> {
    let named = env::var_os("MCP_DIAL_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    named
        .or_else(|| Some(env::home_dir()?.join(".mcp-dial")))
        .ok_or_else(|| Failure::usage("there is no home folder").hint("set MCP_DIAL_HOME"))
}

/// Makes the folder if need be. On Unix only its owner can open a new one.
pub fn create() -> Result<PathBuf> {
    let folder = folder()?;
    let created = files::create_folder(&folder);
    created.map_err(|cause| Failure::io(format!("cannot make {}", folder.display()), cause))?;
    Ok(folder)
}
