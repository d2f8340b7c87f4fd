//! Work that a dropped future leaves behind, such as telling the server to stop.

use std::sync::Mutex;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::util::lock;

/// How long closing waits for work that is under way.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Chores {
    /// Where to run them when something is dropped outside any runtime.
    home: Mutex<Option<Handle>>,
    running: Mutex<Option<JoinSet<()>>>,
}

impl Chores {
    pub fn remember_runtime(&self) {
        *lock(&self.home) = Handle::try_current().ok();
    }

    /// `None` if the connection was never started.
    pub fn runtime(&self) -> Option<Handle> {
        let home = lock(&self.home).clone()?;
        Some(Handle::try_current().unwrap_or(home))
    }

    pub fn spawn(&self, chore: impl Future<Output = ()> + Send + 'static) {
        let Some(runtime) = self.runtime() else { return };
        let mut running = lock(&self.running);
        let running = running.get_or_insert_default();
        while running.try_join_next().is_some() {}
        running.spawn_on(chore, &runtime);
    }

    /// Gives them a moment to finish, and ends the rest.
    pub async fn finish(&self) {
        let Some(mut running) = lock(&self.running).take() else { return };
        let all = async { while running.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(PATIENCE, all).await;
    }
}
