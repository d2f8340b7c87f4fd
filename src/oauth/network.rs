//! Sends one HTTP request. All of OAuth's traffic passes through [`Network::send`].

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, USER_AGENT};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;

use super::address::{Target, origin};
use super::errors::unavailable;
use crate::error::{BoxError, Error, Result};
use crate::transport::{Configure, HttpStack, http_client_builder};

const AGENT: &str = concat!("mcp-dial/", env!("CARGO_PKG_VERSION"));

pub(super) type Response = http::Response<BoxStream<'static, Result<Bytes>>>;

#[derive(Clone, Default)]
pub(super) struct Network {
    /// The caller's stack. Without one, each request gets a reqwest client that `configure` adjusts.
    pub stack: Option<Arc<dyn HttpStack>>,
    pub configure: Vec<Arc<Configure>>,
}

impl Network {
    /// Follows no redirect, and returns once the headers have come.
    pub async fn send(
        &self,
        target: &Target,
        mut request: http::Request<Bytes>,
    ) -> Result<Response> {
        let (uri, origin) = (request.uri().to_string(), origin(&target.url));
        let failed = move |error| network_error(&error, &uri, &origin);
        let stack = match &self.stack {
            Some(stack) => {
                let headers = request.headers_mut();
                headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
                headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
                stack.clone()
            }
            None => {
                let builder = http_client_builder(&target.url, &self.configure)?;
                let builder = builder.dns_resolver(CheckedResolver(target.clone()));
                let client = builder.redirect(Policy::none()).build();
                Arc::new(client.map_err(|error| failed(error.into()))?)
            }
        };
        let response = stack.send(request).await.map_err(&failed)?;
        Ok(response.map(|body| body.map_err(failed).boxed()))
    }
}

/// Checks the addresses that the connection will use, so that a name cannot pass the check and
/// then resolve to something else.
struct CheckedResolver(Target);

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let target = self.0.clone();
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            // Any other name is that of the user's own proxy.
            if target.url.host_str() == Some(name.as_str()) {
                found.iter().try_for_each(|address| target.check_address(address.ip()))?;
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
