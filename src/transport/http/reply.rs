//! An HTTP response, and the error that one which is no success stands for.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use url::Url;

use super::body::Body;
use super::stack::{Advice, HttpBody};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::protocol::RpcError;
use crate::runtime::{timeout, wall_clock};
use crate::transport::Inbox;
use crate::wire::{Secrets, decode};

/// How much of a refusal's body is read, and for how long.
const REFUSAL_SIZE: usize = 256 * 1024;
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// The detail of a 401 or 403 that names no way to log in, and that no authorizer has seen.
pub(crate) struct NoChallenge;

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Body,
    pub redirected_to: Option<Box<Url>>,
    /// What to add to the error, such as where a redirect that was not followed leads.
    pub advice: Option<String>,
    pub has_authorizer: bool,
    /// Whom the request was sent for. See [`Authorizer::identity`](super::Authorizer::identity).
    pub identity: u64,
}

impl Reply {
    pub fn new(response: http::Response<HttpBody>, secrets: Secrets) -> Self {
        let (mut head, body) = response.into_parts();
        let coding =
            head.headers.get(CONTENT_ENCODING).filter(|coding| *coding != "identity").cloned();
        Self {
            status: head.status,
            headers: head.headers,
            body: Body::new(body, coding, secrets),
            redirected_to: head.extensions.remove().map(Box::new),
            advice: head.extensions.remove().map(|Advice(advice)| advice),
            has_authorizer: false,
            identity: 0,
        }
    }

    pub fn is_labelled_event_stream(&self) -> bool {
        const LABEL: &[u8] = b"text/event-stream";
        let label = self.headers.get(CONTENT_TYPE).and_then(|v| v.as_bytes().get(..LABEL.len()));
        label.is_some_and(|label| label.eq_ignore_ascii_case(LABEL))
    }

    /// Goes by how the body starts, since servers mislabel it, and failing that by the label.
    pub async fn is_event_stream(&mut self) -> Result<bool> {
        let is_labelled = self.is_labelled_event_stream();
        let start = self.body.peek().await?.trim_ascii_start();
        let fields = ["data:", "event:", "id:", "retry:", ":"];
        Ok(fields.iter().any(|field| start.starts_with(field.as_bytes()))
            || is_labelled && !start.starts_with(b"{"))
    }

    /// Says what a body is that should have been JSON-RPC.
    pub fn describe(&self, body: &[u8]) -> String {
        let text = self.body.secrets.redact(&String::from_utf8_lossy(body));
        match text.trim() {
            "" => "an empty body".into(),
            page if page.starts_with('<') => {
                let between_tags = page.split('<').filter_map(|part| Some(part.split_once('>')?.1));
                let words: Vec<_> = between_tags.flat_map(str::split_whitespace).take(20).collect();
                format!("a web page ({:?})", excerpt(&words.join(" ")))
            }
            text => format!("`{}`", excerpt(text)),
        }
    }

    /// Passes a success on, and turns any other status into an error.
    pub async fn success(self, inbox: &Inbox) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(Box::pin(self.refusal(inbox)).await) }
    }

    async fn refusal(mut self, inbox: &Inbox) -> Error {
        #[derive(Deserialize)]
        struct Refusal {
            error: RpcError,
        }

        let body = match timeout(REFUSAL_TIME, self.body.read(REFUSAL_SIZE)).await {
            // Without its body, a tool's own failure would look like a lost session.
            Ok(Err(cut))
                if cut.kind() == ErrorKind::ConnectionLost
                    && matches!(self.status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) =>
            {
                return cut.and(format_args!("its status was {}", self.status));
            }
            body => body.unwrap_or(Ok(Bytes::new())),
        };
        let (body, unread) = (body.clone().unwrap_or_default(), body.err());
        let data = body.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"data:"));
        let json: Bytes = body.slice_ref(data.unwrap_or(&body));
        let error = match decode::<Refusal>(&json) {
            Ok(refusal) => {
                inbox.deliver(&json, |_, _| {});
                self.body.secrets.redact_error(refusal.error).into()
            }
            Err(_) => {
                let sent = || format!("the server sent {}", self.describe(&body));
                Error::new(ErrorKind::Http, unread.map_or_else(sent, |cause| cause.to_string()))
            }
        };
        let error = error.with_status(self.status).with_retry_after(retry_after(&self.headers));
        match self.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let error = error.with_kind(ErrorKind::Unauthorized).with_may_have_run(false);
                let is_challenge =
                    self.has_authorizer || self.headers.contains_key(WWW_AUTHENTICATE);
                if is_challenge { error } else { error.with_detail(NoChallenge) }
            }
            _ => self.advice.into_iter().fold(error, Error::and),
        }
    }
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let date = httpdate::parse_http_date(value).ok()?;
            Some(date.duration_since(wall_clock()).unwrap_or_default())
        }
    }
}
