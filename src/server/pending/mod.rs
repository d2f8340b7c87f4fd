//! Work that outlives one request: input rounds and tasks. This file stops all work at a shutdown,
//! in two steps: first no new work is taken, and then what is left is dropped.

pub mod job;
pub mod request_state;
pub mod rounds;
pub mod tasks;

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::util::lock;

/// How long cancelled work gets to end. A handler that blocks its thread can hold it up.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

/// All that a server starts up to its next shutdown.
#[derive(Clone, Default)]
pub struct Lifetime {
    /// Cancelled when no new work is to be taken.
    pub draining: CancellationToken,
    /// Cancelled when all work is to be dropped.
    pub stopped: CancellationToken,
    /// Requests and connections, which get time to finish.
    pub requests: TaskTracker,
    /// Work that has no end of its own, which is waited for only once it is stopped.
    background: TaskTracker,
}

impl Lifetime {
    pub fn spawn_background(
        &self,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let work = self.stopped.clone().run_until_cancelled_owned(work);
        AbortOnDropHandle::new(self.background.spawn(async {
            work.await;
        }))
    }

    /// One that can also be drained on its own.
    pub fn child(&self) -> Self {
        Self { draining: self.draining.child_token(), ..self.clone() }
    }

    async fn end(&self, grace: Duration) {
        // Work stops even if this future is dropped.
        let stop = self.stopped.drop_guard_ref();
        self.draining.cancel();
        self.requests.close();
        self.background.close();
        let _ = timeout(grace, self.requests.wait()).await;
        drop(stop);
        let ended = async { tokio::join!(self.requests.wait(), self.background.wait()) };
        let _ = timeout(CANCEL_GRACE, ended).await;
    }

    fn has_ended(&self) -> bool {
        self.stopped.is_cancelled() && self.requests.is_empty() && self.background.is_empty()
    }
}

#[derive(Default)]
pub struct Shutdown(Mutex<Lifetimes>);

#[derive(Default)]
struct Lifetimes {
    current: Lifetime,
    ending: Vec<Lifetime>,
}

impl Shutdown {
    pub fn lifetime(&self) -> Lifetime {
        lock(&self.0).current.clone()
    }

    /// Ends the lifetimes given out so far, including those that another call is ending.
    pub async fn run(&self, grace: Duration) {
        let ending = {
            let mut state = lock(&self.0);
            let current = std::mem::take(&mut state.current);
            state.ending.retain(|lifetime| !lifetime.has_ended());
            state.ending.push(current);
            state.ending.clone()
        };
        futures::future::join_all(ending.iter().map(|lifetime| lifetime.end(grace))).await;
    }
}
