//! The ways to get tokens. This file has what they share: the plan of a login, and the token request.

mod code;
mod device;
mod machine;
mod registration;

use std::collections::BTreeMap;
use std::sync::Arc;

use oauth2::{AccessToken, RefreshToken};

use crate::error::Result;
use crate::oauth::client::{Form, Refusal, RegisteredClient, Signer};
use crate::oauth::context::Settings;
use crate::oauth::discovery::Authority;
use crate::oauth::http::{Document, Target, retrying};
use crate::oauth::scopes::{OFFLINE_ACCESS, Scopes, split_scopes};
use crate::oauth::store::{Credentials, new_login_id, unix_time};
pub(crate) use code::{
    Callback, DEFAULT_REDIRECT, PendingLogin, parse_redirect, unknown_state, unserved_redirect,
    with_port,
};
pub use device::DeviceCode;
pub(crate) use device::{ShowDeviceCode, log_in_by_device_code};
pub use machine::{IdentityProvider, JwtRequest};
pub(crate) use machine::{JwtSource, Machine};
pub(crate) use registration::client_of;

/// What a login will ask for, and from which authorization server.
pub(crate) struct LoginPlan {
    pub authority: Arc<Authority>,
    pub scopes: Scopes,
    pub purpose: Purpose,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Purpose {
    /// The caller asked for it.
    Explicit,
    /// There is no token, or a dead one. Only one login asks for that token's scopes again, since
    /// a scope that the server has dropped would fail every login.
    Replace,
    /// It adds scopes to the login with this id.
    StepUp(Option<String>),
}

impl LoginPlan {
    pub fn new(
        settings: &Settings,
        authority: Arc<Authority>,
        mut scopes: Scopes,
        purpose: Purpose,
    ) -> Self {
        if !settings.offline_access {
            scopes.remove(OFFLINE_ACCESS);
        } else if authority.metadata.offers_offline_access && !scopes.is_empty() {
            // On its own it would take the place of the server's default scopes.
            scopes.insert(OFFLINE_ACCESS.into());
        }
        Self { authority, scopes, purpose }
    }

    /// Marks the credentials that this login brought as a new login's, unless it is a step-up.
    pub fn label(&self, credentials: Credentials) -> Credentials {
        let login_id = match &self.purpose {
            Purpose::StepUp(id) => id.clone(),
            Purpose::Explicit | Purpose::Replace => new_login_id(),
        };
        Credentials { login_id, ..credentials }
    }

    /// The extra parameters for the login page or the device endpoint. The caller's come last, and
    /// an empty one removes the default.
    pub fn parameters<'a>(
        &'a self,
        settings: &'a Settings,
        defaults: Option<(&'a str, &'a str)>,
    ) -> BTreeMap<&'a str, &'a str> {
        let resource =
            settings.send_resource.then_some(("resource", &*self.authority.key.resource));
        let chosen = settings.parameters.iter().map(|(name, value)| (&**name, &**value));
        let mut parameters: BTreeMap<_, _> =
            defaults.into_iter().chain(resource).chain(chosen).collect();
        parameters.retain(|_, value| !value.is_empty());
        parameters
    }
}

/// One client's requests to an authorization server: for tokens, and to revoke them.
pub(crate) struct Exchange<'a> {
    pub settings: &'a Settings,
    pub authority: &'a Authority,
    pub client: Option<&'a RegisteredClient>,
}

impl Exchange<'_> {
    /// Trades a grant for new credentials.
    pub async fn redeem(&self, form: Form, scopes: &Scopes) -> Result<Credentials> {
        let use_dpop = self.authority.resource.as_ref().is_some_and(|resource| resource.use_dpop);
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
        let is_bound =
            answer.text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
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
        granted
            .into_iter()
            .map(|scope| if asked.contains(&scope) { scope } else { scope.replace(',', " ") }),
    )
}
