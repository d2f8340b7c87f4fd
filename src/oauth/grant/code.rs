//! A login by redirect, from the making of its page to the tokens that its answer brings.

use std::sync::Arc;

use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, Scope};
use tokio::time::Instant;
use url::Url;

use super::address::origin;
use super::client::RegisteredClient;
use super::context::Context;
use super::credentials::Credentials;
use super::discovery::Authority;
use super::errors::refused;
use super::form::Form;
use super::plan::{Plan, Purpose};
use super::redirect::{Callback, parse_redirect, unknown_state};
use super::registration::{client_of, configured_client, is_reusable, register};
use super::scopes::OFFLINE_ACCESS;
use super::settings::Settings;
use super::slot::{Slot, Source};
use super::token::Exchange;
use crate::error::{Result, excerpt};

/// A login whose page has been handed out.
pub(super) struct Pending {
    pub plan: Arc<Plan>,
    pub url: Url,
    pub since: Instant,
    client: RegisteredClient,
    redirect_uri: String,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
}

impl Pending {
    pub async fn start(context: &Context, plan: &Arc<Plan>, redirect_uri: &str) -> Result<Self> {
        let (settings, Plan { authority, scopes, .. }) = (&context.settings, &**plan);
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

    /// Trades the code in `callback` for tokens, and puts them to use.
    pub async fn finish(self, slot: &Slot, callback: &Callback) -> Result<()> {
        let (context, Plan { authority, scopes, .. }) = (&slot.context, &*self.plan);
        self.verify(&context.settings, callback)?;
        let mut form = Form::grant("authorization_code");
        form.set_secret("code", callback.code()?);
        form.set_secret("code_verifier", self.verifier.secret());
        form.set("redirect_uri", &self.redirect_uri);

        let _lock = context.lock(&authority.key).await?;
        let old = context.load(&authority.key).await?;
        let exchange =
            Exchange { settings: &context.settings, authority, client: Some(&self.client) };
        let new = self.plan.label(exchange.redeem(form, scopes).await?.replacing(old));
        slot.adopt(authority, new, Source::Grant, scopes).await
    }

    /// Checks who answered before believing anything else in the answer (RFC 9207).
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
    /// token endpoint. A page on the origin of the token endpoint, as Cognito's is, gets its own.
    fn page_is_foreign(&self) -> bool {
        let Authority { key, token_endpoint, .. } = &*self.plan.authority;
        let is_beside = |other: &Url| other.origin() == self.url.origin();
        !is_beside(&token_endpoint.url) && !key.issuer.parse().is_ok_and(|it| is_beside(&it))
    }
}

/// Returns the stored credentials, and marks their registration and scopes so that no later login
/// uses them unless this one succeeds. A server that has forgotten a client or dropped a scope may
/// say so only on its page, where we cannot see it. The tokens stay.
async fn claim_stored(context: &Context, plan: &Plan) -> Result<Option<Credentials>> {
    let key = &plan.authority.key;
    let _lock = context.lock(key).await?;
    let Some(stored) = context.load(key).await? else { return Ok(None) };
    let mut claimed = stored.clone();
    let redirect_uri = claimed.registration.as_mut().and_then(|it| it.redirect_uri.take());
    claimed.scopes_retried |= plan.purpose == Purpose::Replace;
    if redirect_uri.is_some() || claimed.scopes_retried != stored.scopes_retried {
        context.save(key, &claimed).await?;
    }
    Ok(Some(stored))
}
