//! Each real server, on each of its transports.

use std::env;

/// A server's command line, and how a client reaches it.
#[derive(Clone)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    /// The path that it serves on the port in `PORT`. With none, it speaks over stdio.
    pub path: Option<&'static str>,
}

impl Program {
    pub fn new(command: &str, args: &[&str], path: Option<&'static str>) -> Self {
        Self { command: command.into(), args: args.iter().map(|&arg| arg.into()).collect(), path }
    }
}

pub fn everything_stdio() -> Program {
    everything("stdio", None)
}

pub fn everything_http() -> Program {
    everything("streamableHttp", Some("/mcp"))
}

pub fn everything_sse() -> Program {
    everything("sse", Some("/sse"))
}

pub fn typescript_stdio() -> Program {
    Program::new("node", &[&file("servers/typescript.mjs"), "stdio"], None)
}

pub fn typescript_http() -> Program {
    Program::new("node", &[&file("servers/typescript.mjs"), "http"], Some("/mcp"))
}

/// Our gateway, with a `typescript_stdio` of its own behind it.
pub fn gateway() -> Program {
    let script = r#"GATEWAY_STATE_KEY=shared exec "$0" "$1" "127.0.0.1:$PORT" --keep-names one"#;
    let args = ["-c", script, &setting("MCP_DIAL_GATEWAY"), &file("servers/gateway.json")];
    Program::new("sh", &args, Some("/mcp"))
}

pub fn python_stdio() -> Program {
    python("stdio", None)
}

pub fn python_http() -> Program {
    python("streamable-http", Some("/mcp"))
}

pub fn python_sse() -> Program {
    python("sse", Some("/sse"))
}

pub fn time_stdio() -> Program {
    let args = ["-m", "mcp_server_time", "--local-timezone", "UTC"];
    Program::new(&setting("MCP_DIAL_LEGACY_PYTHON"), &args, None)
}

/// An environment variable that `e2e/interop/run` sets.
pub fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use e2e/interop/run"))
}

fn everything(transport: &str, path: Option<&'static str>) -> Program {
    let script = file("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    Program::new("node", &["--import", &file("servers/loopback.mjs"), &script, transport], path)
}

fn python(transport: &str, path: Option<&'static str>) -> Program {
    Program::new(&setting("MCP_DIAL_PYTHON"), &[&file("servers/python.py"), transport], path)
}

fn file(name: &str) -> String {
    format!("{}/interop/{name}", env!("CARGO_MANIFEST_DIR"))
}
