//! Sends one HTTP request. All of OAuth's traffic passes through [`Network::send`].

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, USER_AGENT};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;

use super::address::{Target, origin};
use crate::error::{BoxError, Error, Result};
use crate::oauth::error::unavailable;
use crate::transport::{Configure, HttpBody, HttpStack, http_client_builder};
use crate::util::lock;

const AGENT: &str = concat!("mcp-dial/", env!("CARGO_PKG_VERSION"));

pub(crate) type Response = http::Response<BoxStream<'static, Result<Bytes>>>;

#[derive(Clone, Default)]
pub(crate) struct Network {
    /// The caller's stack. Without one, each request gets a reqwest client that `configure` adjusts.
    pub stack: Option<Arc<dyn HttpStack>>,
    pub configure: Vec<Arc<Configure>>,
}

impl Network {
    /// Follows no redirect, and returns once the headers have come. The response has the server's
    /// `IpAddr` as an extension, unless a proxy or the caller's stack made the connection.
    pub async fn send(
        &self,
        target: &Target,
        mut request: http::Request<Bytes>,
    ) -> Result<Response> {
        let (uri, origin) = (request.uri().to_string(), origin(&target.url));
        let failed = move |error| network_error(&error, &uri, &origin);
        let response = match &self.stack {
            Some(stack) => {
                let headers = request.headers_mut();
                headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
                headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
                stack.send(request).await
            }
            None => {
                let builder = http_client_builder(&target.url, &self.configure)?;
                send_checked(builder, target, request).await
            }
        };
        Ok(response.map_err(&failed)?.map(|body| body.map_err(failed).boxed()))
    }
}

async fn send_checked(
    builder: reqwest::ClientBuilder,
    target: &Target,
    request: http::Request<Bytes>,
) -> Result<http::Response<HttpBody>, BoxError> {
    let resolved = Arc::<Mutex<Vec<IpAddr>>>::default();
    let resolver = CheckedResolver { target: target.clone(), resolved: resolved.clone() };
    let client = builder.dns_resolver(resolver).redirect(Policy::none()).build()?;
    let mut response = client.execute(request.try_into()?).await?;
    // Any other peer is a proxy, whose address says nothing about the server's.
    let server = response.remote_addr().filter(|peer| {
        lock(&resolved).contains(&peer.ip())
            && Some(peer.port()) == target.url.port_or_known_default()
    });
    if let Some(server) = server {
        response.extensions_mut().insert(server.ip());
    }
    Ok(http::Response::from(response).map(HttpBody::new))
}

/// Checks the addresses that the connection will use, so that a name cannot pass the check and
/// then resolve to something else.
struct CheckedResolver {
    target: Target,
    /// The addresses of the target's own name.
    resolved: Arc<Mutex<Vec<IpAddr>>>,
}

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (target, resolved) = (self.target.clone(), self.resolved.clone());
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            // Any other name is that of the user's own proxy.
            if target.url.host_str() == Some(name.as_str()) {
                found.iter().try_for_each(|address| target.check_address(address.ip()))?;
                lock(&resolved).extend(found.iter().map(SocketAddr::ip));
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// An `Error` among the causes, such as a refusal by [`CheckedResolver`], is passed on as it is.
/// Otherwise the innermost cause is quoted, without the URL, which may hold a key.
fn network_error(error: &BoxError, uri: &str, origin: &str) -> Error {
    let error: &(dyn std::error::Error + 'static) = &**error;
    let causes = || std::iter::successors(Some(error), |error| error.source());
    causes().find_map(|cause| cause.downcast_ref::<Error>().cloned()).unwrap_or_else(|| {
        let cause = causes().last().unwrap_or(error).to_string().replace(uri, origin);
        unavailable(format!("an authorization request to {origin} failed: {cause}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `localhost` stands in for a public name whose owner points it at this machine.
    #[tokio::test]
    async fn the_address_is_checked_when_its_name_is_resolved() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://localhost:{}", listener.local_addr().unwrap().port());
        let request = http::Request::get(&url).body(Bytes::new()).unwrap();
        let target = Target::public(url.parse().unwrap());
        let error = Network::default().send(&target, request).await.err().unwrap();
        assert_eq!(error.kind(), crate::ErrorKind::Unauthorized, "{error}");
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}
