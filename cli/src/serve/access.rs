//! Who may call `serve` over HTTP: with a token, or after a login through an OAuth provider.

use mcp_dial::server::{ProtectedResource, ServerOptions};

use crate::args::{Serve, TOKEN_VARIABLE};
use crate::console::Console;
use crate::failure::{Failure, Result};

pub async fn server_options(serve: &Serve, console: &Console) -> Result<ServerOptions> {
    let Some(address) = serve.http else { return Ok(ServerOptions::new()) };
    let options = serve.allow_host.iter().fold(ServerOptions::new(), ServerOptions::allow_host);
    let options = serve.allow_origin.iter().fold(options, ServerOptions::allow_origin);
    let keys = serve.state_key.iter().map(|key| key.trim());
    if keys.clone().any(str::is_empty) {
        return Err(Failure::usage("the state key is empty"));
    }
    let options = keys.fold(options, ServerOptions::request_state_key);
    let is_local = address.ip().to_canonical().is_loopback();
    if let Some(issuer) = &serve.issuer {
        let own_url = (is_local && address.port() != 0).then(|| format!("http://{address}/mcp"));
        let url = serve.public_url.clone().or(own_url).ok_or_else(|| {
            Failure::usage("--issuer needs the URL that callers use")
                .hint("give --public-url, or a fixed port on this machine to --http")
        })?;
        let resource =
            ProtectedResource::new(&url, issuer)?.require_scopes(&serve.require_scope)?;
        let resource = serve.audience.iter().fold(resource, ProtectedResource::accept_audience);
        // A wrong issuer is an error, but one that is down may come back.
        match resource.fetch_keys().await {
            Ok(()) => {}
            Err(error) if error.is_retryable() => {
                console.warn("nobody can log in until the issuer answers");
            }
            Err(error) => return Err(Failure::usage(format!("--issuer: {error}"))),
        }
        return Ok(options.protected_resource(resource));
    }
    match serve.token.as_deref().map(str::trim) {
        Some("") => Err(Failure::usage("the token is empty")),
        Some(token) => Ok(options.bearer_token("caller", token)),
        None if is_local || serve.no_auth => Ok(options),
        None => {
            let risk = format!("anyone who can reach {address} could use these servers");
            let advice =
                format!("set --issuer, --token or {TOKEN_VARIABLE}, or waive that with --no-auth");
            Err(Failure::usage(risk).hint(advice))
        }
    }
}
