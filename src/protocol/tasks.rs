use std::collections::BTreeMap;
use std::time::Duration;

use super::{ExactObject, InputRequest, RawJson, RpcError, json};

object! {
    /// The state of a long-running call: a 2025-11-25 task, or one of the
    /// `io.modelcontextprotocol/tasks` extension.
    Task {
        /// The id to ask for it by. Another client with the same authorization can use it too.
        task_id: String,
        /// How far it has come.
        status: TaskStatus,
    } optional {
        /// The same in words.
        status_message: String,
        /// When it began, in ISO 8601.
        created_at: String,
        /// When it last changed, in ISO 8601.
        last_updated_at: String,
        /// What it is waiting for (the extension only).
        input_requests: BTreeMap<String, InputRequest>,
        /// What it gave (the extension only). `Client::task_result` works in both dialects.
        result: RawJson,
        /// Why it failed (the extension only).
        error: RpcError,
        /// Metadata.
        #[serde(rename = "_meta")]
        meta: ExactObject,
    }
}

impl Task {
    /// For how long after its creation the server keeps it. `None` is without limit.
    pub fn ttl(&self) -> Option<Duration> {
        self.millis(["ttlMs", "ttl"])
    }

    /// How long the server wants callers to wait between polls.
    pub fn poll_interval(&self) -> Option<Duration> {
        self.millis(["pollIntervalMs", "pollInterval"])
    }

    // The dialects spell these differently. Left in `extra`, they are written back as they came.
    fn millis(&self, spellings: [&str; 2]) -> Option<Duration> {
        let number = spellings.iter().find_map(|key| self.extra.get(*key)?.as_number())?;
        json::as_count(number).map(Duration::from_millis)
    }
}

open_enum! {
    /// How far a task has come.
    TaskStatus {
        /// It is running.
        Working = "working",
        /// It waits for an answer from the client.
        InputRequired = "input_required",
        /// It has a result.
        Completed = "completed",
        /// It failed.
        Failed = "failed",
        /// It was cancelled.
        Cancelled = "cancelled",
    }
}

impl TaskStatus {
    /// Whether the task is over.
    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

page! {
    /// One page of tasks.
    ListTasksResult { tasks: Task }
}
