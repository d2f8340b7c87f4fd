//! Logs in to a protected server and lists its tools. The second run needs no login.
//!
//! ```text
//! cargo run --example oauth -- [status|login|logout] [--headless] [--keyring] URL
//! ```
//!
//! `--headless` logs in with no browser on this machine. `--keyring` encrypts the tokens.
//! With `CLIENT_ID`, `CLIENT_SECRET` and `ISSUER` set, it acts as a
//! machine, with no person.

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
    let (flags, mut words): (Vec<_>, Vec<_>) =
        env::args().skip(1).partition(|word| word.starts_with('-'));
    let url = words.pop().ok_or("give the URL of a protected server")?;
    if let Some(flag) = flags.iter().find(|flag| *flag != "--headless" && *flag != "--keyring") {
        return Err(format!("{flag} is not --headless or --keyring").into());
    }
    let oauth = identity(&flags)?;

    match words.join(" ").as_str() {
        "" => {
            let client = Client::connect(Http::new(&url)?.authorizer(oauth)).await?;
            for tool in client.list_tools().await? {
                println!("{}: {}", tool.name, tool.description.unwrap_or_default());
            }
            client.close().await?;
        }
        "status" => println!("{:?}", oauth.status(&url).await?),
        "login" => println!("Logged in to {}", oauth.log_in(&url).await?.resource()),
        "logout" => {
            let done = oauth.log_out_of(&url).await?;
            match done.revocation_error() {
                Some(error) => println!("Logged out, but the tokens were not revoked: {error}"),
                None if done.revoked() => println!("Logged out, and the tokens are revoked"),
                None if done.was_logged_in() => println!("Logged out"),
                None => println!("There was no login"),
            }
        }
        other => return Err(format!("`{other}` is not status, login or logout").into()),
    }
    Ok(())
}

fn identity(flags: &[String]) -> Result<OAuth, BoxError> {
    if let Ok(id) = env::var("CLIENT_ID") {
        let secret = env::var("CLIENT_SECRET").map_err(|_| "CLIENT_ID needs CLIENT_SECRET")?;
        let issuer = env::var("ISSUER").map_err(|_| "CLIENT_ID needs ISSUER")?;
        return Ok(
            OAuth::client_credentials(RegisteredClient::with_secret(id, secret)).issuer(issuer)
        );
    }

    let has = |name: &str| flags.iter().any(|flag| flag == name);
    let person =
        if has("--headless") { OAuth::headless() } else { OAuth::interactive(Browser::new()) };
    let person = person.client_name("mcp-dial example");
    let folder = env::home_dir().ok_or("there is no home folder")?.join(".mcp-dial");
    let tokens = folder.join(if has("--keyring") { "encrypted.json" } else { "tokens.json" });
    println!("Tokens are kept in {}", tokens.display());
    if has("--keyring") {
        return Ok(person.store(mcp_dial::oauth::KeyringStore::new("mcp-dial example", tokens)));
    }
    Ok(person.store(FileStore::new(tokens)))
}
