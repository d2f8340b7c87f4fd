//! Keeps a subscription up in either era, in a task of its own.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures::stream::{self, StreamExt, TryStreamExt};
use scopeguard::guard;
use tokio::sync::{broadcast, oneshot};

use super::subscribe;
use crate::backoff::{Backoff, LONGEST_RETRY_AFTER};
use crate::client::scope::Scope;
use crate::connection::{AT_ONCE, CallOptions, Host, Link, Request, Tap};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{NotificationKind, SubscriptionFilter, Task, method};
use crate::runtime::{AbortOnDropHandle, Instant, sleep, timeout};
use crate::util::{lock, spawn};
use crate::wire::Response;

/// How many unread changes are kept, before they become one [`Change::Missed`].
const BACKLOG: usize = 256;

/// How often a fault of the server's may keep a watch from beginning, before its caller is told.
const FIRST_ATTEMPTS: u32 = 4;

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

/// Where [`begin`] leaves the watch, which is more than a response can carry.
pub(in crate::client) type WatchSlot = Arc<Mutex<Option<Running>>>;

pub(in crate::client) struct Running {
    pub changes: broadcast::Receiver<Result<Change>>,
    pub acknowledged: SubscriptionFilter,
    pub task: AbortOnDropHandle<()>,
}

pub(in crate::client) fn unacknowledged() -> Error {
    Error::new(ErrorKind::Cancelled, "the server ended the subscription before acknowledging it")
}

pub(super) async fn begin(scope: &Scope, request: Request, slot: WatchSlot) -> Result<Response> {
    // The call's timeout is for subscribing. Its identity is for the whole watch.
    let CallOptions { headers, meta, unattended, .. } = scope.call.options.clone();
    let options = CallOptions { headers, meta, unattended, ..CallOptions::new(method::LISTEN) };
    let call = scope.connection().new_call(options);

    let (sender, changes) = broadcast::channel(BACKLOG);
    let (begun, beginning) = oneshot::channel();
    let watcher = Watcher {
        scope: Scope::new(scope.core.clone(), call.clone()).for_its_user().await?,
        filter: request.params.get("notifications")?,
        request,
        changes: sender,
        begun: Mutex::new(Some(begun)),
        is_up: AtomicBool::new(false),
    };
    let task = spawn(Arc::new(watcher).run());
    let acknowledged = beginning.await.unwrap_or_else(|_| Err(Error::closed()))?;
    call.leave_unattended();
    let _replaced = lock(&slot).replace(Running { changes, acknowledged, task });
    Ok(Response::empty())
}

struct Watcher {
    scope: Scope,
    request: Request,
    filter: SubscriptionFilter,
    changes: broadcast::Sender<Result<Change>>,
    /// Taken by the first acknowledgement, or by the failure to get one.
    begun: Mutex<Option<oneshot::Sender<Result<SubscriptionFilter>>>>,
    is_up: AtomicBool,
}

impl Watcher {
    async fn run(self: Arc<Self>) {
        let Err(error) = self.scope.connection().run(&self.scope.call, || self.keep_up()).await;
        if let Some(begun) = lock(&self.begun).take() {
            let _ = begun.send(Err(error));
        } else if error.kind() != ErrorKind::Closed {
            let _ = self.changes.send(Err(error));
        }
    }

    async fn keep_up(self: &Arc<Self>) -> Result<Infallible> {
        let connection = self.scope.connection();
        connection.subscriptions().watch(self.scope.call.id, self.filter.uris());
        let _unwatch = guard((), |()| unwatch(&self.scope, self.filter.uris()));
        let mut backoff = Backoff::EAGER;
        loop {
            let began = Instant::now();
            let error = self.subscribe().await.err();
            let was_up = self.is_up.swap(false, Relaxed);
            backoff.reset_if_healthy(began.elapsed());
            let wait = backoff.fail(error.as_ref().and_then(Error::retry_after));
            if lock(&self.begun).is_some() {
                let error = error.unwrap_or_else(unacknowledged);
                let is_servers_fault = error.status().is_some() && error.may_pass();
                let is_brief = began.elapsed().max(wait) <= LONGEST_RETRY_AFTER / 2;
                if !(is_servers_fault && is_brief && backoff.failures() < FIRST_ATTEMPTS) {
                    return Err(error);
                }
            } else if let Some(error) = error
                && !(connection.settings().healing && heals(&error, was_up))
            {
                return Err(error);
            }
            sleep(wait).await;
        }
    }

