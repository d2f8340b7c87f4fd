//! One client's requests to an authorization server: for tokens, and to revoke them.

use oauth2::{AccessToken, RefreshToken};

use super::address::Target;
use super::client::RegisteredClient;
use super::credentials::{Credentials, unix_time};
use super::discovery::Authority;
use super::document::Document;
use super::form::Form;
use super::jose::Signer;
use super::refusal::Refusal;
use super::retry_after::retrying;
use super::scopes::{Scopes, split_scopes};
use super::settings::Settings;
use crate::error::Result;

pub(super) struct Exchange<'a> {
    pub settings: &'a Settings,
    pub authority: &'a Authority,
    pub client: Option<&'a RegisteredClient>,
}

impl Exchange<'_> {
    /// Trades a grant for new credentials.
    pub async fn redeem(&self, form: Form, scopes: &Scopes) -> Result<Credentials> {
        let use_dpop = self.authority.resource.as_ref().is_some_and(|it| it.use_dpop);
        let blank = Credentials {
            client_id: self.client.map(|client| client.id.clone()),
            registration: self.client.and_then(|client| client.registration.clone()),
            scopes: scopes.clone(),
            dpop_key: use_dpop.then(Signer::generate_dpop_key).transpose()?,
            ..Credentials::new("")
        };
        self.request_tokens(form, blank).await
    }

    /// Sends no `scope` at first, which means "as granted" and which some providers insist on.
    /// Entra ID insists on one, so a refusal of the request's form gets a second try.
    pub async fn refresh(&self, token: &RefreshToken, old: &Credentials) -> Result<Credentials> {
        let mut form = Form::grant("refresh_token");
        form.set_secret("refresh_token", token.secret());
        form.hide(old.access_token.secret());
        let first = self.request_tokens(form.clone(), old.clone()).await;
        let code = first.as_ref().err().and_then(Refusal::code_of);
        if !matches!(code, Some("invalid_request" | "invalid_scope")) || old.scopes.is_empty() {
            return first;
        }
        form.set_scopes(&old.scopes);
        self.request_tokens(form, old.clone()).await
    }

    /// Revokes both tokens (RFC 7009). Returns `false` if the server offers no revocation.
    pub async fn revoke(&self, credentials: &Credentials) -> Result<bool> {
        let Some(endpoint) = &self.authority.metadata.revocation_endpoint else { return Ok(false) };
        let (endpoint, access) =
            (self.authority.link(endpoint)?, credentials.access_token.secret());
        let revoke = |kind, token| {
            let mut form = Form::default();
            form.set_secret("token", token);
            form.set("token_type_hint", kind);
            form.hide(access);
            self.send(form, &endpoint, None, None)
        };
        let Some(refresh) = &credentials.refresh_token else {
            return revoke("access_token", access).await.map(|_| true);
        };
        revoke("refresh_token", refresh.secret()).await?;
        // Many servers cannot revoke an access token, or have just revoked it with the other.
        if let Err(error) = revoke("access_token", access).await {
            tracing::debug!(%error, "the access token was not revoked by itself");
        }
        Ok(true)
    }

    /// Sends `form` with the client's proof. See [`Form::send`].
    pub async fn send(
        &self,
        form: Form,
        endpoint: &Target,
        dpop_key: Option<&Signer>,
        wanted: Option<&str>,
    ) -> Result<Document> {
        let Authority { metadata, nonce, .. } = self.authority;
        retrying(|| async {
            let mut form = form.clone();
            if let Some(client) = self.client {
                client.authenticate(
                    &mut form,
                    &metadata.issuer,
                    &endpoint.url,
                    &metadata.auth_methods,
                )?;
            }
            form.send(&self.settings.fetcher, endpoint, dpop_key.map(|key| (key, nonce)), wanted)
                .await
        })
        .await
    }

    /// Whatever the answer leaves out stays as it is in `old`.
    async fn request_tokens(&self, mut form: Form, old: Credentials) -> Result<Credentials> {
        if self.settings.send_resource {
            form.set("resource", &self.authority.key.resource);
        }
        let key = old.dpop_key.as_deref().map(Signer::from_dpop_key).transpose()?;
        let endpoint = &self.authority.token_endpoint;
        let ask = || self.send(form.clone(), endpoint, key.as_ref(), Some("access_token"));
        let answer = match ask().await {
            Err(error) if Refusal::code_of(&error) == Some("use_dpop_nonce") => ask().await?,
            answer => answer?,
        };

        // Providers have many names for a bearer token.
        let is_bound = answer.text("token_type").is_some_and(|it| it.eq_ignore_ascii_case("dpop"));
        Ok(Credentials {
            access_token: AccessToken::new(answer.text("access_token").unwrap_or_default()),
            token_type: if is_bound && key.is_some() { "DPoP" } else { "Bearer" }.into(),
            refresh_token: answer
                .text("refresh_token")
                .map(RefreshToken::new)
                .or(old.refresh_token),
            scopes: granted_scopes(&answer, old.scopes),
            scopes_retried: false,
            obtained_at: unix_time(),
            expires_in: answer.seconds("expires_in"),
            ..old
        })
    }
}

/// GitHub and Slack put commas between scopes. A scope that was asked for with a comma stays whole.
fn granted_scopes(answer: &Document, asked: Scopes) -> Scopes {
    let Some(granted) = answer.list("scope") else { return asked };
    split_scopes(
        granted.into_iter().map(|it| if asked.contains(&it) { it } else { it.replace(',', " ") }),
    )
}
