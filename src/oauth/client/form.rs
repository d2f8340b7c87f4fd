//! A request to the token, device or revocation endpoint, and its error, which holds no secret.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::jwt::{DPOP, Nonce, Signer, secret_header};
use crate::error::{Error, Result, excerpt};
use crate::oauth::error::{refused, unavailable};
use crate::oauth::http::{Document, Fetcher, Reply, ServerError, Target, origin};
use crate::oauth::scopes::{Scopes, join_scopes};
use crate::wire::secrets::redact;

const FORM: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");

#[derive(Clone, Default)]
pub(crate) struct Form {
    fields: Vec<(String, String)>,
    pub authorization: Option<String>,
    /// What to blank out if the server repeats it in an error.
    secrets: Vec<String>,
}

impl Form {
    pub fn grant(grant_type: &str) -> Self {
        let mut form = Self::default();
        form.set("grant_type", grant_type);
        form
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.fields.retain(|(other, _)| other != name);
        self.fields.push((name.to_owned(), value.to_owned()));
    }

    pub fn set_secret(&mut self, name: &str, value: &str) {
        self.set(name, value);
        self.hide(value);
    }

    pub fn set_scopes(&mut self, scopes: &Scopes) {
        if let Some(scope) = join_scopes(scopes) {
            self.set("scope", &scope);
        }
    }

    /// Keeps `secret` out of this request's error.
    pub fn hide(&mut self, secret: &str) {
        self.secrets.extend([secret.to_owned(), byte_serialize(secret.as_bytes()).collect()]);
    }

    /// Returns the answer if it has the member `wanted`, or with none wanted, if it is no error.
    /// The status does not settle that, since GitHub and Slack send errors with 200.
    pub async fn send(
        self,
        fetcher: &Fetcher,
        endpoint: &Target,
        dpop: Option<(&Signer, &Nonce)>,
        wanted: Option<&str>,
    ) -> Result<Document> {
        let mut headers = HeaderMap::new();
        if let Some(authorization) = &self.authorization {
            headers.insert(AUTHORIZATION, secret_header(authorization)?);
        }
        if let Some((key, nonce)) = dpop {
            headers.insert(DPOP, key.dpop_proof(&Method::POST, &endpoint.url, nonce, None)?);
        }
        let body = Serializer::new(String::new()).extend_pairs(&self.fields).finish();
        let reply = fetcher.post(endpoint, headers, FORM, body).await?;
        if let Some((_, nonce)) = dpop {
            nonce.update(&reply.headers);
        }

        let has = |name| reply.document.text(name).is_some();
        if reply.status.is_success() && wanted.map_or(!has("error"), has) {
            return Ok(reply.document);
        }
        let origin = origin(&endpoint.url);
        let what = match wanted {
            Some(wanted) => format!("{origin} issued no {}", wanted.replace('_', " ")),
            None => format!("{origin} refused the request"),
        };
        Err(Refusal::error(&what, &reply, &self.secrets))
    }
}

/// The detail of an error that the server means as a final answer. It holds OAuth's error code,
/// which is empty if there was none.
pub(crate) struct Refusal(String);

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
pub(crate) fn with_advice(error: Error, code: &str) -> Error {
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
