//! Sends one HTTP request. All of OAuth's traffic passes through [`Network::send`].

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;

use super::address::{Target, origin};
use crate::error::{Error, ErrorKind, Result};
use crate::transport::{Configure, http_client_builder};

pub(super) type Response = http::Response<BoxStream<'static, Result<Bytes>>>;

#[derive(Clone, Default)]
pub(super) struct Network {
    pub configure: Vec<Arc<Configure>>,
}

impl Network {
    /// Follows no redirect, and returns once the headers have come.
    pub async fn send(&self, target: &Target, request: http::Request<Bytes>) -> Result<Response> {
        let origin = origin(&target.url);
        let failed = move |error| network_error(&origin, error);
        let builder = http_client_builder(&target.url, &self.configure)?;
        let builder =
            builder.dns_resolver(CheckedResolver(target.clone())).redirect(Policy::none());
        let client = builder.build().map_err(&failed)?;
        let mut response =
            client.execute(request.try_into().map_err(&failed)?).await.map_err(&failed)?;

        let mut head = http::Response::new(());
        (*head.status_mut(), *head.headers_mut()) =
            (response.status(), std::mem::take(response.headers_mut()));
        let chunks = stream::try_unfold(response, |mut response| async {
            Ok(response.chunk().await?.map(|chunk| (chunk, response)))
        });
        Ok(head.map(|()| chunks.map(move |chunk| chunk.map_err(&failed)).boxed()))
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

/// A refusal by [`CheckedResolver`] is passed on as it is.
fn network_error(origin: &str, error: reqwest::Error) -> Error {
    let error: &(dyn std::error::Error + 'static) = &error.without_url();
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref::<Error>().cloned()).unwrap_or_else(|| {
        let what = format_args!("an authorization request to {origin} failed");
        Error::caused_by(ErrorKind::Connect, what, error)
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
        assert_eq!(error.kind(), ErrorKind::Unauthorized, "{error}");
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}
