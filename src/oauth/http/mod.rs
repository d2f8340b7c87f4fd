//! The HTTP requests of authorization, each bounded in time and size.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::address::{Target, origin};
use super::document::Document;
use super::errors::{refused, unavailable};
use super::network::{Network, Response};
use super::retry_after::{Pauses, retrying};
use crate::error::Result;
use crate::protocol::ProtocolVersion;

const MAX_BODY: usize = 1 << 20;
pub(super) const MAX_REDIRECTS: usize = 3;
pub(super) const JSON: HeaderValue = HeaderValue::from_static("application/json");

#[derive(Clone)]
pub(super) struct Fetcher {
    pub timeout: Duration,
    pub network: Network,
    pauses: Pauses,
}

impl Default for Fetcher {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            network: Network::default(),
            pauses: Pauses::default(),
        }
    }
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub document: Document,
    /// The address that answered, if it is known.
    from: Option<IpAddr>,
}

/// The detail of an error for which the server blames itself.
#[derive(PartialEq)]
pub(super) enum ServerError {
    /// It does not say that this will pass.
    Unexplained,
    Temporary,
}

impl Fetcher {
    /// Fetches a public document. Returns where it was found, since its links start from there.
    pub async fn get(&self, target: &Target) -> Result<(Target, Reply)> {
        let mut target = target.clone();
        // The first refusal comes before any version is agreed.
        let mut headers = HeaderMap::new();
        if let Ok(version) = ProtocolVersion::LATEST.as_str().parse() {
            headers.insert("mcp-protocol-version", version);
        }
        for _ in 0..=MAX_REDIRECTS {
            let get = || self.exchange(Method::GET, &target, headers.clone(), Bytes::new());
            let reply = retrying(get).await?;
            target = target.answered_from(reply.from);
            match location(reply.status, &reply.headers) {
                Some(next) => target = target.link(next)?,
                None => return Ok((target, reply)),
            }
        }
        let origin = origin(&target.url);
        Err(refused(format!("{origin} redirected its metadata more than {MAX_REDIRECTS} times")))
    }

    /// The address that answers a request to `target`, with whatever status.
    pub async fn locate(&self, target: &Target) -> Result<Option<IpAddr>> {
        let response = self.send(Method::GET, target, HeaderMap::new(), Bytes::new()).await?;
        Ok(response.extensions().get().copied())
    }

    /// Follows no redirect, since the request holds secrets.
    pub async fn post(
        &self,
        target: &Target,
        mut headers: HeaderMap,
        content_type: HeaderValue,
        body: String,
    ) -> Result<Reply> {
        headers.insert(CONTENT_TYPE, content_type);
        self.exchange(Method::POST, target, headers, body.into()).await
    }

    /// Sends a request and leaves the body of the response unread.
    pub async fn send(
        &self,
        method: Method,
        target: &Target,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response> {
        let uri = target.url.as_str().parse();
        let uri = uri.map_err(|error| {
            refused(format!("cannot use a URL at {}: {error}", origin(&target.url)))
        })?;
        let mut request = http::Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, uri, headers);
        self.in_time(target, self.network.send(target, request)).await
    }

    /// A failure that may pass is an error here. Any other status is the caller's to read.
    async fn exchange(
        &self,
        method: Method,
        target: &Target,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Reply> {
        self.pauses.wait(&target.url).await?;
        headers.insert(ACCEPT, JSON);
        self.in_time(target, async {
            let (head, mut chunks) = self.send(method, target, headers, body).await?.into_parts();
            self.check_status(target, head.status, &head.headers)?;
            let mut body = Vec::new();
            while let Some(chunk) = chunks.try_next().await? {
                if body.len() + chunk.len() > MAX_BODY {
                    return Err(refused(format!(
                        "{} answered an authorization request with more than {MAX_BODY} bytes",
                        origin(&target.url)
                    )));
                }
                body.extend_from_slice(&chunk);
            }
            Ok(Reply {
                status: head.status,
                headers: head.headers,
                document: Document::parse(&body),
                from: head.extensions.get().copied(),
            })
        })
        .await
    }

    fn check_status(&self, target: &Target, status: StatusCode, headers: &HeaderMap) -> Result<()> {
        if !status.is_server_error() && !matches!(status.as_u16(), 408 | 429) {
            return Ok(());
        }
        let origin = origin(&target.url);
        if let Some(pause) = self.pauses.note(&target.url, status, headers) {
            let message =
                format!("{origin} takes no authorization request for {} s", pause.as_secs());
            return Err(unavailable(message).with_status(status).with_retry_after(Some(pause)));
        }
        let error =
            unavailable(format!("{origin} answered an authorization request with HTTP {status}"));
        Err(match status.as_u16() {
            500..=502 => error.with_detail(ServerError::Unexplained),
            503.. => error.with_detail(ServerError::Temporary),
            _ => error,
        })
    }

    async fn in_time<T>(
        &self,
        target: &Target,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::time::timeout(self.timeout, work).await.unwrap_or_else(|_| {
            Err(unavailable(format!(
                "an authorization request to {} timed out after {:?} (request_timeout)",
                origin(&target.url),
                self.timeout
            )))
        })
    }
}

/// Where a response redirects to, if it does.
pub(super) fn location(status: StatusCode, headers: &HeaderMap) -> Option<&str> {
    headers.get(LOCATION).filter(|_| status.is_redirection())?.to_str().ok()
}
