//! A login from the making of its page to the check of its answer.

use std::sync::Arc;

use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, Scope};
use tokio::time::Instant;
use url::Url;

use super::credentials::Credentials;
use super::discovery::Authority;
use super::grant::Prompt;
use super::redirect::{Callback, parse_redirect, unknown_state};
use super::registration::RegisteredClient;
use super::renewal::Cause;
use super::settings::Context;
use super::{Scopes, refused};
use crate::error::{Result, excerpt};

/// What a login will ask for, and of whom.
pub(super) struct Plan {
    pub prompt: Prompt,
    pub authority: Arc<Authority>,
    pub scopes: Scopes,
    /// Whether it replaces a dead token. Only one login asks for that token's scopes again, since
    /// one that the server has dropped would fail them all.
    pub replaces: bool,
}

impl Plan {
    pub fn new(prompt: &Prompt, authority: Arc<Authority>, mut scopes: Scopes, why: Cause) -> Self {
        // On its own it would take the place of the server's default scopes.
        if !scopes.is_empty() {
            scopes.extend(authority.metadata.scopes_supported.get("offline_access").cloned());
        }
        Self { prompt: prompt.clone(), authority, scopes, replaces: why != Cause::MoreScopes }
    }

    pub fn opens_a_page(&self) -> bool {
        matches!(self.prompt, Prompt::Login(_))
    }
}

/// A login whose page has been handed out.
pub(super) struct Pending {
    pub plan: Arc<Plan>,
    pub client: RegisteredClient,
    pub redirect_uri: String,
    pub url: Url,
    pub state: CsrfToken,
    pub verifier: PkceCodeVerifier,
    pub since: Instant,
}

impl Pending {
    pub async fn start(context: &Context, plan: &Arc<Plan>, redirect_uri: &str) -> Result<Self> {
        let Plan { authority, scopes, .. } = &**plan;
        let redirect = parse_redirect(redirect_uri)?;
        let endpoint = AuthUrl::from_url(authority.authorization_endpoint()?);
        let earlier = claim_stored(context, plan).await?;
        let client = RegisteredClient::for_login(
            &context.settings,
            authority,
            earlier.as_ref(),
            redirect_uri,
            scopes,
        );
        let client = client.await?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(endpoint)
            .set_redirect_uri(redirect)
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", &authority.key.resource)
            .url();
        let (plan, redirect_uri) = (plan.clone(), redirect_uri.to_owned());
        Ok(Self { plan, client, redirect_uri, url, state, verifier, since: Instant::now() })
    }

    /// Checks who answered before believing anything else in the answer (RFC 9207).
    pub fn verify(&self, callback: &Callback) -> Result<()> {
        let authority = &self.plan.authority;
        if callback.state() != Some(self.state.secret()) {
            return Err(unknown_state());
        }
        let genuine = match callback.get("iss") {
            Some(issuer) => issuer == authority.key.issuer,
            None => !authority.metadata.authorization_response_iss_parameter_supported,
        };
        if !genuine {
            let issuer = excerpt(&authority.key.issuer);
            return Err(refused(format!("the login's answer does not name {issuer} as its `iss`")));
        }
        Ok(())
    }
}

/// The stored credentials, whose registration no other login will use until this one succeeds and
/// saves it again. A server that has forgotten a client says so only to the person at the page.
async fn claim_stored(context: &Context, plan: &Plan) -> Result<Option<Credentials>> {
    let key = &plan.authority.key;
    let _turn = context.lock(key).await?;
    let Some(stored) = context.load(key).await? else { return Ok(None) };
    let mut claimed = stored.clone();
    let registration = claimed.registration.as_mut().and_then(|it| it.redirect_uri.take());
    let had_scopes = plan.replaces && !std::mem::take(&mut claimed.scopes).is_empty();
    if registration.is_some() || had_scopes {
        context.save(key, &claimed).await?;
    }
    Ok(Some(stored))
}
