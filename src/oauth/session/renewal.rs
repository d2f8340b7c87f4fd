//! Getting a token without asking a person: from the store, by refresh or by a machine grant.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Grant;
use super::token::{ActiveToken, Source, Token};
use crate::backoff::Backoff;
use crate::error::Result;
use crate::oauth::client::Refusal;
use crate::oauth::context::Context;
use crate::oauth::discovery::{Authority, Challenge, Probe};
use crate::oauth::grant::{Exchange, LoginPlan, Purpose, client_of};
use crate::oauth::http::ServerError;
use crate::oauth::scopes::Scopes;
use crate::oauth::store::{Credentials, StoreKey};

/// After this many server errors in a row, a refresh token counts as dead.
const MAX_SERVER_ERRORS: u32 = 3;
/// A server that asks for ever new scopes must not fill the store.
const MAX_MISSING_SCOPES: usize = 100;
const SERVER_ERROR_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(500), Duration::from_secs(2));

/// Why a new token is needed. `generation` identifies the token that it is to replace.
#[derive(Clone, PartialEq)]
pub(crate) struct Need {
    pub generation: u64,
    pub cause: Cause,
    pub challenge: Challenge,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    Expiring,
    Unsaved,
    /// There is no token, or the server no longer takes it.
    Refused,
    /// The server does not even take the token that a refresh has just brought.
    RefreshRefused,
    MoreScopes,
}

/// What follows a renewal.
#[derive(Clone)]
pub(crate) enum Next {
    /// The credentials have changed, so send the request again.
    Retry,
    GiveUp,
    LogIn(Arc<LoginPlan>),
}

pub(super) async fn renew(active: &ActiveToken, grant: &Grant, need: Need) -> Result<Next> {
    let Need { generation, cause, mut challenge } = need;
    let (context, state) = (&*active.context, active.state());
    if state.generation != generation {
        return Ok(Next::Retry);
    }
    let authority = find_authority(active, state.token.as_deref(), cause, &challenge).await?;
    let token = state.token.as_deref().filter(|token| token.key == authority.key);
    if cause == Cause::MoreScopes && challenge.scopes.is_empty() {
        challenge.scopes = default_scopes(&authority);
        if token.is_some_and(|token| challenge.scopes.is_subset(&token.scopes)) {
            return Ok(Next::GiveUp);
        }
    }

    let _lock = context.lock(&authority.key).await?;
    if active.state().generation != generation {
        return Ok(Next::Retry);
    }
    let stored = context.load(&authority.key).await?;
    let unsaved = token.filter(|token| token.unsaved.load(Relaxed)).filter(|token| {
        stored.as_ref().is_none_or(|stored| stored.obtained_at <= token.credentials.obtained_at)
    });
    if let (Some(token), Cause::Unsaved) = (unsaved, cause) {
        return active.save(token).await.map(|()| Next::Retry);
    }
    let mut latest = unsaved.map(|token| token.credentials.clone()).or(stored);
    let asked =
        token.filter(|token| token.authority.is_some() && !token.scopes_retried.load(Relaxed));
    let asked = asked.map(|token| token.scopes.clone()).unwrap_or_default();
    let granted =
        latest.as_ref().filter(|latest| !latest.scopes_retried || cause == Cause::MoreScopes);
    let granted = granted.map(|latest| latest.scopes.clone()).unwrap_or_default();

    if let Some(found) = latest.take_if(|found| is_worth_trying(found, token, cause, &challenge)) {
        return active
            .adopt(&authority, found, Source::Store, &Scopes::new())
            .await
            .map(|()| Next::Retry);
    }
    if !matches!(cause, Cause::MoreScopes | Cause::RefreshRefused)
        && let Some(new) = refresh(context, &authority, &mut latest, cause).await?
    {
        return active.adopt(&authority, new, Source::Refresh, &asked).await.map(|()| Next::Retry);
    }
    if authority.resource.is_none() {
        return Ok(Next::GiveUp);
    }

    // A machine steps up again at no cost, so each of its runs starts from its settings.
    let before = if matches!(grant, Grant::Machine(_)) { asked } else { &asked | &granted };
    let scopes = select_scopes(context, &authority, &challenge, &before);
    let Grant::Machine(machine) = grant else {
        let mut purpose = Purpose::Replace;
        if cause == Cause::MoreScopes {
            keep_missing_scopes(context, &authority.key, latest, &challenge.scopes).await;
            purpose = Purpose::StepUp(token.and_then(|token| token.credentials.login_id.clone()));
        }
        return Ok(Next::LogIn(Arc::new(LoginPlan::new(
            &context.settings,
            authority,
            scopes,
            purpose,
        ))));
    };
    let mut new = machine.obtain(&context.settings, &authority, &scopes).await?;
    let replaced = latest.as_ref().or(token.map(|token| &token.credentials));
    new.login_id = replaced.and_then(|replaced| replaced.login_id.clone());
    active
        .adopt(&authority, new.replacing(latest), Source::Grant, &scopes)
        .await
        .map(|()| Next::Retry)
}

