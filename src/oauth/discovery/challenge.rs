//! What a server's `WWW-Authenticate` headers ask for.
//!
//! The parser is ours because servers leave out quotes and commas, at which a strict one stops.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

use super::scopes::{Scopes, split_scopes};

/// The Bearer and DPoP challenges of one response, taken together.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Challenge {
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
