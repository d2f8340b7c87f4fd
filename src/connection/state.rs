//! The state of a connection, with a method for each event. It does no I/O and reads no clock.

use std::sync::Arc;

use tokio::sync::SetOnce;

use super::link::Link;
use super::restart::Restart;
use crate::backoff::{Backoff, LONGEST_RETRY_AFTER};
use crate::error::{Error, Result};
use crate::protocol::ProtocolVersion;
use crate::runtime::Instant;
use crate::util::later;

/// How one negotiation ends, for all who wait for it.
pub(super) type Attempt = Arc<SetOnce<Result<Arc<Link>>>>;

pub(super) struct ConnectionState {
    transport: TransportState,
    phase: Phase,
    /// Counts the starts of the transport. Late news of an earlier one is ignored.
    generation: u64,
    /// The newest link. It is kept after a loss, for what it says of the server.
    last_link: Option<Arc<Link>>,
    /// The version of the session, which is known a little before its link is ready.
    pub version: ProtocolVersion,
    /// The latest loss that may have cost state.
    pub restart: Option<Box<Restart>>,
    backoff: Backoff,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum TransportState {
    Down,
    Up,
}

enum Phase {
    Idle,
    Negotiating(Attempt),
    Ready(Arc<Link>),
    Failed(LastFailure),
    Closed,
}

struct LastFailure {
    cause: Error,
    retry_at: Instant,
}

/// Why a link is wanted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Reason {
    Call {
        healing: bool,
    },
    /// The caller's own `initialize`, which also replaces a resumed session.
    Initialize,
}

/// What to do for a link.
pub(super) enum LinkAction {
    Use(Arc<Link>),
    Wait(Attempt),
    /// Negotiate, no sooner than this, and report to [`ConnectionState::negotiated`].
    Negotiate(Attempt, Instant),
}

/// Which start of the transport to use, and whether it is still to be made.
pub(super) enum Start {
    Running(u64),
    New(u64),
}

impl ConnectionState {
    pub fn new() -> Self {
        Self {
            transport: TransportState::Down,
            phase: Phase::Idle,
            generation: 0,
            last_link: None,
            version: ProtocolVersion::LATEST_LEGACY,
            restart: None,
            backoff: Backoff::EAGER,
        }
    }

    pub fn live_link(&self) -> Option<&Arc<Link>> {
        match &self.phase {
            Phase::Ready(link) => Some(link),
            _ => None,
        }
    }

    pub fn last_link(&self) -> Option<&Arc<Link>> {
        self.last_link.as_ref()
    }

    /// Whether that start of the transport is still up. Closing leaves it up for last messages.
    pub fn is_up(&self, generation: u64) -> bool {
        self.transport == TransportState::Up && self.generation == generation
    }

    pub fn is_current(&self, generation: u64) -> bool {
        self.is_up(generation) && !matches!(self.phase, Phase::Closed)
    }

    pub fn link_wanted(&mut self, reason: Reason, now: Instant) -> Result<LinkAction> {
        let not_before = match &self.phase {
            Phase::Closed => return Err(Error::closed()),
            Phase::Negotiating(attempt) => return Ok(LinkAction::Wait(attempt.clone())),
            Phase::Ready(link) if reason != Reason::Initialize || link.server.is_some() => {
                return Ok(LinkAction::Use(link.clone()));
            }
            Phase::Idle | Phase::Ready(_) => now,
            Phase::Failed(LastFailure { cause, retry_at }) => {
                if reason == (Reason::Call { healing: false }) && self.last_link.is_some() {
                    return Err(cause.clone().and("healing is off"));
                } else if *retry_at > now + LONGEST_RETRY_AFTER {
                    return Err(cause.clone());
                }
                *retry_at
            }
        };
        let attempt = Attempt::default();
        self.enter(Phase::Negotiating(attempt.clone()), || Err(Error::closed()));
        Ok(LinkAction::Negotiate(attempt, not_before))
    }

    pub fn start_wanted(&mut self) -> Result<Start> {
        Ok(match (&self.phase, self.transport) {
            (Phase::Closed, _) => return Err(Error::closed()),
            (_, TransportState::Up) => Start::Running(self.generation),
            (_, TransportState::Down) => {
                (self.transport, self.generation) = (TransportState::Up, self.generation + 1);
                Start::New(self.generation)
            }
        })
    }

    /// Ignored if `attempt` has been overtaken, by closing or by a resume.
    pub fn negotiated(&mut self, attempt: &Attempt, outcome: Result<Link>, now: Instant) {
        if !matches!(&self.phase, Phase::Negotiating(current) if Arc::ptr_eq(current, attempt)) {
            return;
        }
        match outcome {
            Ok(link) => self.linked(link, now),
            Err(cause) => {
                // A server that is half initialized, or stuck, is of no use to the next attempt.
                self.transport = TransportState::Down;
                self.fail(cause, now);
            }
        }
    }

    /// A version was settled, by a negotiation or by a resume.
    pub fn linked(&mut self, link: Link, now: Instant) {
        if matches!(self.phase, Phase::Closed) {
            return;
        }
        let link = self.last_link.insert(Arc::new(link)).clone();
        self.enter(Phase::Ready(link.clone()), || Ok(link.clone()));
        // Those who waited get the link all the same, and hear from the transport why it is gone.
        if !self.is_up(link.generation) {
            self.fail(Error::lost_while_connecting(), now);
        }
    }

    /// The transport went down, or would not start. Returns whether that is news.
    pub fn lost(&mut self, generation: u64, cause: Error, now: Instant) -> bool {
        if !self.is_current(generation) {
            return false;
        }
        self.transport = TransportState::Down;
        // A negotiation may start the transport again, and counts its own failure.
        if let Phase::Ready(link) = &self.phase {
            self.restart =
                Restart::after_losing(link, &cause).map(Box::new).or(self.restart.take());
            self.fail(cause, now);
        }
        true
    }

    /// The server no longer speaks the link's version. The transport stays.
    pub fn version_refused(&mut self, link: &Arc<Link>, cause: Error, now: Instant) {
        if self.live_link().is_some_and(|live| Arc::ptr_eq(live, link)) {
            self.fail(cause, now);
        }
    }

    /// Returns whether it was open.
    pub fn closed(&mut self) -> bool {
        let was_open = !matches!(self.phase, Phase::Closed);
        self.enter(Phase::Closed, || Err(Error::closed()));
        was_open
    }

    fn fail(&mut self, cause: Error, now: Instant) {
        // Losing a link on which no call has succeeded is a sign of a crash loop.
        if self.live_link().is_some_and(|link| link.has_served()) {
            self.backoff.reset();
        }
        let retry_at = later(now, self.backoff.fail(cause.retry_after()));
        self.enter(Phase::Failed(LastFailure { cause: cause.clone(), retry_at }), || Err(cause));
    }

    /// Every change of phase goes through here, so that no negotiation ends without an outcome.
    fn enter(&mut self, phase: Phase, outcome: impl FnOnce() -> Result<Arc<Link>>) {
        if let Phase::Negotiating(attempt) = std::mem::replace(&mut self.phase, phase) {
            let _ = attempt.set(outcome());
        }
    }
}

#[cfg(test)]
mod tests;
