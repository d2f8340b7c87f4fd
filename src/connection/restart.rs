//! Keeps a tool call from running in a new session while its caller still counts on the old one.

use super::call::CallState;
use super::link::Link;
use super::request::Effect;
use crate::error::{Error, ErrorKind, Result};

/// The loss of a legacy connection on which a tool had run, and so may have left state.
pub(super) struct Restart {
    cause: Error,
    /// Servers end HTTP sessions all the time, and most keep nothing in them.
    is_routine: bool,
    /// When a caller was told, by the count of ids. The calls that began before are told too.
    told_at: Option<i64>,
}

impl Restart {
    pub fn after_losing(link: &Link, cause: &Error) -> Option<Self> {
        let restart =
            || Self { cause: cause.clone(), is_routine: link.session.is_some(), told_at: None };
        (link.has_run_a_tool() && link.is_stateful && !link.version.is_modern()).then(restart)
    }

    /// Fails a tool call that must report the restart. `now` is a new id.
    pub fn admit(
        &mut self,
        call: &CallState,
        effect: Effect,
        now: impl FnOnce() -> i64,
    ) -> Result<()> {
        let is_at_risk = match effect {
            Effect::ReadOnly => false,
            Effect::Unknown => !self.is_routine,
            Effect::Destructive => true,
        };
        if !is_at_risk || call.options.idempotent || self.told_at.is_some_and(|at| at < call.id) {
            return Ok(());
        }
        self.told(now());
        let message = format!(
            "not sent, because the server has restarted and lost what earlier calls left there: {}",
            self.cause
        );
        Err(Error::new(ErrorKind::Restarted, message))
    }

    pub fn told(&mut self, now: i64) {
        self.told_at.get_or_insert(now);
    }
}
