//! Who may make a request: its host, its origin and its bearer token.

use std::net::SocketAddrV4;

use axum::response::{IntoResponse, Response};
use http::header::*;
use http::request::Parts;
use http::uri::Authority;
use http::{Method, StatusCode};
use url::{Host, Url};

use super::reply::Refusal;
use crate::error::excerpt;
use crate::server::identity::Identity;
use crate::server::options::ServerOptions;

/// Has `serve` answer a request that passes the checks, and adds the CORS headers to any reply.
pub async fn guard<F>(
    head: Parts,
    options: &ServerOptions,
    serve: impl FnOnce(Parts, Option<Identity>) -> F,
) -> Response
where
    F: Future<Output = Result<Response, Refusal>>,
{
    if let Err(refusal) = check_host_and_origin(&head, options) {
        return refusal.into_response();
    }
    let origin = head.headers.get(ORIGIN).filter(|origin| is_named(origin, options)).cloned();
    let mut response = if origin.is_some() && head.method == Method::OPTIONS {
        preflight(&head.headers)
    } else {
        match authenticate(&head, options).await {
            Ok(identity) => serve(head, identity).await.into_response(),
            Err(refusal) => *refusal,
        }
    };
    if let Some(origin) = origin {
        let (headers, exposed) = (response.headers_mut(), "mcp-session-id, www-authenticate");
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
        headers.append(VARY, ORIGIN.into());
    }
    response
}

async fn authenticate(
    head: &Parts,
    options: &ServerOptions,
) -> Result<Option<Identity>, Box<Response>> {
    if !options.secrets.requires_token() {
        return Ok(head.extensions.get().cloned());
    }
    let header = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let token = match header.and_then(|value| value.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim(),
        _ => return Err(challenge("Bearer")),
    };
    match options.secrets.identify(token).await {
        Ok(Some(identity)) => Ok(Some(identity)),
        Ok(None) => Err(challenge(r#"Bearer error="invalid_token""#)),
        Err(error) => {
            let message = "the token could not be checked (verify_bearer)";
            tracing::warn!(%error, "{message}");
            Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message).into_response().into())
        }
    }
}

/// The refusal of RFC 6750.
fn challenge(challenge: &'static str) -> Box<Response> {
    let message = "the request needs a valid bearer token (bearer_token, verify_bearer)";
    let refusal = Refusal::new(StatusCode::UNAUTHORIZED, message);
    ([(WWW_AUTHENTICATE, challenge)], refusal).into_response().into()
}

/// `*` accepts requests from any page, but lets none read the replies.
fn is_named(origin: &HeaderValue, options: &ServerOptions) -> bool {
    origin.to_str().is_ok_and(|origin| options.origins.iter().any(|it| is_same(it, origin)))
}

/// Any header is allowed, since the names of `Mcp-Param-*` depend on the tool.
fn preflight(headers: &HeaderMap) -> Response {
    let fixed =
        [(ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"), (ACCESS_CONTROL_MAX_AGE, "600")];
    let mut response = (StatusCode::NO_CONTENT, fixed).into_response();
    let asked = headers.get(ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    response.headers_mut().extend(asked.map(|asked| (ACCESS_CONTROL_ALLOW_HEADERS, asked)));
    response
}

/// Keeps web pages out, whether they call across origins or rebind a name of theirs to this host.
fn check_host_and_origin(head: &Parts, options: &ServerOptions) -> Result<(), Refusal> {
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
    // The usual case, and far cheaper than `Host::parse`.
    if authority.parse::<SocketAddrV4>().is_ok() {
        return true;
    }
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
    allowed.iter().any(|it| it == "*" || is_same(it, value))
}

fn is_same(allowed: &str, value: &str) -> bool {
    allowed.trim_end_matches('/').eq_ignore_ascii_case(value)
}
