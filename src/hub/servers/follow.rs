//! Keeps the lists of one client current, and gets it back after a failure.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{FutureExt, pending, try_join3};
use tokio::time::{Instant, sleep, timeout};

use super::signals::{Losses, Signals, closed};
use super::supervise::Reporter;
use crate::backoff::Backoff;
use crate::error::{Error, ErrorKind, Result};
use crate::hub::lists::Part;
use crate::hub::lists::fetch::{List, Login, Ttl};
use crate::protocol::SubscriptionFilter;
use crate::{Change, Client};

/// Bounds the work that a server can cause by announcing changes without end.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(100);
/// How long slow prompts or resources may delay a server's tools.
const OTHER_LISTS_GRACE: Duration = Duration::from_secs(3);
const RETRIES: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// What is added to a list's `ttlMs`. It grows while the list stays the same.
const POLLS: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));

/// The TTL of the tools, the prompts and the resources.
pub(crate) type Ttls = [Ttl; 3];

pub(crate) struct Follower {
    pub reporter: Reporter,
    pub client: Client,
    pub signals: Arc<Signals>,
    pub losses: Losses,
    pub startup_timeout: Duration,
}

impl Follower {
    /// Connects, lists everything, and reports the server as ready.
    pub async fn list_all(&self, login: Login) -> Result<Ttls> {
        let began = Instant::now();
        // Later requests replace a lost connection only if the client's own settings allow it.
        if self.client.protocol_version().is_none() {
            self.within(self.startup_timeout, login.apply(self.client.initialize())).await?;
        }
        let left = self.startup_timeout.saturating_sub(began.elapsed());
        let tools = self.within(left, self.fetch(List::Tools, login));
        let other = async |list| {
            let listed = timeout(OTHER_LISTS_GRACE.min(left), self.fetch(list, Login::Never)).await;
            Ok(listed.ok().and_then(Result::ok))
        };
        let (tools, prompts, resources) =
            try_join3(tools, other(List::Prompts), other(List::Resources)).await?;

        let mut listing = self.reporter.listing();
        listing.instructions = self.client.instructions().map(Into::into);
        let ttls = [Some(tools), prompts, resources].map(|listed| {
            // A list that failed counts as expired, so `follow` asks for it again.
            let Some((part, ttl)) = listed else { return Some(Duration::ZERO) };
            listing.set(part);
            ttl
        });
        self.reporter.listed(listing, Some(&self.client));
        self.reporter.save_catalogue_soon();
        Ok(ttls)
    }

    /// Goes on from the outcome of `list_all`, until a failure that only a person can mend.
    pub async fn keep_up(&self, mut listed: Result<Ttls>) -> Result<Infallible> {
        let (mut retries, mut losses) = (RETRIES, self.losses.clone());
        loop {
            let [tools, prompts, resources] = match listed {
                Ok(ttls) => ttls,
                Err(error) => self.recover(error, &mut retries).await?,
            };
            let ready_since = Instant::now();
            // The subscription ends here too, or it would restart the server during a pause.
            listed = Err(tokio::select! {
                biased;
                loss = self.next_loss(&mut losses) => loss,
                Err(failure) = self.follow(List::Tools, tools) => failure,
                Err(failure) = self.follow(List::Prompts, prompts) => failure,
                Err(failure) = self.follow(List::Resources, resources) => failure,
                never = self.subscribe() => match never {},
            });
            retries.reset_if_healthy(ready_since.elapsed());
        }
    }

    async fn recover(&self, mut error: Error, retries: &mut Backoff) -> Result<Ttls> {
        while !matches!(error.kind(), ErrorKind::Unauthorized | ErrorKind::Closed) {
            let is_first_loss = retries.failures() == 0
                && self.client.protocol_version().is_some()
                && !self.client.is_initialized();
            let wait = retries.fail(error.retry_after());
            if is_first_loss {
                self.reporter.reconnecting();
            } else {
                self.reporter.failed(error);
                sleep(wait).await;
            }
            error = match self.list_all(Login::Never).await {
                Ok(ttls) => return Ok(ttls),
                Err(error) => error,
            };
        }
        Err(error)
    }

