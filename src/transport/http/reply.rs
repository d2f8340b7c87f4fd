//! Reads an HTTP response: its body within the limit, or the error that it stands for.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt};
use http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use tokio::time::timeout;
use url::Url;

use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::RpcError;
use crate::transport::secrets::Secrets;
use crate::wire::decode;

/// The most memory that is set aside on the word of a `Content-Length`.
const TRUSTED_LENGTH: usize = 64 << 20;

/// How much of a refusal's body is read, and for how long.
const REFUSAL_SIZE: usize = 256 * 1024;
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// How long a finished stream gets to end, so that its connection can be used again.
const RELEASE_TIME: Duration = Duration::from_millis(250);

pub(super) struct Reply {
    response: reqwest::Response,
    /// A chunk that was looked at, and is still to be read.
    peeked: Option<Bytes>,
    pub secrets: Secrets,
}

impl Reply {
    pub fn new(response: reqwest::Response, secrets: Secrets) -> Self {
        Self { response, peeked: None, secrets }
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    pub fn url(&self) -> &Url {
        self.response.url()
    }

    pub fn is_labelled_event_stream(&self) -> bool {
        const LABEL: &[u8] = b"text/event-stream";
        let label = self.headers().get(CONTENT_TYPE).and_then(|v| v.as_bytes().get(..LABEL.len()));
        label.is_some_and(|label| label.eq_ignore_ascii_case(LABEL))
    }

    /// Goes by how the body starts, since servers mislabel it, and failing that by the label.
    pub async fn is_event_stream(&mut self) -> Result<bool> {
        self.peeked = self.chunk().await?;
        let start = self.peeked.as_deref().unwrap_or_default().trim_ascii_start();
        let fields = ["data:", "event:", "id:", "retry:", ":"];
        Ok(fields.iter().any(|field| start.starts_with(field.as_bytes()))
            || self.is_labelled_event_stream() && !start.starts_with(b"{"))
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        if let Some(chunk) = self.peeked.take() {
            return Ok(Some(chunk));
        }
        self.response.chunk().await.map_err(|cause| {
            let kind =
                if cause.is_timeout() { ErrorKind::Timeout } else { ErrorKind::ConnectionLost };
            network_error(kind, "the response broke off".into(), cause)
        })
    }

    pub fn into_chunks(self) -> impl Stream<Item = Result<Bytes>> + Send + Unpin {
        futures::stream::unfold(self, async |mut reply| {
            Some((reply.chunk().await.transpose()?, reply))
        })
        .fuse()
        .boxed()
    }

    /// The whole body, after decompression.
    pub async fn body(&mut self, limit: usize) -> Result<Bytes> {
        let first = self.chunk().await?.unwrap_or_default();
        let rest = self.response.content_length().map(|rest| rest.try_into().unwrap_or(usize::MAX));
        let expected = first.len().saturating_add(rest.unwrap_or(0));
        if expected > limit {
            return Err(Error::too_large(limit));
        } else if rest == Some(0) {
            return Ok(first);
        }
        let mut body = Vec::with_capacity(expected.min(TRUSTED_LENGTH));
        body.extend_from_slice(&first);
        drop(first);
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Error::too_large(limit));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    /// Passes a success on, and turns any other status into an error.
    pub async fn success(self) -> Result<Self> {
        if self.status().is_success() { Ok(self) } else { Err(Box::pin(self.refusal()).await) }
    }

    /// Like [`success`](Self::success), for a POST that named a session. Servers report a lost
    /// one with 404, as they should, or with a 400 that says so.
    pub async fn success_in_session(self) -> Result<Self> {
        self.success().await.map_err(|error| {
            let words = error.to_string().to_lowercase();
            let names_session = words.contains("session") || words.contains("not initialized");
            // With these codes the server has read the request, and is talking about that.
            let about_request = [
                RpcError::METHOD_NOT_FOUND,
                RpcError::INVALID_PARAMS,
                RpcError::INTERNAL_ERROR,
                RpcError::RESOURCE_NOT_FOUND,
            ];
            let expired = !about_request.into_iter().any(|code| error.has_code(code))
                && (error.status() == Some(StatusCode::NOT_FOUND)
                    || error.status() == Some(StatusCode::BAD_REQUEST) && names_session);
            if !expired {
                return error;
            }
            error
                .with_kind(ErrorKind::SessionExpired)
                .with_may_have_run(false)
                .and("the session is gone")
        })
    }

    async fn refusal(mut self) -> Error {
        #[derive(Deserialize)]
        struct Refusal {
            error: RpcError,
        }

        let body = timeout(REFUSAL_TIME, self.body(REFUSAL_SIZE)).await;
        let body = self.secrets.redact(&body.ok().and_then(Result::ok).unwrap_or_default());
        let json = body.lines().find_map(|line| line.strip_prefix("data:")).unwrap_or(&body);
        let error = match decode::<Refusal>(json.as_bytes()) {
            Ok(refusal) => refusal.error.into(),
            Err(_) => Error::new(ErrorKind::Http, format!("the server sent {}", describe(&body))),
        };
        let error = error.with_status(self.status(), retry_after(self.headers()));
        match self.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                error.with_kind(ErrorKind::Unauthorized).with_may_have_run(false)
            }
            _ if self.headers().contains_key(LOCATION) => {
                error.and("this redirect is not followed, so connect to the final URL")
            }
            _ => error,
        }
    }
}

/// Reads the rest of a body in the background. Dropping it unread would close its connection.
pub(super) fn release(mut chunks: impl Stream<Item = Result<Bytes>> + Send + Unpin + 'static) {
    if !matches!(chunks.next().now_or_never(), Some(None)) {
        let drain = async move { while let Some(Ok(_)) = chunks.next().await {} };
        tokio::spawn(timeout(RELEASE_TIME, drain));
    }
}

/// Says what a body is that should have been JSON-RPC.
pub(super) fn describe(body: &str) -> String {
    match body.trim() {
        "" => "an empty body".into(),
        page if page.starts_with('<') => {
            let between_tags = page.split('<').filter_map(|part| Some(part.split_once('>')?.1));
            let words: Vec<_> = between_tags.flat_map(str::split_whitespace).take(20).collect();
            format!("a web page ({:?})", excerpt(&words.join(" ")))
        }
        text => format!("`{}`", excerpt(text)),
    }
}

/// Leaves out reqwest's own wording, which repeats the URL, and keeps the causes under it.
pub(super) fn network_error(kind: ErrorKind, what: String, cause: reqwest::Error) -> Error {
    let cause: &(dyn std::error::Error + 'static) = &cause.without_url();
    let root = std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause);
    // The system's timeout is how TCP reports a peer that has gone.
    let peer_is_gone = kind == ErrorKind::Timeout && root.is::<std::io::Error>();
    Error::new(
        if peer_is_gone { ErrorKind::ConnectionLost } else { kind },
        format!("{what}: {root}"),
    )
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let date = httpdate::parse_http_date(value).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        }
    }
}