/// Stores what a refusal asked for, since the login may be left to another process.
async fn keep_missing_scopes(
    context: &Context,
    key: &StoreKey,
    stored: Option<Credentials>,
    asked: &Scopes,
) {
    let Some(mut stored) = stored.filter(|stored| !asked.is_subset(&stored.missing_scopes)) else {
        return;
    };
    if stored.missing_scopes.len() >= MAX_MISSING_SCOPES {
        stored.missing_scopes.clear();
    }
    stored.missing_scopes.extend(asked.iter().cloned());
    if let Err(error) = context.save(key, &stored).await {
        tracing::warn!(%error, "could not keep the scopes that the server asked for");
    }
}

/// The scopes that the stored token was refused for, joined with those that it has. Only one login
/// asks for them, since a scope that the provider does not know would fail every login.
pub(super) async fn take_wanted_scopes(context: &Context, key: &StoreKey) -> Result<Scopes> {
    let _lock = context.lock(key).await?;
    let stored = context.load(key).await?.filter(|stored| !stored.missing_scopes.is_empty());
    let Some(mut stored) = stored else { return Ok(Scopes::new()) };
    let wanted = &std::mem::take(&mut stored.missing_scopes) | &stored.scopes;
    context.save(key, &stored).await.map(|()| wanted)
}

/// What the challenge asks for, with what the caller asks for and what was asked `before`.
pub(super) fn select_scopes(
    context: &Context,
    authority: &Authority,
    challenge: &Challenge,
    before: &Scopes,
) -> Scopes {
    let needed = before | &challenge.scopes;
    match &context.settings.scopes {
        Some(chosen) => chosen | &needed,
        None if needed.is_empty() => default_scopes(authority),
        None => needed,
    }
}

fn default_scopes(authority: &Authority) -> Scopes {
    authority.resource.as_ref().map(|resource| resource.default_scopes.clone()).unwrap_or_default()
}

/// Each refusal runs the discovery again, since the server may have moved to another issuer.
async fn find_authority(
    active: &ActiveToken,
    token: Option<&Token>,
    cause: Cause,
    challenge: &Challenge,
) -> Result<Arc<Authority>> {
    let (context, endpoint) = (&*active.context, &active.endpoint);
    let last = token.and_then(|token| token.authority.as_ref());
    let found = match (token, last, cause) {
        (_, Some(last), Cause::Expiring | Cause::Unsaved) => return Ok(last.clone()),
        (Some(token), None, Cause::Expiring | Cause::Unsaved) => {
            Authority::of_stored(context, endpoint, &token.key).await?
        }
        // Some servers name their metadata only to a request with no token, and none was sent yet.
        (Some(_), None, _) if challenge.resource_metadata.is_none() => {
            let probe = Probe::anonymous(&context.settings.fetcher, endpoint).await.ok();
            let resource_metadata =
                probe.and_then(|probe| Challenge::parse(&probe.headers).resource_metadata);
            let challenge = Challenge { resource_metadata, ..challenge.clone() };
            Authority::discover(context, endpoint, &challenge, None).await?
        }
        _ => Authority::discover(context, endpoint, challenge, last.map(|last| &**last)).await?,
    };
    Ok(Arc::new(found))
}

/// `None` if there is no refresh token or it does not work. What the server has declared dead is
/// dropped from `latest` and from the store. Any other failure drops nothing.
async fn refresh(
    context: &Context,
    authority: &Authority,
    latest: &mut Option<Credentials>,
    cause: Cause,
) -> Result<Option<Credentials>> {
    let Some(old) = latest else { return Ok(None) };
    let Some(token) = &old.refresh_token else { return Ok(None) };
    let settings = &context.settings;
    let client = client_of(old, settings, authority);
    let exchange = Exchange { settings, authority, client: client.as_ref() };

    let mut backoff = SERVER_ERROR_BACKOFF;
    let error = loop {
        let error = match exchange.refresh(token, old).await {
            Ok(new) => return Ok(Some(new)),
            Err(error) => error,
        };
        tracing::debug!(%error, "the refresh failed");
        // Some servers answer a dead refresh token with a 500. That is a reason to log in only
        // once the access token is refused too, and while the metadata is being served.
        if cause != Cause::Refused || error.detail() != Some(&ServerError::Unexplained) {
            break error;
        }
        let wait = backoff.fail(None);
        if backoff.failures() == MAX_SERVER_ERRORS {
            return Ok(None);
        }
        tokio::time::sleep(wait).await;
    };
    match Refusal::code_of(&error) {
        None => return Err(error),
        Some("invalid_grant") => {
            old.refresh_token = None;
            context.save(&authority.key, old).await?;
        }
        Some("invalid_client") if old.registration.is_some() => {
            *latest = None;
            context.remove(&authority.key).await?;
        }
        Some(_) => {}
    }
    Ok(None)
}

/// Whether the store has another token than the one in use, such as one from another process.
fn is_worth_trying(
    found: &Credentials,
    token: Option<&Token>,
    cause: Cause,
    challenge: &Challenge,
) -> bool {
    token.is_none_or(|token| token.credentials.access_token.secret() != found.access_token.secret())
        && !found.is_expiring()
        && (cause != Cause::MoreScopes || challenge.scopes.is_subset(&found.scopes))
}
