//! Who may make a request: its host, its origin and its bearer token.

use std::fmt::Display;
use std::net::SocketAddrV4;

use axum::response::{IntoResponse, Response};
use http::header::*;
use http::request::Parts;
use http::uri::Authority;
use http::{Method, StatusCode};
use url::{Host, Url};

use super::reply::Refusal;
use crate::error::excerpt;
use crate::server::auth::Identity;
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
    } else if let Some(metadata) = metadata(&head, options) {
        metadata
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

/// Answers a request for any path but an endpoint's, which may be that of the resource's metadata.
pub async fn other_path(head: Parts, options: &ServerOptions) -> Response {
    let not_found = || StatusCode::NOT_FOUND.into_response();
    if metadata(&head, options).is_none() {
        return not_found();
    }
    guard(head, options, |_, _| std::future::ready(Ok(not_found()))).await
}

/// The resource's metadata, which needs no token, if that is what the request asks for.
#[cfg_attr(not(feature = "oauth"), expect(unused_variables))]
fn metadata(head: &Parts, options: &ServerOptions) -> Option<Response> {
    #[cfg(feature = "oauth")]
    if let Some(resource) = &options.secrets.resource {
        let document = resource.metadata_at(head.uri.path())?;
        return Some(super::reply::json(StatusCode::OK, document.to_string().into()));
    }
    None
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
        _ => return Err(challenge(options, Denial::NoToken)),
    };
    match options.secrets.identify(token).await {
        Ok(Some(identity)) => return Ok(Some(identity)),
        Ok(None) => {}
        Err(error) => return Err(unchecked("verify_bearer", &error)),
    }
    #[cfg(feature = "oauth")]
    if let Some(resource) = &options.secrets.resource {
        use crate::server::auth::resource::Rejection;
        // Boxed, since every request's future would otherwise have room for a fetch of keys.
        return Box::pin(resource.identify(token)).await.map(Some).map_err(|why| match why {
            Rejection::Invalid(reason) => challenge(options, Denial::Invalid(Some(reason))),
            Rejection::InsufficientScope => challenge(options, Denial::InsufficientScope),
            Rejection::Unchecked(error) => unchecked("protected_resource", &error),
        });
    }
    Err(challenge(options, Denial::Invalid(None)))
}

enum Denial {
    NoToken,
    /// With the reason, if there is more to say.
    Invalid(Option<&'static str>),
    #[cfg(feature = "oauth")]
    InsufficientScope,
}

/// The refusal of RFC 6750.
#[cfg_attr(not(feature = "oauth"), expect(unused_variables))]
fn challenge(options: &ServerOptions, denial: Denial) -> Box<Response> {
    let (status, error, reason) = match denial {
        Denial::NoToken => (StatusCode::UNAUTHORIZED, None, None),
        Denial::Invalid(reason) => (StatusCode::UNAUTHORIZED, Some("invalid_token"), reason),
        #[cfg(feature = "oauth")]
        Denial::InsufficientScope => {
            (StatusCode::FORBIDDEN, Some("insufficient_scope"), Some("the token lacks a scope"))
        }
    };
    let parameters = [("error", error), ("error_description", reason)].into_iter();
    let parameters = parameters.filter_map(|(name, value)| Some((name, value?.to_owned())));
    #[cfg(feature = "oauth")]
    let parameters =
        parameters.chain(options.secrets.resource.iter().flat_map(|resource| resource.challenge()));
    let parameters = Vec::from_iter(parameters.map(|(name, value)| format!(" {name}=\"{value}\"")));
    let header = [(WWW_AUTHENTICATE, format!("Bearer{}", parameters.join(",")))];
    let message = reason.unwrap_or("the request needs a valid bearer token");
    (header, Refusal::new(status, message)).into_response().into()
}

/// A client keeps its token after this status.
fn unchecked(option: &str, error: &dyn Display) -> Box<Response> {
    let message = format!("the token could not be checked ({option})");
    tracing::warn!(%error, "{message}");
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message).into_response().into()
}

/// `*` accepts requests from any page, but lets none read the replies.
fn is_named(origin: &HeaderValue, options: &ServerOptions) -> bool {
    origin
        .to_str()
        .is_ok_and(|origin| options.origins.iter().any(|allowed| is_same(allowed, origin)))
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
    let values =
        |name| head.headers.get_all(name).iter().map(|value| value.to_str().unwrap_or("?"));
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
    Url::parse(origin).is_ok_and(|url| crate::util::is_loopback(&url)) || is_listed(origin, allowed)
}

fn is_listed(value: &str, allowed: &[String]) -> bool {
    allowed.iter().any(|entry| entry == "*" || is_same(entry, value))
}

fn is_same(allowed: &str, value: &str) -> bool {
    allowed.trim_end_matches('/').eq_ignore_ascii_case(value)
}
