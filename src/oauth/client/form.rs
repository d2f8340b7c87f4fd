//! A request to the token, device or revocation endpoint.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::address::{Target, origin};
use super::document::Document;
use super::fetch::Fetcher;
use super::jose::{DPOP, Nonce, Signer, secret_header};
use super::refusal::Refusal;
use super::scopes::{Scopes, join_scopes};
use crate::error::Result;

const FORM: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");

#[derive(Clone, Default)]
pub(super) struct Form {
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
