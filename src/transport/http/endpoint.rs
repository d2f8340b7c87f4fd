//! Sends one HTTP request to a server: adds the caller's headers and credentials, and follows
//! redirects and challenges.

use std::fmt;
use std::sync::OnceLock;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::options::Options;
use super::reply::Reply;
use super::{Attempt, Verdict, client};
use crate::error::{Error, ErrorKind, Result};
use crate::transport::secrets::Secrets;
use crate::transport::{Inbox, Properties};

const MAX_REDIRECTS: u32 = 5;
const MAX_REFUSALS: u32 = 5;

#[derive(Clone)]
pub(super) struct Endpoint {
    pub url: Url,
    pub options: Options,
    client: OnceLock<reqwest::Client>,
}

pub(super) struct HttpRequest {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    /// Whether it is [`Attempt::interactive`] for as long as a caller waits.
    pub interactive: bool,
}

impl HttpRequest {
    pub fn post(mut headers: HeaderMap, body: Bytes, interactive: bool) -> Self {
        const ACCEPTED: HeaderValue =
            HeaderValue::from_static("application/json, text/event-stream");
        const JSON: HeaderValue = HeaderValue::from_static("application/json");
        headers.insert(ACCEPT, ACCEPTED);
        headers.insert(CONTENT_TYPE, JSON);
        Self { method: Method::POST, headers, body: Some(body), interactive }
    }

    pub fn get_events(mut headers: HeaderMap, interactive: bool) -> Self {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        Self { method: Method::GET, headers, body: None, interactive }
    }
}

