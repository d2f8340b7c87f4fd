//! Requests to a token endpoint.

use std::fmt;

use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use oauth2::{AccessToken, RefreshToken};
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::address::{Target, origin};
use super::credentials::Credentials;
use super::discovery::Authority;
use super::fetch::{Fetcher, Reply};
use super::jose::{DPOP, Nonce, Signer, secret_header};
use super::registration::RegisteredClient;
use super::settings::Settings;
use super::{Scopes, join_scopes, refused, split_scopes, unix_time};
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::wire::secrets::redact;

/// A token request.
#[derive(Clone, Default)]
pub(super) struct Form {
    fields: Vec<(&'static str, String)>,
    pub authorization: Option<String>,
    /// What to blank out if the server repeats it in an error.
    pub secrets: Vec<String>,
}

impl Form {
    pub fn new(grant_type: &str) -> Self {
        Self { fields: vec![("grant_type", grant_type.to_owned())], ..Self::default() }
    }

    pub fn add(&mut self, name: &'static str, value: &str) {
        self.fields.push((name, value.to_owned()));
    }

    pub fn add_secret(&mut self, name: &'static str, value: &str) {
        self.add(name, value);
        self.secrets.extend([value.to_owned(), byte_serialize(value.as_bytes()).collect()]);
    }

    pub fn add_scopes(&mut self, scopes: &Scopes) {
        self.fields.extend(join_scopes(scopes).map(|scope| ("scope", scope)));
    }

    /// An error that the server gave in so many words has a [`Refusal`] as its detail.
    pub async fn send(
        self,
        fetcher: &Fetcher,
        endpoint: &Target,
        dpop: Option<(&Signer, &Nonce)>,
    ) -> Result<Issued> {
        let mut headers = HeaderMap::new();
        if let Some(authorization) = &self.authorization {
            headers.insert(AUTHORIZATION, secret_header(authorization)?);
        }
        if let Some((key, nonce)) = dpop {
            headers.insert(DPOP, key.dpop_proof(&Method::POST, &endpoint.url, nonce, None)?);
        }
        let body = Serializer::new(String::new()).extend_pairs(&self.fields).finish();
        let reply =
            fetcher.post(endpoint, headers, "application/x-www-form-urlencoded", body).await?;
        if let Some((_, nonce)) = dpop {
            nonce.update(&reply.headers);
        }

        let issued = reply.json::<Issued>().filter(|it| !it.access_token.secret().is_empty());
        issued.filter(|_| reply.status.is_success()).ok_or_else(|| {
            let refusal = Refusal::read(&reply, self.secrets.iter().map(String::as_str));
            let message = format!("{} issued no token: {refusal}", origin(&endpoint.url));
            match refusal.code.as_str() {
                "server_error" | "temporarily_unavailable" => {
                    Error::new(ErrorKind::Connect, message)
                }
                _ => refused(message).with_detail(refusal),
            }
        })
    }
}

#[derive(Deserialize)]
pub(super) struct Issued {
    pub access_token: AccessToken,
    token_type: Option<String>,
    refresh_token: Option<RefreshToken>,
    scope: Option<Value>,
    expires_in: Option<Value>,
}

/// Why an authorization server said no.
pub(super) struct Refusal {
    code: String,
    text: String,
}

impl Refusal {
    pub fn read<'a>(reply: &Reply, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let body: Value = reply.json().unwrap_or_default();
        let member = |name| body.get(name).and_then(Value::as_str);
        let text = match (member("error"), member("error_description")) {
            (Some(code), Some(description)) => format!("{code} ({description})"),
            (Some(code), None) => code.to_owned(),
            (None, _) => format!("HTTP {} with no OAuth answer", reply.status),
        };
        let code = member("error").unwrap_or_default().to_owned();
        Self { code, text: excerpt(&redact(&text, secrets)) }
    }

    pub fn code_of(error: &Error) -> Option<&str> {
        error.detail::<Self>().map(|refusal| refusal.code.as_str())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// One client's dealings with one token endpoint.
pub(super) struct Exchange<'a> {
    pub settings: &'a Settings,
    pub authority: &'a Authority,
    pub client: Option<&'a RegisteredClient>,
}

impl Exchange<'_> {
    /// Trades a grant for new credentials.
    pub async fn redeem(&self, form: Form, scopes: &Scopes) -> Result<Credentials> {
        let blank = Credentials {
            client_id: self.client.map(|client| client.id.clone()),
            registration: self.client.and_then(|client| client.registration.clone()),
            scopes: scopes.clone(),
            dpop_key: self.authority.dpop.then(Signer::generate_dpop_key).transpose()?,
            access_token: AccessToken::new(String::new()),
            token_type: String::new(),
            refresh_token: None,
            obtained_at: 0,
            expires_in: None,
            extra: Default::default(),
        };
        self.fill(form, blank).await
    }

    pub async fn refresh(&self, token: &RefreshToken, old: &Credentials) -> Result<Credentials> {
        let mut form = Form::new("refresh_token");
        form.add_secret("refresh_token", token.secret());
        self.fill(form, old.clone()).await
    }

    /// Whatever the answer leaves out stays as it is in `old`.
    async fn fill(&self, mut form: Form, old: Credentials) -> Result<Credentials> {
        form.add("resource", &self.authority.key.resource);
        let key = old.dpop_key.as_deref().map(Signer::from_dpop_key).transpose()?;
        let issued = match self.ask(form.clone(), key.as_ref()).await {
            Err(error) if Refusal::code_of(&error) == Some("use_dpop_nonce") => {
                self.ask(form, key.as_ref()).await?
            }
            answer => answer?,
        };

        // Servers call a bearer token all sorts of things.
        let bound = issued.token_type.is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
        let seconds = |value: Value| match value {
            Value::String(text) => text.parse().ok(),
            other => other.as_f64().map(|seconds| seconds as u64),
        };
        let scopes = issued.scope.as_ref().and_then(Value::as_str).map(split_scopes);
        let refresh_token = issued.refresh_token.filter(|token| !token.secret().is_empty());
        Ok(Credentials {
            access_token: issued.access_token,
            token_type: if bound && key.is_some() { "DPoP" } else { "Bearer" }.into(),
            refresh_token: refresh_token.or(old.refresh_token),
            scopes: scopes.unwrap_or(old.scopes),
            obtained_at: unix_time(),
            expires_in: issued.expires_in.and_then(seconds).filter(|&seconds| seconds > 0),
            ..old
        })
    }

    async fn ask(&self, mut form: Form, dpop_key: Option<&Signer>) -> Result<Issued> {
        let Authority { key, metadata, token_endpoint, nonce, .. } = self.authority;
        if let Some(client) = self.client {
            let offered = &metadata.token_endpoint_auth_methods_supported;
            client.authenticate(&mut form, &key.issuer, offered)?;
        }
        form.send(&self.settings.fetcher, token_endpoint, dpop_key.map(|key| (key, nonce))).await
    }
}
