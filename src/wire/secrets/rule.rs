//! The one rule for what is a secret, among all that a server is given: headers, the parts of its
//! URL, and a child's arguments and variables.
//!
//! A value is a secret if its name says so, as `API_KEY` does, or if it looks generated. Any other
//! value is left alone, because blanking out `production` would damage every text with that word.

use percent_encoding::percent_decode_str;
use url::Url;

/// A word of a name that ends in one of these marks a secret.
#[rustfmt::skip]
const SECRET_ENDINGS: &[&str] = &[
    "auth", "authorization", "cookie", "credential", "credentials", "key", "keys", "passphrase",
    "passwd", "password", "secret", "sessionid", "signature", "token",
];

/// These mark one only as a whole word.
const SECRET_WORDS: &[&str] =
    &["basic", "bearer", "creds", "jwt", "pass", "pat", "pin", "pw", "sig"];

/// A name that ends in one of these is only about a secret, as `AUTH_MODE` is.
#[rustfmt::skip]
const DESCRIPTIONS: &[&str] = &[
    "backend", "dir", "enabled", "endpoint", "env", "file", "header", "host", "method", "mode",
    "name", "path", "provider", "scheme", "sock", "type", "uri", "url", "user", "username",
];

/// Calls `found` for each secret in a named value.
pub(super) fn in_value(name: &str, value: &str, found: &mut impl FnMut(&str)) {
    if names_secret(name) {
        found(value);
    }
    // The address of a proxy often lacks its scheme, or has a password that is not escaped.
    if name.to_ascii_lowercase().ends_with("proxy")
        && let Some((login, _)) = value.split_once("://").map_or(value, |it| it.1).rsplit_once('@')
        && let Some((_, password)) = login.split_once(':')
    {
        // A password that is too short to be blanked out alone still is within the login.
        found(login);
        found(password);
        found(&percent_decode_str(password).decode_utf8_lossy());
    }
    // A value may hold named values of its own: a header, JSON, a command line or a query.
    let mut name = "";
    for word in value.split([' ', '\t', '\r', '\n', '"', '\'', '{', '}', ',', ';']) {
        let (own_name, rest) = match word.split_once(['=', ':']) {
            Some(("", rest)) => (name, rest),
            Some((own_name, rest)) if !rest.starts_with(['/', '=']) && own_name.len() > 1 => {
                (own_name, rest)
            }
            Some((own_name, rest)) if word.as_bytes().get(own_name.len()) == Some(&b'=') => {
                (own_name, rest)
            }
            _ if word.is_empty() => continue,
            _ if word.starts_with("--") || matches!(word, "Bearer" | "Basic") => (word, ""),
            _ => (name, word),
        };
        // Base64 ends in `=`, and so looks like a name.
        if looks_generated(own_name) {
            found(own_name);
        }
        match Url::parse(rest) {
            Ok(url) if url.has_host() => in_url(&url, found),
            _ if names_secret(own_name) || looks_generated(rest) && !is_path(rest) => found(rest),
            _ => {}
        }
        name = if rest.is_empty() { own_name } else { "" };
    }
}

/// Calls `found` for each secret in a URL: in its credentials, its path and its query.
pub(super) fn in_url(url: &Url, found: &mut impl FnMut(&str)) {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    // A user name alone is a token.
    found(&decoded(url.password().unwrap_or(url.username())));
    let segments = url.path_segments().into_iter().flatten().chain([url.username()]).map(decoded);
    segments.filter(|segment| looks_generated(segment)).for_each(|segment| found(&segment));
    for (name, value) in
        url.query().unwrap_or_default().split('&').filter_map(|it| it.split_once('='))
    {
        if names_secret(name) || looks_generated(&decoded(value)) {
            found(&decoded(value));
            found(&decoded(value).replace('+', " "));
        }
    }
}

fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = || name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let marks_secret = |word: &str| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    // `PWD` alone is the working directory.
    let is_marked = words().any(marks_secret)
        || ["_pwd", "session_id", "session-id"].iter().any(|ending| name.ends_with(ending));
    is_marked && !words().next_back().is_some_and(|last| DESCRIPTIONS.contains(&last))
}

/// People write short words, and seldom switch between letters and digits.
fn looks_generated(value: &str) -> bool {
    let switches = |pair: &[u8]| {
        pair.iter().any(u8::is_ascii_digit) && pair.iter().any(u8::is_ascii_alphabetic)
    };
    let switches = |text: &str| text.as_bytes().windows(2).filter(|pair| switches(pair)).count();
    let is_long = |word: &str| word.len() >= 20 || word.len() >= 12 && switches(word) > 0;
    value.len() >= 8 && switches(value) >= 3
        || value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_long)
}

/// The names of temporary folders look generated.
fn is_path(value: &str) -> bool {
    value.starts_with(['/', '\\', '.', '~']) || matches!(value.get(1..3), Some(":\\" | ":/"))
}
