//! Changes as a stream that works in both eras and heals itself.

use std::fmt;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures::stream::{BoxStream, Stream, StreamExt};
use tokio::sync::{broadcast, oneshot};
use tokio::time::{Instant, sleep};

use super::listen::unacknowledged;
use super::notifications::receive;
use super::scope::Scope;
use super::{Call, Client, Lagged};
use crate::connection::{CallOptions, Tap};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{NotificationKind, SubscriptionFilter, Task, method};
use crate::util::{Background, HEALTHY, backoff, lock};

/// How many unread changes are kept, before they become one [`Change::Missed`].
const BACKLOG: usize = 256;

/// Something that changed on the server.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources.
    Resources,
    /// The resource with this URI.
    Resource(String),
    /// A task, which is now in this state.
    Task(Box<Task>),
    /// Changes may have been missed, since the connection broke or the reader fell behind. The
    /// watch is running again, so read anew whatever you depend on.
    Missed,
}

impl Client {
    /// Subscribes to changes, and once the server is sending them, returns their stream. They
    /// reach the [`on_notification`](Self::on_notification) callbacks too.
    ///
    /// ```no_run
    /// use mcp_dial::futures::TryStreamExt;
    /// use mcp_dial::protocol::SubscriptionFilter;
    ///
    /// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
    /// let mut changes = client.watch(SubscriptionFilter::new().tools()).await?;
    /// while changes.try_next().await?.is_some() {
    ///     println!("now {} tools", client.list_tools().await?.len());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn watch(&self, filter: SubscriptionFilter) -> Call<Watch> {
        let client = self.clone();
        self.call(method::LISTEN, async move |scope| {
            // The call's timeout is for subscribing. Its identity is for the whole watch.
            let CallOptions { headers, meta, .. } = &scope.caller.options;
            let (headers, meta) = (headers.clone(), meta.clone());
            let caller = scope.connection().caller(CallOptions {
                headers,
                meta,
                unattended: scope.caller.options.unattended,
                ..CallOptions::new(method::LISTEN)
            });

            let (changes, receiver) = broadcast::channel(BACKLOG);
            let (begun, beginning) = oneshot::channel();
            let watcher = Watcher {
                filter,
                changes,
                begun: Mutex::new(Some(begun)),
                is_up: AtomicBool::new(false),
            };
            let scope = Scope { caller: caller.clone(), ..scope };
            let task = Background::spawn(Arc::new(watcher).run(scope));
            let acknowledged = beginning.await.unwrap_or_else(|_| Err(Error::closed()))?;
            caller.leave_unattended();
            Ok(Watch { changes: receive(receiver), acknowledged, _task: task, _client: client })
        })
    }
}

/// The [`Stream`] of [`Client::watch`]. Dropping it ends the subscription.
///
/// After a break it subscribes again by itself, and yields [`Change::Missed`]. An error that
/// waiting cannot mend is yielded once, and ends it. Closing the client ends it too.
#[must_use = "dropping a watch ends it"]
pub struct Watch {
    changes: BoxStream<'static, Result<Result<Change>, Lagged>>,
    acknowledged: SubscriptionFilter,
    _task: Background,
    _client: Client,
}

impl Watch {
    /// The part of the filter that the server agreed to at the start.
    pub fn acknowledged(&self) -> &SubscriptionFilter {
        &self.acknowledged
    }
}

impl Stream for Watch {
    type Item = Result<Change>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.changes.poll_next_unpin(cx).map(|item| Some(item?.unwrap_or(Ok(Change::Missed))))
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("acknowledged", &self.acknowledged).finish_non_exhaustive()
    }
}

struct Watcher {
    filter: SubscriptionFilter,
    changes: broadcast::Sender<Result<Change>>,
    /// Taken by the first acknowledgement, or by the failure to get one.
    begun: Mutex<Option<oneshot::Sender<Result<SubscriptionFilter>>>>,
    is_up: AtomicBool,
}

impl Watcher {
    async fn run(self: Arc<Self>, scope: Scope) {
        let outcome = scope.connection().run(&scope.caller, || self.keep_up(&scope)).await;
        let Err(error): Result<std::convert::Infallible> = outcome;
        if let Some(begun) = lock(&self.begun).take() {
            let _ = begun.send(Err(error));
        } else if error.kind() != ErrorKind::Closed {
            let _ = self.changes.send(Err(error));
        }
    }

    async fn keep_up(self: &Arc<Self>, scope: &Scope) -> Result<std::convert::Infallible> {
        let connection = scope.connection();
        let _subscribed = connection.keep_watching(&self.filter, &scope.caller);
        let (this, core) = (self.clone(), scope.core.clone());
        let tap: Tap = Arc::new(move |kind| {
            if matches!(kind, NotificationKind::Acknowledged(_)) {
                // Nothing was there to keep the cache true until now.
                core.forget_all();
            }
            this.hear(kind);
        });
        let mut failures = 0u32;
        loop {
            let began = Instant::now();
            let ended = connection.hear(&self.filter, tap.clone(), &scope.caller).await;
            let was_up = self.is_up.swap(false, Relaxed);
            let error = match ended {
                _ if lock(&self.begun).is_some() => {
                    return Err(ended.err().unwrap_or_else(unacknowledged));
                }
                Err(error) if !heals(&error, was_up) || !connection.settings.healing => {
                    return Err(error);
                }
                ended => ended.err(),
            };
            failures = if began.elapsed() < HEALTHY { failures.saturating_add(1) } else { 1 };
            sleep(backoff(failures).max(error.and_then(|e| e.retry_after()).unwrap_or_default()))
                .await;
        }
    }

    fn hear(&self, kind: NotificationKind) {
        let filter = &self.filter;
        let wanted = |flag: Option<bool>| flag == Some(true);
        let change = match kind {
            NotificationKind::Acknowledged(agreed) => {
                self.is_up.store(true, Relaxed);
                match lock(&self.begun).take() {
                    Some(begun) => return drop(begun.send(Ok(agreed))),
                    None => Change::Missed,
                }
            }
            NotificationKind::ToolListChanged if wanted(filter.tools_list_changed) => Change::Tools,
            NotificationKind::PromptListChanged if wanted(filter.prompts_list_changed) => {
                Change::Prompts
            }
            NotificationKind::ResourceListChanged if wanted(filter.resources_list_changed) => {
                Change::Resources
            }
            NotificationKind::ResourceUpdated(updated) if filter.covers(&updated.uri) => {
                Change::Resource(updated.uri)
            }
            NotificationKind::Task(task)
                if filter.task_ids.iter().flatten().any(|id| *id == task.task_id) =>
            {
                Change::Task(task)
            }
            _ => return,
        };
        let _ = self.changes.send(Ok(change));
    }
}

/// A server that is restarting answers in many ways, so only a clear refusal is final.
fn heals(error: &Error, was_up: bool) -> bool {
    use ErrorKind::*;
    was_up || error.is_retryable() || matches!(error.kind(), Http | InvalidResponse | Cancelled)
}
