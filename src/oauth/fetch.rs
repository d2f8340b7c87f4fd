//! The HTTP requests of authorization, each bounded in time and size.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Method, StatusCode};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use serde::de::DeserializeOwned;

use super::address::{Target, origin};
use super::refused;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::ProtocolVersion;
use crate::transport::{Configure, http_client_builder};
use crate::wire::headers;

const MAX_BODY: usize = 1 << 20;
const MAX_REDIRECTS: usize = 3;

#[derive(Clone)]
pub(super) struct Fetcher {
    pub timeout: Duration,
    pub configure: Vec<Arc<Configure>>,
}

impl Default for Fetcher {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), configure: Vec::new() }
    }
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    /// The decoder's own message is dropped, since it may quote a token.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok()
    }
}

impl Fetcher {
    /// Fetches a public document. Returns where it was found, since its links start from there.
    pub async fn get(&self, target: &Target) -> Result<(Target, Reply)> {
        let mut target = target.clone();
        // The first refusal comes before any version is agreed.
        let version = headers::encode(ProtocolVersion::LATEST.as_str());
        let headers = HeaderMap::from_iter([(headers::PROTOCOL_VERSION, version)]);
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(Method::GET, &target, headers.clone(), None).await?;
            match reply.headers.get(LOCATION).and_then(|location| location.to_str().ok()) {
                Some(next) if reply.status.is_redirection() => target = target.link(next)?,
                _ => return Ok((target, reply)),
            }
        }
        let origin = origin(&target.url);
        Err(refused(format!("{origin} redirected its metadata more than {MAX_REDIRECTS} times")))
    }

    /// Follows no redirect, since the request holds secrets.
    pub async fn post(
        &self,
        target: &Target,
        headers: HeaderMap,
        content_type: &'static str,
        body: String,
    ) -> Result<Reply> {
        self.send(Method::POST, target, headers, Some((content_type, body))).await
    }

    /// A failure that may pass is an error here. Any other status is the caller's to read.
    async fn send(
        &self,
        method: Method,
        target: &Target,
        headers: HeaderMap,
        body: Option<(&'static str, String)>,
    ) -> Result<Reply> {
        let origin = origin(&target.url);
        let failed = |error: reqwest::Error| match refusal_within(&error) {
            Some(refusal) => refusal,
            None => Error::caused_by(
                ErrorKind::Connect,
                format_args!("an authorization request to {origin} failed"),
                &error.without_url(),
            ),
        };
        let builder = http_client_builder(&target.url, &self.configure)?;
        let builder = builder.dns_resolver(Guarded(target.clone())).redirect(Policy::none());
        let client = builder.build().map_err(failed)?;
        let mut request = client.request(method, target.url.clone()).timeout(self.timeout);
        request = request.headers(headers).header(ACCEPT, "application/json");
        if let Some((content_type, body)) = body {
            request = request.header(CONTENT_TYPE, content_type).body(body);
        }

        let mut response = request.send().await.map_err(failed)?;
        let status = response.status();
        if status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
            let message = format!("{origin} answered an authorization request with HTTP {status}");
            return Err(Error::new(ErrorKind::Connect, message));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > MAX_BODY {
                return Err(refused(format!(
                    "{origin} answered an authorization request with more than {MAX_BODY} bytes"
                )));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status, headers: std::mem::take(response.headers_mut()), body })
    }
}

/// Checks the very addresses that the connection will use, so that a name cannot pass the check
/// and then resolve to something else.
struct Guarded(Target);

impl Resolve for Guarded {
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

fn refusal_within(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    std::iter::successors(Some(error), |error| error.source())
        .find_map(|error| error.downcast_ref::<Error>().cloned())
}
