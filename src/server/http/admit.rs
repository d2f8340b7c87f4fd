//! What a request must pass before the server acts on it.

use axum::body::{Body, HttpBody};
use http::header::{CONTENT_TYPE, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, StatusCode};
use url::{Host, Url};

use super::reply::Refusal;
use crate::error::{Error, excerpt};
use crate::server::ServerOptions;
use crate::server::incoming::Incoming;

/// Keeps web pages out, whether they call across origins or rebind a name of theirs to this host.
pub fn check_host_and_origin(head: &Parts, options: &ServerOptions) -> Result<(), Refusal> {
    let forbidden = |what: &str, value: &str| {
        let message = format!("the {what} {:?} is not allowed (allow_{what})", excerpt(value));
        Err(Refusal::new(StatusCode::FORBIDDEN, message))
    };
    let values = |name| head.headers.get_all(name).iter().map(|it| it.to_str().unwrap_or("?"));
    let mut hosts = values(HOST).chain(head.uri.authority().map(Authority::as_str));
    if let Some(host) = hosts.find(|host| !host_allowed(host, &options.hosts)) {
        return forbidden("host", host);
    }
    match values(ORIGIN).find(|origin| !origin_allowed(origin, &options.origins)) {
        Some(origin) => forbidden("origin", origin),
        None => Ok(()),
    }
}

fn host_allowed(authority: &str, allowed: &[String]) -> bool {
    let Ok(authority) = authority.parse::<Authority>() else { return false };
    match Host::parse(authority.host()) {
        Ok(Host::Domain(name)) => name == "localhost" || is_listed(&name, allowed),
        Ok(Host::Ipv4(_) | Host::Ipv6(_)) => true,
        Err(_) => false,
    }
}

fn origin_allowed(origin: &str, allowed: &[String]) -> bool {
    let loopback = Url::parse(origin).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    });
    loopback || is_listed(origin, allowed)
}

fn is_listed(value: &str, allowed: &[String]) -> bool {
    allowed.iter().any(|it| it == "*" || it.trim_end_matches('/').eq_ignore_ascii_case(value))
}

pub async fn read_messages(
    headers: &HeaderMap,
    body: Body,
    options: &ServerOptions,
) -> Result<Vec<Incoming>, Refusal> {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        let message = "the content type must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let limit = options.max_message_size;
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, Error::too_large(limit));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    // A body that fails for another reason has lost its sender, who reads no reply.
    let body = axum::body::to_bytes(body, limit).await.map_err(|_| too_large())?;
    Ok(Incoming::all_in(&body))
}
