//! Builds the `reqwest` client.

use std::sync::Arc;
use std::time::Duration;

use reqwest::redirect::Policy;
use url::{Host, Url};

use super::options::{Configure, Options};
use crate::error::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Node and uvicorn hang up after 5 s. A tool call written to a connection that is just being
/// closed could not be sent again, which is worse than opening a new one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) fn build(url: &Url, options: &Options) -> Result<reqwest::Client> {
    match &options.client {
        Some(client) => Ok(client.clone()),
        None => client_builder(url, &options.configure)?.build().map_err(|cause| unusable(&cause)),
    }
}

/// A builder for requests to the origin of `url`. It follows no redirects.
pub(crate) fn client_builder(
    url: &Url,
    callbacks: &[Arc<Configure>],
) -> Result<reqwest::ClientBuilder> {
    // A shared TLS configuration would override a callback's certificates.
    if !callbacks.is_empty() {
        return Ok(callbacks.iter().fold(defaults(url), |builder, adjust| adjust(builder)));
    }
    #[cfg(feature = "rustls")]
    return Ok(match url.scheme() {
        "https" => defaults(url).tls_backend_preconfigured(shared_tls()?),
        // Plain HTTP needs no root certificates, and must work on a machine that has none.
        _ => defaults(url).tls_certs_only([]),
    });
    #[cfg(not(feature = "rustls"))]
    Ok(defaults(url))
}

fn defaults(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("mcp-dial/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT);
    // A proxy's loopback is not ours.
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Loading the system's root certificates takes milliseconds, so it is done once.
#[cfg(feature = "rustls")]
fn shared_tls() -> Result<rustls::ClientConfig> {
    use std::sync::OnceLock;

    use rustls::crypto::{CryptoProvider, aws_lc_rs};
    use rustls_platform_verifier::BuilderVerifierExt;

    static SHARED: OnceLock<rustls::ClientConfig> = OnceLock::new();
    if let Some(config) = SHARED.get() {
        return Ok(config.clone());
    }
    let installed = CryptoProvider::get_default().cloned();
    let provider = installed.unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()));
    let mut config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(BuilderVerifierExt::with_platform_verifier)
        .map_err(|cause| unusable(&cause))?
        .with_no_client_auth();
    if cfg!(feature = "http2") {
        config.alpn_protocols.push(b"h2".into());
    }
    config.alpn_protocols.push(b"http/1.1".into());
    Ok(SHARED.get_or_init(|| config).clone())
}

fn unusable(cause: &(dyn std::error::Error + 'static)) -> Error {
    Error::caused_by(ErrorKind::InvalidInput, "cannot set up the HTTP client", cause)
}
