//! The logins of a web host, which gets the page's URL now and brings the answer later.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use url::Url;

use super::context::Context;
use super::pending::Pending;
use super::plan::{Plan, Purpose};
use super::redirect::Callback;
use crate::error::Result;
use crate::util::lock;

const MAX_PENDING: usize = 8;

/// The unfinished logins at one server, newest first.
#[derive(Default)]
pub(super) struct WebLogins(Mutex<Vec<Pending>>);

impl WebLogins {
    /// Hands out the same page for as long as there is ample time to complete it.
    pub async fn page(
        &self,
        context: &Context,
        plan: &Arc<Plan>,
        redirect_uri: &str,
    ) -> Result<Url> {
        let is_step_up = |plan: &Plan| matches!(plan.purpose, Purpose::StepUp(_));
        let fits = |pending: &&Pending| {
            pending.plan.authority.key == plan.authority.key
                && pending.plan.scopes.is_superset(&plan.scopes)
                && is_step_up(&pending.plan) == is_step_up(plan)
                && pending.since.elapsed() < context.settings.login_timeout / 2
        };
        if let Some(pending) = lock(&self.0).iter().find(fits) {
            return Ok(pending.url.clone());
        }
        let new = Pending::start(context, plan, redirect_uri).await?;
        let url = new.url.clone();
        let mut pending = lock(&self.0);
        pending.truncate(MAX_PENDING - 1);
        pending.insert(0, new);
        Ok(url)
    }

    /// The login that `callback` answers, if it is younger than `limit`. Each can be taken once.
    pub fn take(&self, callback: &Callback, limit: Duration) -> Option<Pending> {
        let mut pending = lock(&self.0);
        pending.retain(|it| it.since.elapsed() < limit);
        let index = pending.iter().position(|it| it.is_answered_by(callback))?;
        Some(pending.remove(index))
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
