//! Remembers which tasks the server has announced a change of, so that no poll waits for nothing.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::protocol::{Notification, NotificationKind, TaskStatus, method};
use crate::util::lock;

/// A notice can come before its task's id is known to the caller, so the latest are kept.
const KEPT: usize = 256;

#[derive(Default)]
pub(super) struct TaskNotices {
    /// Each task's id, after a number that counts the notices.
    latest: Mutex<VecDeque<(u64, String)>>,
    arrived: Notify,
}

impl TaskNotices {
    pub fn notified(&self, notification: &Notification) {
        // While a task only works, the server's interval holds however much it reports.
        if matches!(notification.method(), method::TASK_STATUS | method::TASK_CHANGED)
            && let NotificationKind::Task(task) = notification.kind()
            && task.status != TaskStatus::Working
        {
            let mut latest = lock(&self.latest);
            let number = latest.back().map_or(1, |(number, _)| number + 1);
            if latest.len() == KEPT {
                latest.pop_front();
            }
            latest.push_back((number, task.task_id));
            self.arrived.notify_waiters();
        }
    }

    /// Waits for a notice about `task` whose number is above `seen`, and returns that number.
    pub async fn after(&self, seen: u64, task: &str) -> u64 {
        loop {
            let arrived = self.arrived.notified();
            let newest = lock(&self.latest).iter().rfind(|(_, id)| id == task).map(|it| it.0);
            match newest.filter(|number| *number > seen) {
                Some(number) => return number,
                None => arrived.await,
            }
        }
    }
}
