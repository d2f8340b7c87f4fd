//! The authorization code grant: the login page, the redirect back, and the trade of its code.

use std::collections::HashMap;
use std::sync::Arc;

use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use tokio::time::Instant;
use url::Url;

use super::registration::{client_of, configured_client, is_reusable, register};
use super::{Exchange, LoginPlan, Purpose};
use crate::error::{Error, Result, excerpt};
use crate::oauth::client::{Form, RegisteredClient, with_advice};
use crate::oauth::context::{Context, Settings};
use crate::oauth::discovery::Authority;
use crate::oauth::error::{invalid, refused};
use crate::oauth::http::{is_secure, origin};
use crate::oauth::scopes::OFFLINE_ACCESS;
use crate::oauth::store::Credentials;

pub(crate) const DEFAULT_REDIRECT: &str = "http://127.0.0.1:0/callback";

/// A login whose page has been handed out.
pub(crate) struct PendingLogin {
    pub plan: Arc<LoginPlan>,
    pub url: Url,
    pub since: Instant,
    client: RegisteredClient,
    redirect_uri: String,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
}

impl PendingLogin {
    pub async fn start(
        context: &Context,
        plan: &Arc<LoginPlan>,
        redirect_uri: &str,
    ) -> Result<Self> {
        let (settings, LoginPlan { authority, scopes, .. }) = (&context.settings, &**plan);
        let redirect = parse_redirect(redirect_uri)?;
        let endpoint = AuthUrl::from_url(authority.authorization_endpoint(settings)?);
        let earlier = claim_stored(context, plan).await?;
        let earlier = earlier.filter(|earlier| is_reusable(earlier, redirect_uri, scopes));
        let known = configured_client(settings, authority)
            .or_else(|| client_of(&earlier?, settings, authority));
        let client = match known {
            Some(client) => client,
            None => register(settings, authority, redirect_uri, scopes, None).await?,
        };

        let needs_consent =
            scopes.contains(OFFLINE_ACCESS) && authority.metadata.offline_access_needs_consent;
        let consent = needs_consent.then_some(("prompt", "consent"));
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (mut url, state) = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(endpoint)
            .set_redirect_uri(redirect)
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .url();
        url.query_pairs_mut().extend_pairs(plan.parameters(settings, consent));
        let (plan, redirect_uri) = (plan.clone(), redirect_uri.to_owned());
        Ok(Self { plan, client, redirect_uri, url, state, verifier, since: Instant::now() })
    }

    pub fn is_answered_by(&self, callback: &Callback) -> bool {
        callback.state() == Some(self.state.secret())
    }

    /// Checks `callback`, and trades its code for tokens.
    pub async fn redeem(&self, settings: &Settings, callback: &Callback) -> Result<Credentials> {
        let LoginPlan { authority, scopes, .. } = &*self.plan;
        self.verify(settings, callback)?;
        let mut form = Form::grant("authorization_code");
        form.set_secret("code", callback.code()?);
        form.set_secret("code_verifier", self.verifier.secret());
        form.set("redirect_uri", &self.redirect_uri);
        Exchange { settings, authority, client: Some(&self.client) }.redeem(form, scopes).await
    }

    /// Checks which issuer sent the callback, before anything else in it is used (RFC 9207).
    fn verify(&self, settings: &Settings, callback: &Callback) -> Result<()> {
        if !self.is_answered_by(callback) {
            return Err(unknown_state());
        }
        let (key, metadata) = (&self.plan.authority.key, &self.plan.authority.metadata);
        let is_genuine = match callback.get("iss") {
            // The two differ only under `accept_issuer`.
            Some(issuer) => issuer == metadata.issuer || issuer == key.issuer,
            None => !metadata.sends_iss,
        };
        if !is_genuine {
            let issuer = excerpt(&metadata.issuer);
            return Err(refused(format!("the login's answer does not name {issuer} as its `iss`")));
        }
        let is_trusted = settings.issuer.is_some() || settings.accept_issuer.is_some();
        if callback.get("iss").is_none() && self.page_is_foreign() && !is_trusted {
            let (page, issuer) = (origin(&self.url), excerpt(&key.issuer));
            return Err(refused(format!(
                "the login page at {page} is not on the origin of {issuer}, and its answer has no \
                 `iss` to tie it to that issuer; if you trust the issuer, set it as `issuer`"
            )));
        }
        Ok(())
    }

    /// An issuer could name another provider's login page, to get that provider's code at its own
    /// token endpoint. A page on the token endpoint's origin, as Cognito's is, cannot be so misused.
    fn page_is_foreign(&self) -> bool {
        let Authority { key, token_endpoint, .. } = &*self.plan.authority;
        let is_beside = |other: &Url| other.origin() == self.url.origin();
        !is_beside(&token_endpoint.url)
            && !key.issuer.parse().is_ok_and(|issuer| is_beside(&issuer))
    }
}

/// Returns the stored credentials, and marks their registration and scopes so that no later login
/// uses them unless this one succeeds. A server that has forgotten a client or dropped a scope may
/// say so only on its page, where we cannot see it. The tokens stay.
async fn claim_stored(context: &Context, plan: &LoginPlan) -> Result<Option<Credentials>> {
    let key = &plan.authority.key;
    let _lock = context.lock(key).await?;
    let Some(stored) = context.load(key).await? else { return Ok(None) };
    let mut claimed = stored.clone();
    let redirect_uri = claimed.registration.as_mut().and_then(|client| client.redirect_uri.take());
    claimed.scopes_retried |= plan.purpose == Purpose::Replace;
    if redirect_uri.is_some() || claimed.scopes_retried != stored.scopes_retried {
        context.save(key, &claimed).await?;
    }
    Ok(Some(stored))
}

pub(crate) fn parse_redirect(uri: &str) -> Result<RedirectUrl> {
    let redirect = RedirectUrl::new(uri.to_owned())
        .map_err(|error| invalid(format!("the redirect URI is not valid: {error}")))?;
    let url = redirect.url();
    if url.fragment().is_some() || !is_secure(url) {
        return Err(invalid("a redirect URI has no fragment, and uses HTTPS or loopback"));
    }
    Ok(redirect)
}

/// Replaces port 0. Any other URI stays as written, since servers compare it letter by letter.
pub(crate) fn with_port(uri: &str, port: u16) -> String {
    match Url::parse(uri) {
        Ok(mut url) if url.port() == Some(0) => {
            let _ = url.set_port(Some(port));
            url.into()
        }
        _ => uri.to_owned(),
    }
}

/// The redirect URI for a login in which nothing listens for the browser.
pub(crate) fn unserved_redirect(chosen: Option<&str>) -> String {
    with_port(chosen.unwrap_or(DEFAULT_REDIRECT), 8765)
}

pub(crate) fn unknown_state() -> Error {
    refused("the answer's `state` is not that of a login under way, so it was discarded")
}

/// The query of the URL that the browser was sent back to.
pub(crate) struct Callback(HashMap<String, String>);

impl Callback {
    pub fn parse(url: &str) -> Self {
        let url = url.trim().split('#').next().unwrap_or_default();
        let query = url.split_once('?').map_or(url, |(_, query)| query);
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn state(&self) -> Option<&String> {
        self.0.get("state")
    }

    pub fn code(&self) -> Result<&str> {
        if let Some(code) = self.get("error") {
            let why = self.get("error_description").map(|why| format!(" ({why})"));
            let reason = excerpt(&format!("{code}{}", why.unwrap_or_default()));
            return Err(with_advice(refused(format!("the login was refused: {reason}")), code));
        }
        self.get("code").ok_or_else(|| refused("the login's answer holds no code"))
    }
}
