//! The HTTP requests of authorization. Each is bounded in time and size, and honours `Retry-After`.

mod address;
mod network;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::Value;
use tokio::time::Instant;
use url::{Origin, Url};

use crate::error::Result;
use crate::oauth::error::{refused, unavailable};
use crate::protocol::{JsonObject, ProtocolVersion};
use crate::transport::retry_after;
use crate::util::lock;
pub(crate) use address::{
    PrivateAddress, Target, covers, is_secure, origin, same_issuer, server_name,
};
use network::{Network, Response};

const MAX_BODY: usize = 1 << 20;
pub(crate) const MAX_REDIRECTS: usize = 3;
pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");
/// A caller waits this long at most. A longer pause fails the call, whose error says how long.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// A longer `Retry-After` is cut to this, so that a mistake does not block logins for good.
const MAX_PAUSE: Duration = Duration::from_secs(3600);
const MAX_RETRIES: u32 = 2;

#[derive(Clone)]
pub(crate) struct Fetcher {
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

pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub document: Document,
    /// The address that answered, if it is known.
    from: Option<IpAddr>,
}

/// The detail of the error for a 5xx status, or for OAuth's `server_error`.
#[derive(PartialEq)]
pub(crate) enum ServerError {
    /// The server does not say that the failure is temporary.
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

    /// A temporary failure is an error here. Any other status is the caller's to read.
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
pub(crate) fn location(status: StatusCode, headers: &HeaderMap) -> Option<&str> {
    headers.get(LOCATION).filter(|_| status.is_redirection())?.to_str().ok()
}

/// Until when each server has asked to get no requests, and with which status.
#[derive(Clone, Default)]
struct Pauses(Arc<Mutex<HashMap<Origin, (Instant, StatusCode)>>>);

impl Pauses {
    /// Notes the `Retry-After` of a failed request, and returns it.
    fn note(&self, url: &Url, status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
        let (pause, now) = (retry_after(headers)?.min(MAX_PAUSE), Instant::now());
        let mut pauses = lock(&self.0);
        pauses.retain(|_, (end, _)| *end > now);
        pauses.insert(url.origin(), (now + pause, status));
        Some(pause)
    }

    /// Returns once a request may go to `url`, or fails if that is too far off.
    async fn wait(&self, url: &Url) -> Result<()> {
        let Some((end, status)) = lock(&self.0).get(&url.origin()).copied() else { return Ok(()) };
        let left = end.saturating_duration_since(Instant::now());
        if left > MAX_WAIT {
            let message = format!("{} asked for a pause of {} s more", origin(url), left.as_secs());
            return Err(unavailable(message).with_status(status).with_retry_after(Some(left)));
        }
        tokio::time::sleep_until(end).await;
        Ok(())
    }
}

/// Makes the request again if it fails with a short `Retry-After`. [`Pauses::wait`] does the
/// waiting. Each try is built anew, since a server takes a signed proof only once.
pub(crate) async fn retrying<T, F: Future<Output = Result<T>>>(
    request: impl Fn() -> F,
) -> Result<T> {
    for _ in 0..MAX_RETRIES {
        match request().await {
            Err(error) if error.retry_after().is_some_and(|pause| pause <= MAX_WAIT) => {}
            outcome => return outcome,
        }
    }
    request().await
}

/// The members of a response's body, or none if the body cannot be read. Providers mix up JSON's
/// types, so each member is converted where that has one meaning, and otherwise counts as absent.
#[derive(Default)]
pub(crate) struct Document(JsonObject);

impl Document {
    /// Reads a JSON object, or a form such as GitHub's token endpoint sends. The decoder's error is
    /// dropped, since it may quote a token.
    pub fn parse(body: &[u8]) -> Self {
        let body = body.trim_ascii();
        Self(serde_json::from_slice(body).unwrap_or_else(|_| {
            let is_form = body.iter().all(|byte| byte.is_ascii_graphic() && *byte != b'<');
            let fields = url::form_urlencoded::parse(if is_form { body } else { &[] });
            fields.map(|(name, value)| (name.into_owned(), value.into())).collect()
        }))
    }

    /// A string that is not empty, a number, or a list of one of these.
    pub fn text(&self, name: &str) -> Option<String> {
        match self.0.get(name)? {
            Value::Array(items) if items.len() == 1 => items.first().and_then(as_text),
            value => as_text(value),
        }
    }

    /// A list, or a string with spaces between its items.
    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        match self.0.get(name)? {
            Value::Array(items) => Some(items.iter().filter_map(as_text).collect()),
            Value::String(text) => Some(text.split_whitespace().map(str::to_owned).collect()),
            _ => None,
        }
    }

    /// A list whose items are left as they are.
    #[cfg(feature = "server")]
    pub fn objects(&self, name: &str) -> Option<Vec<Value>> {
        self.0.get(name)?.as_array().cloned()
    }

    pub fn list_has(&self, name: &str, item: &str) -> bool {
        self.list(name).is_some_and(|items| items.iter().any(|listed| listed == item))
    }

    /// A number of seconds. Zero means "no limit" to many providers, and counts as absent.
    pub fn seconds(&self, name: &str) -> Option<u64> {
        let seconds: f64 = self.text(name)?.trim().parse().ok()?;
        Some(seconds as u64).filter(|&seconds| seconds > 0)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
            || self.text(name).is_some_and(|text| text == "1" || text.eq_ignore_ascii_case("true"))
    }
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
