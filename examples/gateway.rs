//! Serves every server in a config file at one HTTP endpoint, until Ctrl-C. Prints its URL to stdout
//! and the servers' states to stderr.
//!
//! ```sh
//! cargo run --example gateway -- mcp.json 127.0.0.1:8080
//! ```
//!
//! `--keep-names SERVER` leaves that server's names unchanged, and `--share SERVER` has all callers
//! use one connection to it. `--session-per-caller MAX` limits the callers that have their own.
//! Callers need the bearer token in `GATEWAY_TOKEN`, if that is set, and replicas need the same
//! `GATEWAY_STATE_KEY`.

use std::env;

use futures::StreamExt;
use mcp_dial::BoxError;
use mcp_dial::config::Config;
use mcp_dial::hub::{Event, GatewayOptions, Hub};
use mcp_dial::server::{Server, ServerOptions};

const USAGE: &str = "usage: gateway FILE [ADDRESS] [--keep-names SERVER] [--share SERVER] [--session-per-caller MAX]";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (mut args, mut plain, mut options) = (env::args().skip(1), vec![], GatewayOptions::new());
    while let Some(arg) = args.next() {
        let mut value = || args.next().ok_or(USAGE);
        match arg.as_str() {
            "--keep-names" => options = options.keep_names(value()?),
            "--share" => options = options.share(value()?),
            "--session-per-caller" => options = options.session_per_caller(value()?.parse()?),
            flag if flag.starts_with("--") => return Err(USAGE.into()),
            _ => plain.push(arg),
        }
    }
    let file = plain.first().ok_or(USAGE)?;
    let address = plain.get(1).map_or("127.0.0.1:8080", String::as_str);
    let mut access = ServerOptions::new();
    if let Some(token) = env::var_os("GATEWAY_TOKEN") {
        access = access.bearer_token("caller", token.to_string_lossy());
    }
    if let Some(key) = env::var_os("GATEWAY_STATE_KEY") {
        access = access.request_state_key(key.as_encoded_bytes());
    }

    let gateway = Hub::builder().gateway(Config::load(file)?, options);
    tokio::spawn(gateway.hub().watch().for_each(|event| async {
        if let Event::State(server, state) = event {
            eprintln!("{server}: {state}");
        }
    }));

    let server = Server::from_backend("gateway", "1.0", gateway.clone()).with_options(access);
    let serve = async {
        // Not every client follows changes, so the first list should be whole.
        gateway.hub().settled().await;
        println!("{}", server.start_http(address).await?);
        std::future::pending::<mcp_dial::Result<()>>().await
    };
    tokio::select! {
        failure = serve => failure?,
        interrupt = tokio::signal::ctrl_c() => interrupt?,
    }
    server.shutdown().await;
    gateway.close().await;
    Ok(())
}
