//! Small tools for locks, tasks and waiting that every layer uses.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// Locks a mutex. None guards state that a caller's panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a caller's callback, so that a panic in it cannot take the connection down.
pub(crate) fn contain(callback: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(callback)).is_err() {
        tracing::error!("a callback panicked");
    }
}

/// Adds a duration that a caller or a server chose, and which may therefore be absurdly long.
pub(crate) fn later(start: Instant, wait: Duration) -> Instant {
    const DECADE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    start + wait.min(DECADE)
}

/// Callbacks that can be added at any time, even by one of themselves.
pub(crate) struct Callbacks<T>(Mutex<Option<Arc<[Callback<T>]>>>);

pub(crate) type Callback<T> = Arc<dyn Fn(&T) + Send + Sync>;

impl<T> Callbacks<T> {
    pub fn add(&self, callback: Callback<T>) {
        let mut list = lock(&self.0);
        *list =
            Some(list.as_deref().unwrap_or_default().iter().cloned().chain([callback]).collect());
    }

    /// Runs those that are there now, in the order added, with no lock held.
    pub fn call(&self, value: &T) {
        let snapshot = lock(&self.0).clone();
        snapshot.as_deref().unwrap_or_default().iter().for_each(|call| contain(|| call(value)));
    }

    pub fn clear(&self) {
        let _dropped_unlocked = lock(&self.0).take();
    }
}

impl<T> Default for Callbacks<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

/// Starts a task that ends when its handle is dropped.
pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(spawn_on(&Handle::current(), task))
}

/// Boxes the task, since tokio copies a future many times over, and has code for each type of one.
pub(crate) fn spawn_on(
    runtime: &Handle,
    task: impl Future<Output = ()> + Send + 'static,
) -> JoinHandle<()> {
    runtime.spawn(task.boxed())
}

/// Runs a closure when dropped, unless it was disarmed. This is how a dropped future cleans up.
pub(crate) struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> OnDrop<F> {
    pub fn new(action: F) -> Self {
        Self(Some(action))
    }

    pub fn disarm(mut self) {
        self.0 = None;
    }
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
