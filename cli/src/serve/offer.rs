//! What `serve` offers: which servers and tools, or a recording in their place.

use std::path::Path;

use mcp_dial::hub::{Filter, HubBuilder};
use mcp_dial::protocol::RpcError;
use mcp_dial::record::Replay;
use mcp_dial::{Config, ErrorKind};

use crate::args::Serve;
use crate::connect::{Dialer, config, logins};
use crate::failure::{Failure, Result};

/// The servers of the file that `--server` chooses.
pub fn load(file: &Path, serve: &Serve, dialer: &Dialer) -> Result<Config> {
    let mut config = config::load(file, &dialer.options)?;
    config.servers.retain(|name, _| serve.server.is_empty() || serve.server.contains(name));
    logins::recall_all(config)
}

/// The filter of `--allow` and `--deny`, for the servers of a file or for one server.
pub fn filter(serve: &Serve, file: Option<&Path>, dialer: &Dialer) -> Result<Filter> {
    let split = |pattern: &String| {
        let parts = pattern.split_once("__").filter(|_| file.is_some());
        let (server, tool) = parts.unwrap_or(("*", pattern));
        (server.to_owned(), tool.to_owned())
    };
    let (allowed, denied) = (serve.allow.iter().map(split), serve.deny.iter().map(split));
    if let Some(file) = file {
        // A mistyped name in `--deny` would otherwise deny nothing, and nobody would notice.
        let known = config::load(file, &dialer.options)?.servers;
        let in_rules = allowed.clone().chain(denied.clone()).map(|(server, _)| server);
        let mut named =
            in_rules.filter(|name| !name.contains(['*', '?'])).chain(serve.server.clone());
        if let Some(name) = named.find(|name| !known.contains_key(name)) {
            let advice = format!("use a name from {}", file.display());
            return Err(Failure::unknown(
                "server",
                &name,
                known.keys().map(String::as_str),
                advice,
            ));
        }
    } else if !serve.server.is_empty() {
        return Err(Failure::usage("--server chooses among the servers of --config FILE"));
    }
    let filter = allowed.fold(Filter::new(), |filter, (server, tool)| filter.allow(server, tool));
    Ok(denied.fold(filter, |filter, (server, tool)| filter.deny(server, tool)))
}

/// Has a recording answer in place of the hub's server.
pub fn replaying(builder: HubBuilder, file: &Path) -> HubBuilder {
    let file = file.to_owned();
    let builder = builder.replace_transport(move |_| Ok(Replay::open(&file)?.repeat_calls(true)));
    builder.intercept(|_, request, next| async move {
        // The hub lists all that the server declares, which a recording may not have asked for.
        let is_listing = request.method().ends_with("/list");
        let code = if is_listing { RpcError::METHOD_NOT_FOUND } else { RpcError::INVALID_PARAMS };
        match next.run(request).await {
            // The gateway shows its caller only the message of a JSON-RPC error.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                Err(RpcError::new(code, error.to_string()).into())
            }
            outcome => Ok(outcome?),
        }
    })
}
