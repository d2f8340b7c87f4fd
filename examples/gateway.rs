//! Serves the tools of every server in a config file at one HTTP endpoint, until Ctrl-C.
//! Prints its URL to stdout and the servers' states to stderr. It asks callers for no credentials.
//!
//! ```sh
//! cargo run --features hub --example gateway -- mcp.json 127.0.0.1:8080
//! ```

use futures::StreamExt;
use mcp_dial::BoxError;
use mcp_dial::config::Config;
use mcp_dial::hub::{Event, Hub};
use mcp_dial::server::Server;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut args = std::env::args().skip(1);
    let file = args.next().ok_or("usage: gateway FILE [ADDRESS]")?;
    let address = args.next().unwrap_or_else(|| "127.0.0.1:8080".into());

    let hub = Hub::builder().start(Config::load(file)?);
    tokio::spawn(hub.watch().for_each(|event| async {
        if let Event::State(server, state) = event {
            eprintln!("{server}: {state}");
        }
    }));

    let gateway = Server::from_registry("gateway", "1.0", &hub.registry());
    let serve = async {
        // Not every client follows changes, so the first list should be whole.
        hub.settled().await;
        println!("{}", gateway.start_http(address).await?);
        std::future::pending::<mcp_dial::Result<()>>().await
    };
    tokio::select! {
        failure = serve => failure?,
        interrupt = tokio::signal::ctrl_c() => interrupt?,
    }
    gateway.shutdown().await;
    hub.close().await;
    Ok(())
}
