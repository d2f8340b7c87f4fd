//! Serves what the server scenarios of the official conformance suite ask for, and prints its URL.
//! `e2e/interop/clients/run` runs the suite against it.

mod input;
mod prompts;
mod resources;
mod tasks;
mod tools;

use mcp_dial::BoxError;
use mcp_dial::server::{Server, ServerOptions};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // A real server reads its key from a secret store.
    let options = ServerOptions::new().request_state_key("a key for the conformance suite");
    let server = Server::new("conformance", env!("CARGO_PKG_VERSION")).with_options(options);
    tools::add_all(&server)?;
    input::add_all(&server)?;
    tasks::add_all(&server)?;
    prompts::add_all(&server)?;
    resources::add_all(&server)?;
    println!("{}", server.start_http("127.0.0.1:0").await?);
    Ok(tokio::signal::ctrl_c().await?)
}
