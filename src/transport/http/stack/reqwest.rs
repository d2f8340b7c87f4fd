//! reqwest as an [`HttpStack`], and how its client is set up.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::Uri;
use reqwest::redirect::Policy;
use url::Url;

use super::failure::innermost;
use super::pool::{Pool, UNANNOUNCED_IDLE};
use super::{HttpBody, HttpStack, USER_AGENT};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::transport::http::address::Address;
use crate::util::{is_loopback, lock};

pub(crate) type Configure = dyn Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send + Sync;

type Sent = Result<http::Response<HttpBody>, BoxError>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Soon enough that a proxy does not forget a connection with a slow request on it.
#[cfg(feature = "http2")]
const HTTP2_PING: Duration = Duration::from_secs(45);
#[cfg(feature = "http2")]
const HTTP2_PING_TIMEOUT: Duration = Duration::from_secs(120);

/// What the caller has said about the reqwest client.
#[derive(Clone, Default)]
pub struct StackOptions {
    pub configure: Vec<Arc<Configure>>,
    pub client: Option<reqwest::Client>,
}

pub fn build(address: &Address, options: &StackOptions) -> Result<Arc<dyn HttpStack>> {
    match (&options.client, &address.socket) {
        (Some(client), None) => Ok(Arc::new(client.clone())),
        (Some(_), Some(_)) => {
            let message = "a ready-made client cannot reach a socket; use `configure_reqwest`";
            Err(Error::new(ErrorKind::InvalidInput, message))
        }
        (None, _) => Ok(Arc::new(DefaultStack::new(address, &options.configure)?)),
    }
}

/// The kind of a stack's error, and that error without the URL, which may hold a key.
pub(super) fn classify(cause: BoxError) -> (ErrorKind, BoxError) {
    let cause = match cause.downcast::<reqwest::Error>() {
        Ok(cause) => cause.without_url(),
        Err(other) => return (ErrorKind::ConnectionLost, other),
    };
    let kind = if cause.is_connect() {
        ErrorKind::Connect
    } else if cause.is_builder() {
        ErrorKind::InvalidInput
    // The system's own timeout is how TCP reports a peer that has gone.
    } else if cause.is_timeout() && !innermost(&cause).is::<std::io::Error>() {
        ErrorKind::Timeout
    } else {
        ErrorKind::ConnectionLost
    };
    (kind, cause.into())
}

struct DefaultStack {
    pool: Pool,
    /// reqwest wants a `Url`, and parsing the same one for each request would be slow.
    last_target: Mutex<Option<(Uri, Url)>>,
}

impl DefaultStack {
    fn new(address: &Address, configure: &[Arc<Configure>]) -> Result<Self> {
        let Address { url, uri, basic_auth, socket, .. } = address;
        let target = basic_auth.is_none().then(|| (uri.clone(), url.clone()));
        let (url, socket, configure) = (url.clone(), socket.clone(), configure.to_vec());
        let pool = Pool::new(move |idle_timeout| {
            let builder =
                configured(defaults(&url).pool_idle_timeout(idle_timeout), &url, &configure)?;
            let builder = socket.iter().fold(builder, |builder, path| connect_to(builder, path));
            builder.build().map_err(unusable)
        })?;
        Ok(Self { pool, last_target: target.into() })
    }

    fn url_of(&self, uri: &Uri) -> Result<Url, url::ParseError> {
        match &mut *lock(&self.last_target) {
            Some((last, url)) if parts(last) == parts(uri) => Ok(url.clone()),
            other => Ok(other.insert((uri.clone(), uri.to_string().parse()?)).1.clone()),
        }
    }
}

/// `Uri`'s own comparison goes byte by byte, to ignore case.
fn parts(uri: &Uri) -> [Option<&str>; 4] {
    [uri.scheme_str(), uri.authority().map(|it| it.as_str()), Some(uri.path()), uri.query()]
}

