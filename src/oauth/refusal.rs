//! Turns an authorization server's error response into an error that holds no secret.

use super::document::Document;
use super::errors::{refused, unavailable};
use super::fetch::{Reply, ServerError};
use crate::error::{Error, excerpt};
use crate::wire::secrets::redact;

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
        let message =
            format!("{what}: {}", excerpt(&redact(&reason, secrets.iter().map(String::as_str))));
        match code.unwrap_or_default() {
            code if code == "server_error" => {
                unavailable(message).with_detail(ServerError::Unexplained)
            }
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
