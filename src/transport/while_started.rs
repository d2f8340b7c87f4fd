use std::sync::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::util::lock;

/// Holds what a transport has only between `start` and `close`.
pub(super) struct WhileStarted<T>(Mutex<Option<T>>);

impl<T> WhileStarted<T> {
    /// Takes something from the value, under a lock, or fails as a request that never left.
    pub fn get<U>(&self, pick: impl FnOnce(&mut T) -> U) -> Result<U> {
        lock(&self.0).as_mut().map(pick).ok_or_else(|| {
            Error::new(ErrorKind::ConnectionLost, "the transport is not started")
                .with_may_have_run(false)
        })
    }

    pub fn cloned(&self) -> Option<T>
    where
        T: Clone,
    {
        lock(&self.0).clone()
    }

    pub fn set(&self, value: T) {
        let _old = lock(&self.0).replace(value);
    }

    pub fn take(&self) -> Option<T> {
        lock(&self.0).take()
    }
}

impl<T> Default for WhileStarted<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}
