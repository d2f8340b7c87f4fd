//! Forgets credentials, and revokes them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use url::Url;

use super::Session;
use crate::error::{Error, Result};
use crate::oauth::context::Context;
use crate::oauth::discovery::Authority;
use crate::oauth::error::refused;
use crate::oauth::grant::{Exchange, client_of};
use crate::oauth::store::{Credentials, StoreKey};

/// What [`OAuth::log_out`](crate::oauth::OAuth::log_out) or [`log_out_of`](crate::oauth::OAuth::log_out_of) did.
#[derive(Debug, Clone)]
pub struct LoggedOut {
    was_logged_in: bool,
    revocation: Result<bool>,
}

impl LoggedOut {
    /// Whether there were tokens to forget.
    pub fn was_logged_in(&self) -> bool {
        self.was_logged_in
    }

    /// Whether the authorization server revoked them all. Not every server offers that.
    pub fn revoked(&self) -> bool {
        matches!(self.revocation, Ok(true))
    }

    /// Why the revocation failed, if it did. The tokens are forgotten all the same, and the server
    /// may take them until they expire.
    pub fn revocation_error(&self) -> Option<&Error> {
        self.revocation.as_ref().err()
    }
}

/// Credentials that were taken out of the store or out of use.
type Removed = Vec<(StoreKey, Credentials)>;

/// Takes the credentials for the server at `endpoint`, or with none for all servers, out of the
/// store and out of every session that uses them. `sessions` is called once no renewal is under way.
pub(crate) async fn remove_credentials(
    context: &Context,
    endpoint: Option<&Url>,
    sessions: impl FnOnce() -> Vec<Arc<Session>>,
) -> Result<Removed> {
    let _alone = context.in_use.write().await;
    let mut removed = Vec::new();
    let mut forget = |session: &Session| {
        let unsaved = session.active.state().token.filter(|token| token.unsaved.load(Relaxed));
        removed.extend(unsaved.map(|token| (token.key.clone(), token.credentials.clone())));
        session.forget();
    };
    // The sessions go first, so that their tokens are out of use even if the store fails.
    let (chosen, others): (Vec<_>, Vec<_>) = (sessions().into_iter())
        .partition(|session| endpoint.is_none_or(|endpoint| session.active.endpoint == *endpoint));
    chosen.iter().for_each(|session| forget(session));
    let keys = match endpoint {
        Some(endpoint) => stored_keys(context, endpoint).await?,
        None => context.keys().await?,
    };
    for session in others {
        if session.active.state().token.is_some_and(|token| keys.contains(&token.key)) {
            forget(&session);
        }
    }
    for key in keys {
        let _lock = context.lock_in_store(&key).await?;
        // An entry that cannot be read cannot be revoked, but must go all the same.
        let latest = context.load(&key).await.inspect_err(|error| {
            tracing::warn!(%error, "forgetting tokens that cannot be read, and so not revoked");
        });
        context.remove(&key).await?;
        removed.extend(latest.ok().flatten().map(|credentials| (key, credentials)));
    }
    Ok(removed)
}

/// The requests run concurrently, so that a provider that is down holds up no other.
pub(crate) async fn revoke_all(context: &Context, removed: Removed) -> LoggedOut {
    let outcomes = join_all(removed.iter().map(|(key, tokens)| revoke(context, key, tokens))).await;
    let was_logged_in = !removed.is_empty();
    let revocation = outcomes.into_iter().try_fold(was_logged_in, |all, one| Ok(one? && all));
    LoggedOut { was_logged_in, revocation }
}

async fn stored_keys(context: &Context, endpoint: &Url) -> Result<Vec<StoreKey>> {
    let mut entries = context.entries_covering(endpoint).await?;
    if entries.iter().any(|(key, credentials)| credentials.are_for(key, endpoint)) {
        entries.retain(|(key, credentials)| credentials.are_for(key, endpoint));
    } else if !entries.is_empty() {
        // These are for a path above the server's. Only the server can say whether it uses one.
        let (authority, _) = Authority::ask_server(context, endpoint).await?;
        entries.retain(|(key, _)| *key == authority.key);
    }
    Ok(entries.into_iter().map(|(key, _)| key).collect())
}

async fn revoke(context: &Context, key: &StoreKey, credentials: &Credentials) -> Result<bool> {
    let server = key.resource.parse().map_err(|_| refused("the stored resource is no URL"))?;
    let (settings, authority) =
        (&context.settings, &Authority::of_stored(context, &server, key).await?);
    let client = client_of(credentials, settings, authority);
    Exchange { settings, authority, client: client.as_ref() }.revoke(credentials).await
}
