//! Sends one HTTP request to a server: adds the caller's headers, credentials and cookies, and
//! follows redirects and challenges.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, LOCATION, SET_COOKIE, USER_AGENT,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::address::{Address, advice_on};
use super::authorizer::{Attempt, Authorizer, Verdict};
use super::options::Options;
use super::reply::Reply;
use super::stack::failure::network_error;
use super::stack::{self, HttpStack};
use crate::error::{Error, ErrorKind, Result};
use crate::transport::{Inbox, Location, Properties};
use crate::wire::Secrets;

const MAX_REDIRECTS: u32 = 5;
const MAX_REFUSALS: u32 = 5;

#[derive(Clone)]
pub(super) struct Endpoint {
    pub address: Address,
    pub options: Options,
    default_stack: OnceLock<Arc<dyn HttpStack>>,
    #[cfg(feature = "cookies")]
    cookies: super::cookies::Cookies,
}

pub(super) struct HttpRequest {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Whether it is [`Attempt::interactive`] for as long as a caller waits.
    pub interactive: bool,
    /// If it is part of a session: the [identity](Endpoint::identity) that opened that.
    pub session_owner: Option<u64>,
}

impl HttpRequest {
    pub fn post(mut headers: HeaderMap, body: Bytes, interactive: bool) -> Self {
        const ACCEPTED: HeaderValue =
            HeaderValue::from_static("application/json, text/event-stream");
        const JSON: HeaderValue = HeaderValue::from_static("application/json");
        headers.insert(ACCEPT, ACCEPTED);
        headers.insert(CONTENT_TYPE, JSON);
        Self { method: Method::POST, headers, body, interactive, session_owner: None }
    }

    pub fn get_events(mut headers: HeaderMap, interactive: bool) -> Self {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        Self { method: Method::GET, headers, body: Bytes::new(), interactive, session_owner: None }
    }
}

