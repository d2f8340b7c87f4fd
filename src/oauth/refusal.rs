//! Turns an authorization server's error response into an error that holds no secret.

use super::document::Document;
use super::errors::{refused, unavailable};
use super::fetch::{Reply, ServerError};
use crate::error::{Error, excerpt};

/// Shorter secrets are left in a message, since they would match by chance.
const MIN_SECRET: usize = 6;

/// The detail of an error that the server means as a final answer. It holds OAuth's error code,
/// which is empty if there was none.
pub(super) struct Refusal(String);

impl Refusal {
    /// The error for `reply`. `what` says what did not happen.
    pub fn error(what: &str, reply: &Reply, secrets: &[String]) -> Error {
        let first = |names: &[&str]| first_text(&reply.document, names);
        let code = first(&["error", "error_code"]);
        let reason = match (&code, first(&["error_description", "message", "msg"])) {
            (Some(code), Some(description)) => format!("{code} ({description})"),
            (Some(code), None) => code.clone(),
            (None, Some(description)) => format!("HTTP {} ({description})", reply.status),
            (None, None) => format!("HTTP {} with no OAuth answer", reply.status),
        };
        let message = format!("{what}: {}", excerpt(&redact(&reason, secrets)));
        match code.unwrap_or_default() {
            code if code == "server_error" => unavailable(message).with_detail(ServerError),
            code if code == "temporarily_unavailable" => unavailable(message),
            code => with_advice(refused(message), &code).with_detail(Self(code)),
        }
    }

    pub fn code_of(error: &Error) -> Option<&str> {
        error.detail::<Self>().map(|refusal| refusal.0.as_str())
    }
}

/// Names the setting that helps with this error code, if one does.
pub(super) fn with_advice(error: Error, code: &str) -> Error {
    match code {
        "invalid_target" => {
            error.and("if the provider takes no `resource`, set `resource` to false")
        }
        "invalid_scope" => error.and(
            "choose `scopes`, or set `offline_access` to false (`offlineAccess` in a config file)",
        ),
        _ => error,
    }
}

fn first_text(document: &Document, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| document.text(name))
}

/// Blanks out `secrets`, also where the server quotes them as JSON or as part of a form.
fn redact(text: &str, secrets: &[String]) -> String {
    let secrets = secrets.iter().filter(|secret| secret.len() >= MIN_SECRET);
    let mut secrets: Vec<_> = secrets.map(|secret| unescape(secret)).collect();
    secrets.retain(|secret| !secret.is_empty());
    // The longest go first, since one secret may hold another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let plain = unescape(text);
    let redacted = secrets.iter().fold(plain.clone(), |text, it| text.replace(it, "[redacted]"));
    if redacted == plain { text.to_owned() } else { redacted }
}

/// Decodes `\uXXXX` and `%XX` and drops other backslashes, so that all spellings compare equal.
fn unescape(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text.chars());
    while let Some(next) = rest.next() {
        let after = rest.as_str();
        let decoded = match next {
            '\\' => after.strip_prefix('u').and_then(|digits| take_hex(digits, 4)),
            '%' => take_hex(after, 2),
            _ => None,
        };
        let (next, after) = decoded.unwrap_or((next, after));
        plain.extend((next != '\\').then_some(next));
        rest = after.chars();
    }
    plain
}

fn take_hex(text: &str, length: usize) -> Option<(char, &str)> {
    let (digits, rest) = text.split_at_checked(length)?;
    Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest))
}
