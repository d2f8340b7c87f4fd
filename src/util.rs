//! Small tools for locks, tasks, waiting and names that every layer uses.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use url::{Host, Url};

use crate::runtime::{AbortOnDropHandle, Handle, Instant, JoinHandle};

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

/// Whether `url` names this machine, as `localhost` or by a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Eight digits that tell a shortened name from others that read alike. This is FNV-1a, since the
/// standard library's hashers may change between releases, and users store these names.
#[cfg(any(feature = "hub", feature = "model"))]
pub(crate) fn name_hash(name: &str) -> String {
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", name.bytes().fold(0x811c_9dc5, step))
}
