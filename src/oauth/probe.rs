//! Asks an MCP server whether it takes some credentials, without connecting a client.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::address::{Target, origin};
use super::errors::unavailable;
use super::fetch::{Fetcher, JSON, MAX_REDIRECTS, location};
use crate::error::{Error, ErrorKind, Result};

/// Some servers let anyone connect, and ask for a token only here. One that wants a session first
/// answers 400, but checks the token before that.
const LIST_TOOLS: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;
const ACCEPTED: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");

pub(super) struct Probe {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The credentials that the request carried.
    pub sent: HeaderMap,
}

impl Probe {
    pub async fn anonymous(fetcher: &Fetcher, endpoint: &Url) -> Result<Self> {
        Self::send(fetcher, endpoint, |_, _| Ok(HeaderMap::new())).await
    }

    /// `credentials` gives the headers for a request with that method and URL.
    pub async fn send(
        fetcher: &Fetcher,
        endpoint: &Url,
        credentials: impl Fn(&Method, &Url) -> Result<HeaderMap>,
    ) -> Result<Self> {
        let mut probe = Self::request(fetcher, Method::POST, endpoint, &credentials).await?;
        if matches!(probe.status.as_u16(), 404 | 405) {
            // A legacy SSE server takes only GET at this URL.
            probe = Self::request(fetcher, Method::GET, endpoint, &credentials).await?;
        }
        let message = || format!("{} answered with HTTP {}", origin(endpoint), probe.status);
        match probe.status.as_u16() {
            408 | 429 | 500.. => Err(unavailable(message())),
            300..400 | 404 => Err(Error::new(ErrorKind::Http, message()).with_may_have_run(false)),
            _ => Ok(probe),
        }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    /// Follows redirects within the server's origin, as the transports do.
    async fn request(
        fetcher: &Fetcher,
        method: Method,
        endpoint: &Url,
        credentials: &impl Fn(&Method, &Url) -> Result<HeaderMap>,
    ) -> Result<Self> {
        let (mut target, mut redirects) = (Target::unchecked(endpoint.clone()), 0);
        loop {
            let sent = credentials(&method, &target.url)?;
            let (mut headers, mut body) = (sent.clone(), Bytes::new());
            headers.insert(ACCEPT, ACCEPTED);
            if method == Method::POST {
                headers.insert(CONTENT_TYPE, JSON);
                body = LIST_TOOLS.into();
            }
            let (head, _) =
                fetcher.send(method.clone(), &target, headers, body).await?.into_parts();
            match location(head.status, &head.headers).and_then(|next| target.url.join(next).ok()) {
                Some(next) if next.origin() == endpoint.origin() && redirects < MAX_REDIRECTS => {
                    (target, redirects) = (Target::unchecked(next), redirects + 1);
                }
                _ => return Ok(Self { status: head.status, headers: head.headers, sent }),
            }
        }
    }
}
