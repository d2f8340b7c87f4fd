//! Work that a dropped future leaves behind, such as telling the server to stop.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::runtime::{Handle, timeout};
use crate::util::{lock, spawn_on};

/// How long closing waits for work that is under way.
pub(super) const CLOSE_GRACE: Duration = Duration::from_secs(1);

/// How many messages are sent in the background at once. Over HTTP each takes a socket.
const MAX_SENDING: usize = 32;

#[derive(Default)]
pub(super) struct CleanupTasks {
    /// Where to run them when something is dropped outside any runtime.
    home: Mutex<Option<Handle>>,
    /// Made for the first task, which many clients never have.
    tasks: OnceLock<Arc<Tasks>>,
}

struct Tasks {
    tracker: TaskTracker,
    stop: CancellationToken,
    sending: Semaphore,
}

impl CleanupTasks {
    pub fn remember_runtime(&self) {
        *lock(&self.home) = Handle::try_current().ok();
    }

    /// `None` if the connection was never started.
    pub fn runtime(&self) -> Option<Handle> {
        let home = lock(&self.home).clone()?;
        Some(Handle::try_current().unwrap_or(home))
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let Some(runtime) = self.runtime() else { return };
        let Tasks { tracker, stop, .. } = &**self.tasks();
        let stop = stop.clone();
        let work = async move { stop.run_until_cancelled(work).await.unwrap_or_default() };
        spawn_on(&runtime, tracker.track_future(work));
    }

    /// Runs `send` once few enough others are running.
    pub async fn in_turn<T>(&self, send: impl Future<Output = T>) -> T {
        let _turn = self.tasks().sending.acquire().await;
        send.await
    }

    /// Gives them a moment to finish, and ends the rest.
    pub async fn finish(&self) {
        if let Some(tasks) = self.tasks.get() {
            tasks.tracker.close();
            let _ = timeout(CLOSE_GRACE, tasks.tracker.wait()).await;
            tasks.stop.cancel();
        }
    }

    fn tasks(&self) -> &Arc<Tasks> {
        self.tasks.get_or_init(|| {
            let (tracker, stop) = Default::default();
            Arc::new(Tasks { tracker, stop, sending: Semaphore::new(MAX_SENDING) })
        })
    }
}
