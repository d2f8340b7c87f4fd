//! Logs in to a protected server and lists its tools. The second run needs no login.
//!
//! ```text
//! cargo run --example oauth --features oauth -- https://mcp.example.com/mcp
//! ```
//!
//! With `CLIENT_ID`, `CLIENT_SECRET` and `ISSUER` set, it acts as a machine, with no browser.

use std::env;
use std::process::ExitCode;

use mcp_dial::oauth::{Browser, FileStore, OAuth, RegisteredClient};
use mcp_dial::{BoxError, Client, Http};

#[tokio::main]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<(), BoxError> {
    let url = env::args().nth(1).ok_or("give the URL of a protected server")?;

    let oauth = if let Ok(id) = env::var("CLIENT_ID") {
        let secret = env::var("CLIENT_SECRET").map_err(|_| "CLIENT_ID needs CLIENT_SECRET")?;
        let issuer = env::var("ISSUER").map_err(|_| "CLIENT_ID needs ISSUER")?;
        OAuth::client_credentials(RegisteredClient::with_secret(id, secret)).issuer(issuer)
    } else {
        let tokens =
            env::home_dir().ok_or("there is no home folder")?.join(".mcp-dial/tokens.json");
        println!("Tokens are kept in {}", tokens.display());
        OAuth::interactive(Browser::new())
            .client_name("mcp-dial example")
            .store(FileStore::new(tokens))
    };

    let client = Client::connect(Http::new(&url)?.authorizer(oauth)).await?;
    for tool in client.list_tools().await? {
        println!("{}: {}", tool.name, tool.description.unwrap_or_default());
    }
    Ok(client.close().await?)
}
