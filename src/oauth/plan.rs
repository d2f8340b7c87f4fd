//! What a login will ask for, and of whom.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::credentials::{Credentials, new_login_id};
use super::discovery::Authority;
use super::scopes::{OFFLINE_ACCESS, Scopes};
use super::settings::Settings;

pub(super) struct Plan {
    pub authority: Arc<Authority>,
    pub scopes: Scopes,
    pub purpose: Purpose,
}

#[derive(Clone, PartialEq)]
pub(super) enum Purpose {
    /// The caller asked for it.
    Explicit,
    /// There is no token, or a dead one. Only one login asks for that token's scopes again, since
    /// a scope that the server has dropped would fail every login.
    Replace,
    /// It adds scopes to the login with this id.
    StepUp(Option<String>),
}

impl Plan {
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
