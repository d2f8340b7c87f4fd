//! The options of `serve` with which its callers log in through an OAuth provider.

use std::net::SocketAddr;

use clap::Args;
use mcp_dial::server::{ProtectedResource, ServerOptions};

use crate::console::Console;
use crate::failure::{Failure, Result};

#[derive(Args)]
pub struct Issuer {
    /// Let in only HTTP callers who have logged in through this OAuth provider
    #[arg(long, value_name = "URL", requires = "http", conflicts_with_all = ["token", "no_auth"])]
    issuer: Option<String>,
    /// The URL that callers use, such as https://example.com/mcp. Their tokens must be for it
    #[arg(long, value_name = "URL", requires = "issuer")]
    public_url: Option<String>,
    /// Refuse a token that lacks this scope
    #[arg(long, value_name = "SCOPE", requires = "issuer")]
    require_scope: Vec<String>,
    /// Also take tokens for this audience, where the provider has its own name for the gateway
    #[arg(long, value_name = "NAME", requires = "issuer")]
    audience: Vec<String>,
}

impl Issuer {
    pub fn is_set(&self) -> bool {
        self.issuer.is_some()
    }

    /// Fails if the issuer is wrong, and only warns if it is down.
    pub async fn protect(
        &self,
        options: ServerOptions,
        address: Option<SocketAddr>,
        console: &Console,
    ) -> Result<ServerOptions> {
        let (Some(issuer), Some(address)) = (&self.issuer, address) else { return Ok(options) };
        let url = match &self.public_url {
            Some(url) => url.clone(),
            None if address.ip().is_loopback() && address.port() != 0 => {
                format!("http://{address}/mcp")
            }
            None => {
                return Err(Failure::usage("--issuer needs the URL that callers use")
                    .hint("give --public-url, or a fixed port on this machine to --http"));
            }
        };
        let resource = ProtectedResource::new(&url, issuer)?.require_scopes(&self.require_scope)?;
        let resource = self.audience.iter().fold(resource, ProtectedResource::accept_audience);
        match resource.fetch_keys().await {
            Ok(()) => {}
            Err(error) if error.is_retryable() => {
                console.warn("nobody can log in until the issuer answers");
            }
            Err(error) => return Err(Failure::usage(format!("--issuer: {error}"))),
        }
        Ok(options.protected_resource(resource))
    }
}
