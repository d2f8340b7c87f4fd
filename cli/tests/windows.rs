//! The command against server-everything, through npm's own `npx.cmd`.
#![cfg(windows)]

use std::fs;
use std::path::Path;
use std::process::Command;

const SERVER: [&str; 4] = ["npx", "--offline", "--no-install", "mcp-server-everything"];

/// A project in which server-everything is installed. npm makes shims only on Windows.
fn project() -> tempfile::TempDir {
    let project = tempfile::tempdir().unwrap();
    let installed = std::path::absolute("../e2e/interop/node_modules").unwrap();
    let script = installed.join("@modelcontextprotocol/server-everything/dist/index.js");
    let bin = project.path().join("node_modules/.bin");
    fs::create_dir_all(&bin).unwrap();
    fs::write(bin.join("mcp-server-everything"), "").unwrap();
    let shim = format!("@node \"{}\" %*\r\n", script.display());
    fs::write(bin.join("mcp-server-everything.cmd"), shim).unwrap();
    fs::write(project.path().join("package.json"), "{}").unwrap();
    project
}

fn run(project: &Path, args: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-dial"));
    command.args(args).current_dir(project).env("MCP_DIAL_HOME", project.join("home"));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs Node"]
fn it_calls_a_typed_command() {
    let args = [&["call", "echo", "message=世界 & co", "--"][..], &SERVER].concat();
    assert_eq!(run(project().path(), &args).trim(), "Echo: 世界 & co");
}

/// Such a server gets only the variables that a child inherits by default.
#[test]
#[ignore = "needs Node"]
fn it_calls_a_server_of_a_config_file() {
    let project = project();
    let config =
        mcp_dial::json!({"mcpServers": {"all": {"command": SERVER[0], "args": SERVER[1..]}}});
    fs::write(project.path().join("servers.json"), config.to_string()).unwrap();
    let seen = run(project.path(), &["call", "--config", "servers.json", "all", "get-env"]);
    let seen = seen.to_uppercase();
    assert!(seen.contains("\"PROGRAMDATA\"") && !seen.contains("MCP_DIAL_HOME"), "{seen}");
}