impl Endpoint {
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self {
            address: Address::parse(url)?,
            options: Options::default(),
            default_stack: OnceLock::new(),
            #[cfg(feature = "cookies")]
            cookies: Default::default(),
        })
    }

    /// The same server for one user, with no cookies yet.
    pub fn for_authorization(&self, authorization: &HeaderValue) -> Arc<Self> {
        let personal = Some(secret(authorization));
        Arc::new(Self {
            options: Options { personal, authorizer: None, ..self.options.clone() },
            #[cfg(feature = "cookies")]
            cookies: Default::default(),
            ..self.clone()
        })
    }

    /// See [`Authorizer::identity`].
    pub fn identity(&self) -> u64 {
        self.options.authorizer.as_ref().map_or(0, |it| it.identity(&self.address.url))
    }

    /// See [`Authorizer::settle`].
    pub async fn settle(&self) {
        if let Some(authorizer) = &self.options.authorizer {
            authorizer.settle(&self.address.url).await;
        }
    }

    /// Checks the options, and builds the default stack the first time that it is needed.
    pub fn stack(&self) -> Result<&dyn HttpStack> {
        self.options.mistake.clone().map_or(Ok(()), Err)?;
        if let Some(stack) = self.options.stack.as_ref().or(self.default_stack.get()) {
            return Ok(&**stack);
        }
        let stack = stack::default::build(&self.address, &self.options.default_stack)?;
        Ok(&**self.default_stack.get_or_init(|| stack))
    }

    pub fn properties(&self, cancels_by_drop: bool) -> Properties {
        let Options { header_fn, authorizer, .. } = &self.options;
        let generation = authorizer.as_ref().map_or(0, |it| it.generation(&self.address.url));
        let identity = header_fn.is_none().then_some(generation);
        Properties { cancels_by_drop, carries_headers: true, identity }
    }

    pub fn location(&self) -> Option<Location> {
        let Address { socket, url, .. } = &self.address;
        let (host, port) = (url.host_str()?.trim_matches(['[', ']']), url.port_or_known_default()?);
        Some(
            socket
                .clone()
                .map_or_else(|| Location::Http { host: host.into(), port }, Location::Socket),
        )
    }

    /// Those that are known before any request is made.
    pub fn fixed_secrets(&self) -> Secrets {
        let mut secrets = self.address.secrets.clone();
        secrets.add_headers(&self.options.headers);
        secrets
    }

    /// Returns the final reply, whatever its status.
    pub async fn send(
        &self,
        to: &Address,
        mut request: HttpRequest,
        inbox: &Inbox,
    ) -> Result<Reply> {
        if let Some(personal) = &self.options.personal {
            request.headers.insert(AUTHORIZATION, personal.clone());
        }
        let uses_cookies = self.uses_cookies(&request.headers);
        // A call's own `Authorization` is another user's, so ours must not replace it.
        let is_ours = !request.headers.contains_key(AUTHORIZATION);
        let authorizer = self.options.authorizer.as_deref().filter(|_| is_ours);
        self.add_own_headers(&mut request.headers).await?;
        // Every request goes to the URL's origin, which its credentials are for.
        if let Some(basic_auth) = self.address.basic_auth.as_ref().filter(|_| is_ours) {
            request.headers.insert(AUTHORIZATION, secret(basic_auth));
        }
        let (mut redirected, mut redirects, mut refusals) = (None, 0, 0);
        loop {
            let to = redirected.as_ref().unwrap_or(to);
            let (endpoint, method, url) = (&self.address.url, &request.method, &to.url);
            let interactive = request.interactive && authorizer.is_some() && inbox.is_awaited();
            let attempt = Attempt { endpoint, method, url, refusals, interactive };
            let credentials = authorize(authorizer, &attempt, inbox).await?;
            let identity = self.identity();
            if request.session_owner.is_some_and(|owner| owner != identity) {
                let ended =
                    Error::new(ErrorKind::SessionExpired, "the session ended with its login");
                inbox.lost(ended.clone());
                return Err(ended);
            }
            let cookies_of = uses_cookies.then_some(identity);
            let mut reply = self.execute(to, &request, &credentials, cookies_of, inbox).await?;
            let verdict =
                Verdict { status: reply.status, headers: &reply.headers, sent: &credentials };
            let location = reply.headers.get(LOCATION).and_then(|it| it.to_str().ok());
            if challenged(authorizer, &attempt, &verdict, inbox).await? {
                refusals += 1;
            } else if let Some(location) = location
                && is_followed(method, reply.status)
                && redirects < MAX_REDIRECTS
            {
                redirects += 1;
                redirected = Some(Address::resolve(url, location, &reply.body.secrets)?);
            } else {
                let target = location.and_then(|location| url.join(location).ok());
                if let Some(target) = target {
                    let target = advice_on(&target, url, &reply.body.secrets);
                    reply.advice =
                        Some(format!("this redirect is not followed, and leads to {target}"));
                }
                reply.has_authorizer = authorizer.is_some();
                reply.identity = identity;
                reply.redirected_to = redirected.map(|to| Box::new(to.url)).or(reply.redirected_to);
                return Ok(reply);
            }
        }
    }

    /// Stateless requests with credentials of their own may be different users', who must not get
    /// each other's cookies.
    fn uses_cookies(&self, headers: &HeaderMap) -> bool {
        let is_personal =
            self.options.header_fn.is_some() || headers.values().any(HeaderValue::is_sensitive);
        !(is_personal && headers.contains_key(crate::wire::headers::METHOD))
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
                Error::caused_by(ErrorKind::InvalidInput, "the header function failed", cause)
            })?);
        }
        fill(&self.options.headers);
        let is_foreign = self.options.stack.is_some();
        if is_foreign {
            headers.entry(USER_AGENT).or_insert(stack::USER_AGENT);
        }
        if is_foreign || !cfg!(feature = "gzip") {
            // Saying nothing would allow any encoding.
            headers
                .entry(ACCEPT_ENCODING)
                .or_insert(const { HeaderValue::from_static("identity") });
        }
        Ok(())
    }

    #[cfg_attr(not(feature = "cookies"), expect(unused_variables))]
    async fn execute(
        &self,
        to: &Address,
        what: &HttpRequest,
        credentials: &HeaderMap,
        cookies_of: Option<u64>,
        inbox: &Inbox,
    ) -> Result<Reply> {
        let mut request = http::Request::new(what.body.clone());
        *request.method_mut() = what.method.clone();
        *request.uri_mut() = to.uri.clone();
        let headers = request.headers_mut();
        *headers = what.headers.clone();
        for (name, value) in credentials {
            headers.insert(name, secret(value));
        }
        #[cfg(feature = "cookies")]
        if let Some(identity) = cookies_of {
            self.cookies.add_to(headers, &to.url, identity);
        }
        let mut secrets = self.address.secrets.clone();
        secrets.extend(&to.secrets);
        secrets.add_headers(headers);
        inbox.note_secrets(&secrets);

        let response = self.stack()?.send(request).await;
        let response = response.map_err(|cause| network_error(cause, to, &secrets))?;
        for cookie in response.headers().get_all(SET_COOKIE).iter().flat_map(HeaderValue::to_str) {
            secrets.add_cookie(cookie.split(';').next().unwrap_or(cookie));
            inbox.note_secrets(&secrets);
        }
        // The user may have logged out while this was under way.
        #[cfg(feature = "cookies")]
        if let Some(identity) = cookies_of.filter(|identity| *identity == self.identity()) {
            self.cookies.take_from(response.headers(), &to.url, identity);
        }
        Ok(Reply::new(response, secrets))
    }
}

async fn authorize(
    authorizer: Option<&dyn Authorizer>,
    attempt: &Attempt<'_>,
    inbox: &Inbox,
) -> Result<HeaderMap> {
    let Some(authorizer) = authorizer else { return Ok(HeaderMap::new()) };
    let _pause = attempt.interactive.then(|| inbox.pause());
    authorizer.authorize(attempt).await.map_err(|error| error.with_may_have_run(false))
}

/// Shows the reply to the authorizer, and returns whether to send the request again.
async fn challenged(
    authorizer: Option<&dyn Authorizer>,
    attempt: &Attempt<'_>,
    verdict: &Verdict<'_>,
    inbox: &Inbox,
) -> Result<bool> {
    let Some(authorizer) = authorizer else { return Ok(false) };
    if !matches!(verdict.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        authorizer.observe(attempt, verdict);
        return Ok(false);
    }
    if attempt.refusals >= MAX_REFUSALS {
        return Ok(false);
    }
    let _pause = attempt.interactive.then(|| inbox.pause());
    let again = authorizer.challenged(attempt, verdict).await;
    again.map_err(|error| error.with_may_have_run(false))
}

/// A POST is repeated only for the statuses which promise that it was not acted on.
fn is_followed(method: &Method, status: StatusCode) -> bool {
    matches!(status.as_u16(), 307 | 308)
        || matches!(status.as_u16(), 301..=303) && method == Method::GET
}

pub(super) fn secret(value: &HeaderValue) -> HeaderValue {
    let mut value = value.clone();
    value.set_sensitive(true);
    value
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address.origin())
    }
}