    /// Has changes sent in the way of the server's era, until some may have been missed.
    async fn subscribe(self: &Arc<Self>) -> Result<()> {
        let this = self.clone();
        let tap: Tap = Arc::new(move |kind| this.hear(kind));
        let link = self.scope.link().await?;
        if link.has(method::LISTEN) {
            return subscribe::listen(&self.scope, self.request.clone(), tap).await.map(drop);
        }
        let (subscriptions, id) = (self.scope.connection().subscriptions(), self.scope.call.id);
        let gap = subscriptions.gaps.notified();
        subscriptions.tap_session(id, Some(tap));
        let _tapped = guard((), |()| subscriptions.tap_session(id, None));
        // Like a modern server, leave out what is not on offer instead of failing.
        let agreed = link.offered_part(&self.filter);
        self.subscribe_in_session(&link, agreed.uris()).await?;
        self.hear(NotificationKind::Acknowledged(agreed));
        gap.await;
        Ok(())
    }

    async fn subscribe_in_session(&self, link: &Link, uris: &[String]) -> Result<()> {
        if uris.is_empty() {
            // Any answer shows that the session is alive, or else has it healed.
            let error = self.scope.send(&link.era.ping()).await.err();
            return error.filter(|error| error.kind() != ErrorKind::Rpc).map_or(Ok(()), Err);
        }
        let requests =
            Vec::from_iter(uris.iter().map(|uri| Request::about(method::SUBSCRIBE, uri)));
        let send = |request: Request| async move { self.scope.send(&request).await.map(drop) };
        stream::iter(requests).map(Ok).try_for_each_concurrent(AT_ONCE, send).await
    }

    fn hear(&self, kind: NotificationKind) {
        let (filter, subscriptions) = (&self.filter, self.scope.connection().subscriptions());
        let wanted = |flag: Option<bool>| flag == Some(true);
        let change = match kind {
            NotificationKind::Acknowledged(agreed) => {
                // Clear the cache: changes before subscribing were missed.
                self.scope.core.report_gap();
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
            NotificationKind::ResourceUpdated(updated)
                if subscriptions.is_watched_by(self.scope.call.id, &updated.uri) =>
            {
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
    was_up || error.may_pass() || matches!(error.kind(), Http | InvalidResponse | Cancelled)
}

/// Unsubscribes in the background, a few resources at a time and within one limit.
fn unwatch(scope: &Scope, uris: &[String]) {
    let connection = scope.connection();
    connection.subscriptions().unwatch(scope.call.id, uris);
    let link = connection.live_link().filter(|link| link.has(method::UNSUBSCRIBE));
    if !uris.is_empty() && link.is_some_and(|link| link.offers_subscriptions()) {
        let (scope, uris) = (scope.clone(), stream::iter(uris.to_vec()));
        let limit = connection.settings().request_timeout;
        connection.clean_up(async move {
            let all = uris.for_each_concurrent(AT_ONCE, |uri| unsubscribe(&scope, uri));
            let _ = timeout(limit, all).await;
        });
    }
}

/// Unsubscribes from a resource, unless somebody wants it.
async fn unsubscribe(scope: &Scope, uri: String) {
    let connection = scope.connection();
    if connection.subscriptions().wants(&uri) {
        return;
    }
    connection.send_quietly(&Request::about(method::UNSUBSCRIBE, &uri), &scope.call).await;
    // A subscription that was made meanwhile may have reached the server first.
    if connection.subscriptions().wants(&uri) {
        connection.send_quietly(&Request::about(method::SUBSCRIBE, &uri), &scope.call).await;
        connection.report_gap();
    }
}
