//! Stopping in two steps: first no new work, then no work at all.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use crate::util::lock;

/// How long cancelled work gets to unwind. A peer that has stopped reading can hold it up.
const UNWINDING: Duration = Duration::from_secs(1);

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    Serving,
    Draining,
    Stopped,
}

#[derive(Default)]
pub struct Shutdown(Mutex<watch::Sender<Phase>>);

/// The time up to the next shutdown, for a service that may outlive it and so cannot hold a signal.
#[derive(Clone)]
pub struct Term(watch::Sender<Phase>);

/// Tells work when to stop. A shutdown waits for every clone to be dropped.
#[derive(Clone)]
pub struct Signal(watch::Receiver<Phase>);

impl Shutdown {
    pub fn signal(&self) -> Signal {
        Signal(lock(&self.0).subscribe())
    }

    pub fn term(&self) -> Term {
        Term(lock(&self.0).clone())
    }

    /// Stops the holders of the signals given out so far. Later signals are not affected.
    pub async fn run(&self, grace: Duration) {
        let phase = std::mem::take(&mut *lock(&self.0));
        for (next, patience) in [(Phase::Draining, grace), (Phase::Stopped, UNWINDING)] {
            phase.send_replace(next);
            let _ = timeout(patience, phase.closed()).await;
        }
    }
}

impl Term {
    pub fn signal(&self) -> Signal {
        Signal(self.0.subscribe())
    }

    pub fn is_over(&self) -> bool {
        *self.0.borrow() != Phase::Serving
    }
}

// If the other end is dropped, both waits end too.
impl Signal {
    pub async fn draining(mut self) {
        let _ = self.0.wait_for(|phase| *phase != Phase::Serving).await;
    }

    pub async fn stopped(mut self) {
        let _ = self.0.wait_for(|phase| *phase == Phase::Stopped).await;
    }
}