#[async_trait]
impl HttpStack for DefaultStack {
    async fn send(&self, request: http::Request<Bytes>) -> Sent {
        let (client, url) = (self.pool.client()?, self.url_of(request.uri())?);
        let response = execute(&client, url, request).await?;
        self.pool.note(response.version(), response.headers());
        Ok(response)
    }
}

#[async_trait]
impl HttpStack for reqwest::Client {
    async fn send(&self, request: http::Request<Bytes>) -> Sent {
        execute(self, request.uri().to_string().parse()?, request).await
    }
}

async fn execute(client: &reqwest::Client, url: Url, request: http::Request<Bytes>) -> Sent {
    let (head, body) = request.into_parts();
    let asked = (head.method == http::Method::GET).then(|| url.clone());
    let mut request = reqwest::Request::new(head.method, url);
    *request.headers_mut() = head.headers;
    *request.body_mut() = (!body.is_empty()).then(|| body.into());
    let mut response = client.execute(request).await?;
    // A client of the caller's may follow redirects, and an `endpoint` event is relative to the last.
    if let Some(moved) =
        asked.filter(|asked| asked != response.url()).map(|_| response.url().clone())
    {
        response.extensions_mut().insert(moved);
    }
    Ok(http::Response::from(response).map(HttpBody::new))
}

/// A builder for requests to the origin of `url`. It follows no redirects.
#[cfg(feature = "oauth")]
pub(crate) fn client_builder(
    url: &Url,
    callbacks: &[Arc<Configure>],
) -> Result<reqwest::ClientBuilder> {
    configured(defaults(url), url, callbacks)
}

#[cfg_attr(not(feature = "rustls"), expect(unused_variables))]
fn configured(
    builder: reqwest::ClientBuilder,
    url: &Url,
    callbacks: &[Arc<Configure>],
) -> Result<reqwest::ClientBuilder> {
    // A shared TLS configuration would override a callback's certificates.
    if !callbacks.is_empty() {
        return Ok(callbacks.iter().fold(builder, |builder, adjust| adjust(builder)));
    }
    #[cfg(feature = "rustls")]
    return Ok(match url.scheme() {
        "https" => builder.tls_backend_preconfigured(shared_tls()?),
        // Plain HTTP needs no root certificates, and must work on a machine that has none.
        _ => builder.tls_certs_only([]),
    });
    #[cfg(not(feature = "rustls"))]
    Ok(builder)
}

fn defaults(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(UNANNOUNCED_IDLE);
    // Its default cuts off a large request after 30 s if the server is too busy to read it.
    #[cfg(any(target_os = "android", target_os = "fuchsia", target_os = "linux"))]
    let builder = builder.tcp_user_timeout(None);
    // Otherwise another crate that turns on reqwest's `native-tls` would switch ours to that.
    #[cfg(feature = "rustls")]
    let builder = builder.tls_backend_rustls();
    // All requests share one HTTP/2 connection, so one that has gone silent must be replaced.
    #[cfg(feature = "http2")]
    let builder =
        builder.http2_keep_alive_interval(HTTP2_PING).http2_keep_alive_timeout(HTTP2_PING_TIMEOUT);
    // Bypass proxies for localhost: they would reach their own machine.
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// Sends all of the client's requests to `socket`.
fn connect_to(builder: reqwest::ClientBuilder, socket: &Path) -> reqwest::ClientBuilder {
    #[cfg(unix)]
    let builder = builder.unix_socket(socket);
    #[cfg(windows)]
    let builder = builder.windows_named_pipe(socket);
    builder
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
        .map_err(unusable)?
        .with_no_client_auth();
    if cfg!(feature = "http2") {
        config.alpn_protocols.push(b"h2".into());
    }
    config.alpn_protocols.push(b"http/1.1".into());
    Ok(SHARED.get_or_init(|| config).clone())
}

fn unusable(cause: impl Into<BoxError>) -> Error {
    Error::caused_by(ErrorKind::InvalidInput, "cannot set up the HTTP client", cause)
}
