//! A login that waits for a person, by device code or through a `Login`.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::credentials::Credentials;
use super::device;
use super::errors::refused;
use super::login::{Login, LoginRequest};
use super::pending::Pending;
use super::plan::Plan;
use super::redirect::{Callback, unknown_state};
use super::slot::{Slot, Source};
use crate::error::{Error, ErrorKind, Result};

enum Answer {
    Device(Credentials),
    Redirect(Pending, Callback),
}

/// Returns `false` if it was cancelled. That and the time limit end only the wait for the person.
pub(super) async fn prompt(
    slot: &Slot,
    login: &dyn Login,
    plan: &Arc<Plan>,
    cancel: &CancellationToken,
) -> Result<bool> {
    let context = &*slot.context;
    let limit = context.settings.login_timeout;
    let answer = tokio::select! {
        biased;
        () = context.dropped.cancelled() => return Err(Error::closed()),
        () = cancel.cancelled() => return Ok(false),
        answer = tokio::time::timeout(limit, ask(context, login, plan)) => answer.map_err(|_| {
            refused(format!("the login was not completed in {limit:?} (login_timeout)"))
        })??,
    };
    match answer {
        Answer::Device(new) => {
            let new = plan.label(new);
            slot.lock_and_adopt(&plan.authority, new, Source::Grant, &plan.scopes).await?
        }
        Answer::Redirect(pending, callback) => pending.finish(slot, &callback).await?,
    }
    Ok(true)
}

async fn ask(context: &Context, login: &dyn Login, plan: &Arc<Plan>) -> Result<Answer> {
    if let Some(credentials) = device::log_in(&context.settings, plan).await? {
        return Ok(Answer::Device(credentials));
    }
    let request = LoginRequest::new(context, plan);
    let callback = login.log_in(&request).await.map_err(|error| match error.downcast() {
        Ok(ours) => *ours,
        Err(error) => Error::caused_by(ErrorKind::Unauthorized, "the login failed", error),
    })?;
    let pending = request.take_started().ok_or_else(unknown_state)?;
    Ok(Answer::Redirect(pending, Callback::parse(&callback)))
}
