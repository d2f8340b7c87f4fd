//! What a server's `WWW-Authenticate` headers ask for, and the request that draws them out.
//!
//! The parser is ours because servers leave out quotes and commas, at which a strict one stops.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use crate::error::{Error, ErrorKind, Result};
use crate::oauth::error::unavailable;
use crate::oauth::http::{Fetcher, JSON, MAX_REDIRECTS, Target, location, origin};
use crate::oauth::scopes::{Scopes, split_scopes};

/// Some servers let anyone connect, and ask for a token only here. One that wants a session first
/// answers 400, but checks the token before that.
const LIST_TOOLS: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;
const ACCEPTED: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");

/// An MCP server's answer to one request that tests some credentials, made without a client.
pub(crate) struct Probe {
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

/// The Bearer and DPoP challenges of one response, taken together.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Challenge {
    pub resource_metadata: Option<String>,
    pub scopes: Scopes,
    pub insufficient_scope: bool,
    pub new_nonce: bool,
    pub dpop_only: bool,
}

impl Challenge {
    pub fn parse(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        let (mut bearer, mut dpop) = (false, false);
        for header in headers.get_all(WWW_AUTHENTICATE) {
            let text = String::from_utf8_lossy(header.as_bytes());
            let (mut rest, mut is_ours) = (&*text, false);
            while let Some((word, value)) = next_item(&mut rest) {
                match (word.to_ascii_lowercase().as_str(), value) {
                    (name, Some(value)) if is_ours => challenge.set(name, value),
                    (_, Some(_)) => {}
                    ("bearer", None) => (bearer, is_ours) = (true, true),
                    ("dpop", None) => (dpop, is_ours) = (true, true),
                    // A word before a comma has no parameters. It may be the tail of a value.
                    (_, None) => is_ours &= rest.starts_with(','),
                }
            }
        }
        Self { dpop_only: dpop && !bearer, ..challenge }
    }

    fn set(&mut self, name: &str, value: String) {
        match (name, value.as_str()) {
            (_, "") => {}
            ("resource_metadata", _) => self.resource_metadata = Some(value),
            ("scope", scopes) => self.scopes.extend(split_scopes([scopes])),
            ("error", "insufficient_scope") => self.insufficient_scope = true,
            ("error", "use_dpop_nonce") => self.new_nonce = true,
            _ => {}
        }
    }
}

/// Takes a scheme, or a parameter with its value, off the front of `rest`.
fn next_item<'a>(rest: &mut &'a str) -> Option<(&'a str, Option<String>)> {
    *rest = rest.trim_start_matches([' ', '\t', ',', ';']);
    if rest.is_empty() {
        return None;
    }
    let word = take_until(rest, &[' ', '\t', ',', '=']);
    *rest = rest.trim_start();
    let Some(value) = rest.strip_prefix('=') else { return Some((word, None)) };
    *rest = value.trim_start();
    let value = match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => take_quoted(rest, quote),
        _ => take_unquoted(rest),
    };
    Some((word, Some(value)))
}

fn take_quoted(rest: &mut &str, quote: char) -> String {
    let (mut chars, mut value) = (rest.chars(), String::new());
    chars.next();
    while let Some(next) = chars.next().filter(|&next| next != quote) {
        value.extend(if next == '\\' { chars.next() } else { Some(next) });
    }
    *rest = chars.as_str();
    value
}

/// The value ends at a comma, or before the next `name=`.
fn take_unquoted(rest: &mut &str) -> String {
    const ENDS: &[char] = &[' ', '\t', ','];
    let mut words = vec![take_until(rest, ENDS)];
    loop {
        let mut ahead = rest.trim_start();
        let word = take_until(&mut ahead, ENDS);
        if word.is_empty() || word.contains('=') {
            return words.join(" ").trim_end_matches(';').to_owned();
        }
        words.push(word);
        *rest = ahead;
    }
}

fn take_until<'a>(rest: &mut &'a str, ends: &[char]) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(header: &str) -> Challenge {
        let value = http::HeaderValue::from_bytes(header.as_bytes()).unwrap();
        Challenge::parse(&HeaderMap::from_iter([(WWW_AUTHENTICATE, value)]))
    }

    #[test]
    fn every_spelling_of_a_challenge_means_the_same() {
        let expected = Challenge {
            resource_metadata: Some("https://h/m?a=b".into()),
            scopes: split_scopes(["files:read write"]),
            ..Challenge::default()
        };
        for header in [
            r#"Bearer resource_metadata="https://h/m?a=b", scope="files:read write""#,
            r#"bearer Scope = "files:read write",Resource_Metadata="https:\/\/h\/m?a=b","#,
            r#"Bearer resource_metadata="https://h/m?a=b" scope="files:read write""#,
            "Bearer resource_metadata=https://h/m?a=b, scope=files:read write",
            "Bearer scope=files:read write resource_metadata=https://h/m?a=b",
            "Bearer resource_metadata=https://h/m?a=b; scope='files:read write'",
            "Bearer, realm=a,b, resource_metadata=https://h/m?a=b,scope=files:read write",
            r#"Negotiate YQ==, Basic scope=x,Bearer scope=write, e="é, \"scope=y\"", scope=files:read, resource_metadata=https://h/m?a=b, Digest scope=z"#,
        ] {
            assert_eq!(parse(header), expected, "{header}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_header_without_our_schemes_asks_for_anything(header in "(scope|[ =,;\"'\\\\aé\u{a0}]){0,30}") {
            assert_eq!(parse(&header), Challenge::default());
        }
    }
}
