//! Walks the state through random events. `STRESS_SEED` chooses other walks.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use super::*;
use crate::connection::Settings;
use crate::error::ErrorKind;
use crate::protocol::{Implementation, InitializeResult, ServerCapabilities};

struct Walk {
    state: ConnectionState,
    now: Instant,
    dice: (u64, u64),
    /// All that were ever handed out, so that late and repeated reports are tried too.
    attempts: Vec<Attempt>,
    links: Vec<Arc<Link>>,
    losses: BTreeSet<u64>,
    was_closed: bool,
}

impl Walk {
    fn roll(&mut self, sides: usize) -> usize {
        self.dice.1 += 1;
        BuildHasherDefault::<DefaultHasher>::default().hash_one(self.dice) as usize % sides
    }

    /// Mostly the newest, and sometimes the one before.
    fn generation(&mut self) -> u64 {
        self.state.generation.saturating_sub(u64::from(self.roll(4) == 0))
    }

    fn link(&mut self, negotiated: bool) -> Link {
        let version = ProtocolVersion::LATEST;
        let mut link = Link::new(version.clone(), self.generation(), &Settings::default());
        let (offers, about) = (ServerCapabilities::default(), Implementation::default());
        link.server = negotiated.then(|| InitializeResult::new(version, offers, about).into());
        link
    }

    fn error(&mut self) -> Error {
        let retry_after = (self.roll(8) == 0).then(|| Duration::from_secs(self.roll(30) as u64));
        Error::new(ErrorKind::Http, "a fault")
            .with_status(http::StatusCode::BAD_GATEWAY)
            .with_retry_after(retry_after)
    }

    fn want_link(&mut self) {
        let reason =
            [Reason::Call { healing: true }, Reason::Call { healing: false }, Reason::Initialize];
        let reason = reason[self.roll(3)];
        let retry_at = match &self.state.phase {
            Phase::Failed(failure) => Some(failure.retry_at),
            _ => None,
        };
        match self.state.link_wanted(reason, self.now) {
            Ok(LinkAction::Use(link)) => {
                assert!(self.state.is_current(link.generation), "a dead link")
            }
            Ok(LinkAction::Wait(attempt)) => {
                assert!(!attempt.initialized(), "waits for what is over")
            }
            Ok(LinkAction::Negotiate(attempt, not_before)) => {
                assert!(retry_at.is_none_or(|at| not_before >= at), "the backoff was undercut");
                assert!(not_before <= self.now + LONGEST_RETRY_AFTER, "an unbounded wait");
                let heals = retry_at.is_some() && self.state.last_link.is_some();
                assert!(!heals || reason != Reason::Call { healing: false });
                self.attempts.push(attempt);
            }
            Err(_) => assert!(self.was_closed || retry_at.is_some(), "refused without a cause"),
        }
    }

    fn step(&mut self) {
        let (now, before) = (self.now, self.state.generation);
        match self.roll(100) {
            0..25 => self.want_link(),
            25..45 => {
                let was_up = self.state.is_up(before);
                match self.state.start_wanted() {
                    Ok(Start::New(new)) => assert!(!was_up && new == before + 1),
                    Ok(Start::Running(same)) => assert!(was_up && same == before),
                    Err(_) => assert!(self.was_closed),
                }
            }
            45..68 => {
                let outcome =
                    if self.roll(3) > 0 { Ok(self.link(true)) } else { Err(self.error()) };
                let age = usize::from(self.roll(5) == 0);
                if let Some(attempt) = self.attempts.iter().rev().nth(age) {
                    self.state.negotiated(attempt, outcome, now);
                }
            }
            68..78 => {
                let (generation, cause) = (self.generation(), self.error());
                if self.state.lost(generation, cause, now) {
                    assert!(generation == before && self.losses.insert(generation), "old news");
                }
            }
            78..82 => {
                let (age, cause) = (self.roll(2), self.error());
                if let Some(link) = self.links.iter().rev().nth(age) {
                    self.state.version_refused(link, cause, now);
                }
            }
            82..85 => {
                let link = self.link(false);
                self.state.linked(link, now);
            }
            85..92 => self.state.live_link().into_iter().for_each(|link| link.note_success("ping")),
            92..99 => self.now = now + Duration::from_millis(self.roll(8000) as u64),
            _ => assert_eq!(self.state.closed(), !std::mem::replace(&mut self.was_closed, true)),
        }
        self.links.extend(self.state.live_link().cloned());
        self.links.dedup_by(|a, b| Arc::ptr_eq(a, b));
    }

    fn check(&self) {
        let open = Vec::from_iter(self.attempts.iter().filter(|attempt| !attempt.initialized()));
        match &self.state.phase {
            Phase::Negotiating(only) => assert!(open.len() == 1 && Arc::ptr_eq(open[0], only)),
            _ => assert!(open.is_empty(), "somebody waits for a negotiation that is over"),
        }
        if let Some(link) = self.state.live_link() {
            assert!(self.state.is_up(link.generation), "ready on a transport that is down");
            assert!(Arc::ptr_eq(link, self.state.last_link().unwrap()));
        }
        assert_eq!(matches!(self.state.phase, Phase::Closed), self.was_closed);
    }
}

#[test]
fn random_events_keep_the_invariants() {
    let seed: u64 = std::env::var("STRESS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut visited = BTreeSet::new();
    for number in 0..500 {
        let (attempts, links, losses) = Default::default();
        let (state, now, dice) = (ConnectionState::new(), Instant::now(), (seed << 32 | number, 0));
        let mut walk = Walk { state, now, dice, attempts, links, losses, was_closed: false };
        for _ in 0..200 {
            walk.step();
            walk.check();
            let phase = match walk.state.phase {
                Phase::Idle => "idle",
                Phase::Negotiating(_) => "negotiating",
                Phase::Ready(_) => "ready",
                Phase::Failed(_) => "failed",
                Phase::Closed => "closed",
            };
            visited.insert((phase, walk.state.transport == TransportState::Up));
        }
    }
    // Every pair but "ready" on a transport that is down.
    assert_eq!(visited.len(), 9, "{visited:?}");
}
