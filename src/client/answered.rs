//! Which input requests of a task have been answered.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use crate::util::lock;

type Keys = tokio::sync::Mutex<HashSet<String>>;

/// The keys of a task's input requests that have been answered. Whoever is asking holds the lock.
pub(super) type AnsweredKeys = Arc<Keys>;

/// Shares those keys among all who wait for the same task, so that the handler gets each once.
#[derive(Default)]
pub(super) struct Answered(Mutex<HashMap<String, Weak<Keys>>>);

impl Answered {
    pub fn of(&self, task: &str) -> AnsweredKeys {
        let mut tasks = lock(&self.0);
        tasks.get(task).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Sweeping only when the map would grow keeps the cost per task constant.
            if tasks.len() == tasks.capacity() {
                tasks.retain(|_, keys| keys.strong_count() > 0);
                let alive = tasks.len();
                tasks.reserve(alive);
            }
            let keys = AnsweredKeys::default();
            tasks.insert(task.to_owned(), Arc::downgrade(&keys));
            keys
        })
    }
}
