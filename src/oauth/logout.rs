//! Forgets credentials, and revokes them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use url::Url;

use super::context::Context;
use super::credentials::{Credentials, StoreKey};
use super::discovery::Authority;
use super::registration::client_of;
use super::session::Session;
use super::token::Exchange;
use crate::error::{Error, Result};

/// What [`OAuth::log_out_of`](super::OAuth::log_out_of) did.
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

    /// Whether the authorization server revoked them. Not every server offers that.
    pub fn revoked(&self) -> bool {
        matches!(self.revocation, Ok(true))
    }

    /// Why the revocation failed, if it did. The tokens are forgotten all the same, and the server
    /// may take them until they expire.
    pub fn revocation_error(&self) -> Option<&Error> {
        self.revocation.as_ref().err()
    }
}

/// `sessions` is called once no renewal is under way.
pub(super) async fn log_out_of_all(
    context: &Context,
    sessions: impl FnOnce() -> Vec<Arc<Session>>,
) -> Result<()> {
    let _alone = context.in_use.write().await;
    sessions().iter().for_each(|session| session.forget());
    for key in context.keys().await? {
        let _lock = context.lock_in_store(&key).await?;
        context.remove(&key).await?;
    }
    Ok(())
}

pub(super) async fn log_out_of(
    context: &Context,
    endpoint: &Url,
    sessions: impl FnOnce() -> Vec<Arc<Session>>,
) -> Result<LoggedOut> {
    let removed = remove(context, endpoint, sessions).await?;
    let mut revocation = Ok(!removed.is_empty());
    for (key, credentials) in &removed {
        let revoked = revoke(context, endpoint, key, credentials).await;
        revocation = revocation.and_then(|so_far| Ok(revoked? && so_far));
    }
    Ok(LoggedOut { was_logged_in: !removed.is_empty(), revocation })
}

/// Takes the server's credentials out of the store, and out of every session that uses them.
async fn remove(
    context: &Context,
    endpoint: &Url,
    sessions: impl FnOnce() -> Vec<Arc<Session>>,
) -> Result<Vec<(StoreKey, Credentials)>> {
    let _alone = context.in_use.write().await;
    let keys = stored_keys(context, endpoint).await?;
    let mut removed = Vec::new();
    for session in sessions() {
        let token = session.slot.state().token;
        let is_affected = token.as_ref().is_some_and(|token| keys.contains(&token.key));
        if is_affected || session.slot.endpoint == *endpoint {
            let unsaved = token.filter(|token| token.unsaved.load(Relaxed));
            removed.extend(unsaved.map(|token| (token.key.clone(), token.credentials.clone())));
            session.forget();
        }
    }
    for key in keys {
        let _lock = context.lock_in_store(&key).await?;
        let latest = context.load(&key).await?;
        context.remove(&key).await?;
        removed.extend(latest.map(|credentials| (key, credentials)));
    }
    Ok(removed)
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

async fn revoke(
    context: &Context,
    endpoint: &Url,
    key: &StoreKey,
    credentials: &Credentials,
) -> Result<bool> {
    let (settings, authority) =
        (&context.settings, &Authority::of_stored(context, endpoint, key).await?);
    let client = client_of(credentials, settings, authority);
    Exchange { settings, authority, client: client.as_ref() }.revoke(credentials).await
}