impl Endpoint {
    pub fn new(url: &str) -> Result<Self> {
        // The URL is not repeated, as it may hold a key.
        let invalid = |cause: &dyn fmt::Display| {
            let example = "a server's URL looks like http://localhost:8080/mcp";
            Error::new(ErrorKind::InvalidInput, format!("invalid URL: {cause}; {example}"))
        };
        let no_scheme = "it does not start with http:// or https:// (to run a program, use Stdio)";
        match Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Ok(Self { url, options: Options::default(), client: OnceLock::new() })
            }
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(invalid(&no_scheme)),
            Err(cause) => Err(invalid(&cause)),
        }
    }

    /// Checks the options and builds the HTTP client, the first time.
    pub fn client(&self) -> Result<&reqwest::Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        self.options.mistake.clone().map_or(Ok(()), Err)?;
        let client = client::build(&self.url, &self.options)?;
        Ok(self.client.get_or_init(|| client))
    }

    pub fn properties(&self, cancels_by_drop: bool) -> Properties {
        let Options { header_fn, authorizer, .. } = &self.options;
        let generation = authorizer.as_ref().map_or(0, |it| it.generation(&self.url));
        let identity = header_fn.is_none().then_some(generation);
        Properties { cancels_by_drop, carries_headers: true, identity }
    }

    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Resolves a URL that the server named, and refuses one at another origin.
    pub fn resolve(&self, base: &Url, reference: &str) -> Result<Url> {
        let refuse = |message| Err(Error::new(ErrorKind::InvalidResponse, message));
        match base.join(reference) {
            Ok(url) if url.origin() == self.url.origin() => Ok(url),
            Ok(url) => refuse(format!(
                "the server points to another origin, {}; if you trust it, connect to it directly",
                url.origin().ascii_serialization()
            )),
            Err(cause) => refuse(format!("the server points to an invalid URL: {cause}")),
        }
    }

    /// Returns the final reply, whatever its status.
    pub async fn send(&self, url: &Url, mut request: HttpRequest, inbox: &Inbox) -> Result<Reply> {
        self.add_own_headers(&mut request.headers).await?;
        let (mut redirected, mut redirects, mut refusals) = (None, 0, 0);
        loop {
            let url = redirected.as_ref().unwrap_or(url);
            let (method, interactive) =
                (&request.method, request.interactive && inbox.is_awaited());
            let attempt = Attempt { endpoint: &self.url, method, url, refusals, interactive };
            let credentials = self.authorize(&attempt, inbox).await?;
            let reply = self.execute(url, &request, &credentials).await?;
            if self.challenged(&attempt, &reply, &credentials, inbox).await? {
                refusals += 1;
            } else if let Some(location) = redirect(method, &reply)
                && redirects < MAX_REDIRECTS
            {
                redirects += 1;
                redirected = Some(self.resolve(url, location)?);
            } else {
                return Ok(reply);
            }
        }
    }

    /// The protocol's and the call's headers win over the function's, and those over fixed ones.
    async fn add_own_headers(&self, headers: &mut HeaderMap) -> Result<()> {
        let mut fill = |from: &HeaderMap| {
            for name in from.keys() {
                if !headers.contains_key(name) {
                    from.get_all(name).iter().for_each(|v| _ = headers.append(name, secret(v)));
                }
            }
        };
        if let Some(header_fn) = &self.options.header_fn {
            fill(&header_fn().await.map_err(|cause| {
                Error::caused_by(ErrorKind::InvalidInput, "the header function failed", &*cause)
            })?);
        }
        fill(&self.options.headers);
        if !cfg!(feature = "gzip") {
            // Saying nothing would allow any encoding.
            headers
                .entry(ACCEPT_ENCODING)
                .or_insert(const { HeaderValue::from_static("identity") });
        }
        Ok(())
    }

    async fn authorize(&self, attempt: &Attempt<'_>, inbox: &Inbox) -> Result<HeaderMap> {
        let Some(authorizer) = &self.options.authorizer else { return Ok(HeaderMap::new()) };
        let _pause = attempt.interactive.then(|| inbox.pause());
        authorizer.authorize(attempt).await.map_err(|error| error.with_may_have_run(false))
    }

    /// Shows the reply to the authorizer, and returns whether to send the request again.
    async fn challenged(
        &self,
        attempt: &Attempt<'_>,
        reply: &Reply,
        sent: &HeaderMap,
        inbox: &Inbox,
    ) -> Result<bool> {
        let Some(authorizer) = &self.options.authorizer else { return Ok(false) };
        let verdict = Verdict { status: reply.status(), headers: reply.headers(), sent };
        if !matches!(verdict.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            authorizer.observe(attempt, &verdict);
            return Ok(false);
        }
        if attempt.refusals >= MAX_REFUSALS {
            return Ok(false);
        }
        let _pause = attempt.interactive.then(|| inbox.pause());
        let again = authorizer.challenged(attempt, &verdict).await;
        again.map_err(|error| error.with_may_have_run(false))
    }

    async fn execute(
        &self,
        url: &Url,
        what: &HttpRequest,
        credentials: &HeaderMap,
    ) -> Result<Reply> {
        let client = self.client()?;
        let builder = client.request(what.method.clone(), url.clone());
        let mut request = builder.build().map_err(|cause| self.unreachable(cause))?;
        // reqwest has turned any user name and password in the URL into a header.
        let from_url = std::mem::replace(request.headers_mut(), what.headers.clone());
        let headers = request.headers_mut();
        for (name, value) in from_url.iter().chain(credentials) {
            headers.insert(name, secret(value));
        }
        let mut secrets = Secrets::default();
        secrets.add_headers(headers);
        secrets.add_url(url);
        *request.body_mut() = what.body.clone().map(Into::into);
        let response = client.execute(request).await.map_err(|cause| self.unreachable(cause))?;
        Ok(Reply::new(response, secrets))
    }

    fn unreachable(&self, cause: reqwest::Error) -> Error {
        let origin = self.origin();
        let (kind, what) = match &cause {
            _ if cause.is_connect() => (ErrorKind::Connect, format!("cannot connect to {origin}")),
            _ if cause.is_builder() => (ErrorKind::InvalidInput, format!("cannot use {origin}")),
            _ if cause.is_timeout() => (ErrorKind::Timeout, format!("{origin} did not answer")),
            _ => (ErrorKind::ConnectionLost, format!("the connection to {origin} broke")),
        };
        let error = super::reply::network_error(kind, what, cause);
        if kind == ErrorKind::Connect && self.url.scheme() == "https" && !cfg!(feature = "rustls") {
            return error.and("https needs the `rustls` feature");
        }
        error
    }
}

/// A POST is repeated only for the statuses which promise that it was not acted on.
fn redirect<'a>(method: &Method, reply: &'a Reply) -> Option<&'a str> {
    match reply.status().as_u16() {
        307 | 308 => {}
        301..=303 if method == Method::GET => {}
        _ => return None,
    }
    reply.headers().get(LOCATION)?.to_str().ok()
}

pub(super) fn secret(value: &HeaderValue) -> HeaderValue {
    let mut value = value.clone();
    value.set_sensitive(true);
    value
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin())
    }
}