    /// Waits until the client is closed, or has lost a connection that no call has replaced.
    async fn next_loss(&self, losses: &mut Losses) -> Error {
        while losses.changed().await.is_ok() {
            if !self.client.is_initialized() {
                return losses.borrow().clone();
            }
            List::ALL.into_iter().for_each(|list| self.signals.mark_stale(list));
        }
        closed()
    }

    /// Lists again after each announced change, and after the TTL. Only the tools can fail a
    /// server.
    async fn follow(&self, list: List, mut ttl: Ttl) -> Result<Infallible> {
        let mut polls = POLLS;
        loop {
            let expired = match ttl {
                Some(ttl) => sleep(ttl.saturating_add(polls.fail(None))).left_future(),
                None => pending().right_future(),
            };
            tokio::select! {
                () = self.signals.stale(list) => {}
                () = expired => {}
            }
            ttl = match self.within(self.startup_timeout, self.fetch(list, Login::Never)).await {
                Ok((part, ttl)) => {
                    if self.report(list, part) {
                        polls.reset();
                    }
                    ttl
                }
                Err(error) if list == List::Tools => return Err(error),
                Err(error) => {
                    if polls.failures() <= 1 {
                        tracing::warn!(server = &*self.reporter.server, ?list, %error, "cannot list");
                    }
                    Some(error.retry_after().unwrap_or_default())
                }
            };
            sleep(BETWEEN_LISTINGS).await;
        }
    }

    /// Returns whether the list has changed.
    fn report(&self, list: List, part: Part) -> bool {
        let mut listing = self.reporter.listing();
        let has_changed = listing.set(part);
        // After a call has replaced a lost connection, this makes the server ready again.
        let is_back = list == List::Tools && !self.reporter.is_ready();
        if has_changed || is_back {
            listing.instructions = self.client.instructions().map(Into::into);
            self.reporter.listed(listing, is_back.then_some(&self.client));
        }
        has_changed
    }

    /// Has the server announce its changes. While it will not, each attempt is followed by a
    /// listing, so no change is lost.
    async fn subscribe(&self) -> Infallible {
        let mut retries = RETRIES;
        loop {
            let began = Instant::now();
            let Err(error) = self.hear_changes().await else { break };
            tracing::debug!(server = &*self.reporter.server, %error, "cannot watch for changes");
            if !error.is_retryable() && self.announced_lists().next().is_none() {
                break;
            }
            retries.reset_if_healthy(began.elapsed());
            sleep(retries.fail(error.retry_after())).await;
            self.announced_lists().for_each(|list| self.signals.mark_stale(list));
        }
        pending().await
    }

    async fn hear_changes(&self) -> Result<()> {
        let filter = SubscriptionFilter::new().tools().prompts().resources();
        let mut changes = self.client.watch(filter).unattended().await?;
        // A change may have come between the last listing and the subscription.
        self.announced_lists().for_each(|list| self.signals.mark_stale(list));
        while let Some(change) = changes.next().await {
            if matches!(change, Ok(Change::Missed) | Err(_)) {
                List::ALL.into_iter().for_each(|list| self.signals.mark_stale(list));
            }
            change?;
        }
        Ok(())
    }

    fn announced_lists(&self) -> impl Iterator<Item = List> {
        List::ALL.into_iter().filter(|list| list.is_announced(&self.client) == Some(true))
    }

    async fn fetch(&self, list: List, login: Login) -> Result<(Part, Ttl)> {
        // Boxed, since it is large and each server's task has room for six of them.
        Box::pin(list.fetch(&self.reporter.server, &self.client, login)).await
    }

    async fn within<T>(&self, time: Duration, step: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(time, step).await.map_err(|_| {
            let message = format!("not ready within {:?} (startup_timeout)", self.startup_timeout);
            self.client.explain_timeout(Error::new(ErrorKind::Timeout, message))
        })?
    }
}
