//! Getting a token without asking a person: from the store, by refresh or by a machine grant.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Scopes;
use super::challenge::Demand;
use super::credentials::Credentials;
use super::discovery::Authority;
use super::grant::Grant;
use super::pending::Plan;
use super::registration::RegisteredClient;
use super::session::{Held, Session, Source};
use super::token::{Exchange, Refusal};
use crate::error::Result;

#[derive(Clone, PartialEq)]
pub(super) struct Need {
    pub epoch: u64,
    pub cause: Cause,
    pub demand: Demand,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Expiring,
    Unsaved,
    /// There is no token, or the server no longer takes it.
    Refused,
    /// The server does not even take the token that a refresh has just brought.
    RefreshRefused,
    MoreScopes,
}

impl Session {
    /// Returns the plan for a login if nothing less will do.
    pub(super) async fn renew(self: Arc<Self>, need: Need) -> Result<Option<Arc<Plan>>> {
        let Need { epoch, cause, demand } = need;
        let (context, state) = (&self.context, self.state());
        if state.epoch != epoch {
            return Ok(None);
        }
        let authority = match (&state.held, cause) {
            (Some(held), Cause::Expiring | Cause::Unsaved) => held.authority.clone(),
            // The server may have moved to another issuer, so each refusal looks again.
            (held, _) => {
                let last = held.as_ref().map(|held| &*held.authority);
                Arc::new(Authority::discover(context, &self.endpoint, &demand, last).await?)
            }
        };
        let held = state.held.as_deref().filter(|held| held.authority.key == authority.key);

        let _turn = context.lock(&authority.key).await?;
        if self.state().epoch != epoch {
            return Ok(None);
        }
        let stored = context.load(&authority.key).await?;
        let unsaved = held.filter(|held| held.unsaved.load(Relaxed)).filter(|held| {
            stored.as_ref().is_none_or(|it| it.obtained_at <= held.credentials.obtained_at)
        });
        if let (Some(held), Cause::Unsaved) = (unsaved, cause) {
            return self.save(held).await.map(|()| None);
        }
        let mut latest = unsaved.map(|held| held.credentials.clone()).or(stored);
        let extra = latest.as_ref().map(|latest| latest.extra.clone()).unwrap_or_default();
        let asked = held.filter(|held| !held.scopes_passed_on.load(Relaxed));
        let asked = asked.map(|held| held.scopes.clone()).unwrap_or_default();
        let granted = latest.as_ref().map(|latest| latest.scopes.clone()).unwrap_or_default();

        if let Some(found) = latest.take_if(|found| is_ready(found, held, cause, &demand)) {
            return self
                .adopt(&authority, found, Source::Store, &Scopes::new())
                .await
                .map(|()| None);
        }
        if !matches!(cause, Cause::MoreScopes | Cause::RefreshRefused)
            && let Some(new) = self.refresh(&authority, &mut latest).await?
        {
            return self.adopt(&authority, new, Source::Refresh, &asked).await.map(|()| None);
        }

        match &context.settings.grant {
            Grant::User(prompt) => {
                let scopes = self.select_scopes(&authority, &demand, &asked | &granted);
                Ok(Some(Arc::new(Plan::new(prompt, authority, scopes, cause))))
            }
            // Stepping up again costs a machine nothing, so each run starts from its settings.
            Grant::Machine(machine) => {
                let scopes = self.select_scopes(&authority, &demand, asked);
                let new = machine.obtain(&context.settings, &authority, &scopes).await?;
                let new = Credentials { extra, ..new };
                self.adopt(&authority, new, Source::Grant, &scopes).await.map(|()| None)
            }
        }
    }

    /// `None` if there is no refresh token or the server refuses it. What the server has declared
    /// dead is dropped from `latest` and from the store. A passing fault drops nothing.
    async fn refresh(
        &self,
        authority: &Authority,
        latest: &mut Option<Credentials>,
    ) -> Result<Option<Credentials>> {
        let Some(old) = latest else { return Ok(None) };
        let Some(token) = &old.refresh_token else { return Ok(None) };
        let settings = &self.context.settings;
        let client = RegisteredClient::holding(old, settings);
        let exchange = Exchange { settings, authority, client: client.as_ref() };
        let error = match exchange.refresh(token, old).await {
            Ok(new) => return Ok(Some(new)),
            Err(error) => error,
        };
        tracing::debug!(%error, "the refresh failed");
        match Refusal::code_of(&error) {
            None => return Err(error),
            Some("invalid_grant") => {
                old.refresh_token = None;
                self.context.save(&authority.key, old).await?;
            }
            Some("invalid_client") if old.registration.is_some() => {
                *latest = None;
                self.context.remove(&authority.key).await?;
            }
            Some(_) => {}
        }
        Ok(None)
    }

    /// What the challenge asks for, with what the caller asks for and what was asked before.
    fn select_scopes(&self, authority: &Authority, demand: &Demand, before: Scopes) -> Scopes {
        let needed = &before | &demand.scopes;
        match &self.context.settings.scopes {
            Some(chosen) => chosen | &needed,
            None if needed.is_empty() => authority.default_scopes.clone(),
            None => needed,
        }
    }
}

/// Whether the store has a token worth trying: one from an earlier run, or another process.
fn is_ready(found: &Credentials, held: Option<&Held>, cause: Cause, demand: &Demand) -> bool {
    let token = found.access_token.secret();
    held.is_none_or(|held| held.credentials.access_token.secret() != token)
        && !found.is_expiring()
        && (cause != Cause::MoreScopes || demand.scopes.is_subset(&found.scopes))
}
