use std::fmt;

use async_trait::async_trait;
use http::{HeaderMap, Method, StatusCode};
use url::Url;

use crate::error::Result;

/// Supplies the credentials of an HTTP transport. The `oauth` feature has one ready-made.
///
/// For an [`interactive`](Attempt::interactive) attempt, time in these methods does not count toward
/// the request's limits, so that a person can log in. An implementation must bound its own waits.
#[async_trait]
pub trait Authorizer: Send + Sync + 'static {
    /// The headers that authorize one HTTP request. Empty if there are no credentials yet.
    async fn authorize(&self, attempt: &Attempt<'_>) -> Result<HeaderMap>;

    /// Hears a 401 or 403. Returns whether to authorize and send the request again; if not, the
    /// caller gets the server's refusal.
    async fn challenged(&self, attempt: &Attempt<'_>, verdict: &Verdict<'_>) -> Result<bool>;

    /// Sees every other response, for schemes that hand out nonces.
    fn observe(&self, _attempt: &Attempt<'_>, _verdict: &Verdict<'_>) {}

    /// A number that changes whenever the credentials for [`endpoint`](Attempt::endpoint) do.
    /// Cached results do not outlive it.
    fn generation(&self, endpoint: &Url) -> u64;

    /// A number that changes whenever the user behind the credentials may have: at a logout or a
    /// fresh login, but not when a token is renewed. Cookies and the session do not outlive it.
    fn identity(&self, _endpoint: &Url) -> u64 {
        0
    }

    /// Finishes, in bounded time, what must not be cut off, such as saving a renewed token.
    /// Closing the transport waits for it.
    async fn settle(&self, _endpoint: &Url) {}
}

/// An HTTP request that is about to be sent, or was just refused.
#[non_exhaustive]
pub struct Attempt<'a> {
    /// The server's URL, as the transport was given it.
    pub endpoint: &'a Url,
    /// The request's method.
    pub method: &'a Method,
    /// The request's URL, which has the origin of `endpoint`.
    pub url: &'a Url,
    /// How many times this request has been refused before. The transport gives up after five.
    pub refusals: u32,
    /// Whether a caller is waiting for this request. Background streams and the goodbye to a
    /// session must not open a login page.
    pub interactive: bool,
}

/// A server's answer to some credentials.
#[non_exhaustive]
pub struct Verdict<'a> {
    /// The response's status.
    pub status: StatusCode,
    /// The response's headers, with a refusal's `WWW-Authenticate` among them.
    pub headers: &'a HeaderMap,
    /// What [`Authorizer::authorize`] gave for the request.
    pub sent: &'a HeaderMap,
}

/// Leaves out the URLs, which may hold a key or a session id.
impl fmt::Debug for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt")
            .field("origin", &self.endpoint.origin().ascii_serialization())
            .field("method", self.method)
            .field("refusals", &self.refusals)
            .field("interactive", &self.interactive)
            .finish_non_exhaustive()
    }
}

/// Leaves out the headers, which hold credentials and the session id.
impl fmt::Debug for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verdict").field("status", &self.status).finish_non_exhaustive()
    }
}
