//! Serves two tools, one of them defined in a JSON file. Over HTTP it prints its URL, and runs
//! until Ctrl-C.
//!
//! `cargo run --example server -- --stdio | --http 127.0.0.1:8080 | --sse 127.0.0.1:8080`

use std::process::ExitCode;

use mcp_dial::server::{JsonSchema, JsonSchemaProperty, Server, json_result, text_result};
use mcp_dial::{BoxError, json};

const WORD_COUNT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/word_count.json");

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = run().await else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

async fn run() -> Result<(), BoxError> {
    let server = Server::new("example", env!("CARGO_PKG_VERSION"));
    let schema = JsonSchema::new().required("text", JsonSchemaProperty::string());
    server.add_tool_fn("echo", "Returns its text.", schema, |call| async move {
        Ok(text_result(call.arg_str_required("text")?))
    })?;
    server.add_tool_from_file(WORD_COUNT, |call| async move {
        Ok(json_result(json!({"words": call.arg_str_required("text")?.split_whitespace().count()})))
    })?;

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let url = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--stdio"] => return Ok(server.serve_stdio().await?),
        ["--http", address] => server.start_http(address).await?,
        ["--sse", address] => server.start_sse(address).await?,
        _ => return Err("usage: server --stdio | --http HOST:PORT | --sse HOST:PORT".into()),
    };
    println!("{url}");
    tokio::signal::ctrl_c().await?;
    server.shutdown().await;
    Ok(())
}
