//! One pager for every listing.

use std::collections::HashSet;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Stream};
use serde::de::DeserializeOwned;

use super::scope::Scope;
use super::{Call, Client};
use crate::connection::{Link, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::RpcError;

pub(super) trait Page: DeserializeOwned + Send + 'static {
    type Item: Send;
    const METHOD: &'static str;

    fn parts(&mut self) -> (&mut Vec<Self::Item>, &mut Option<String>);

    fn ttl_ms(&self) -> Option<u64>;

    /// Sees each page before the caller does.
    fn admit(&mut self, _scope: &Scope, _link: &Link) {}
}

/// A page's items, and the cursor of the next page.
type Batch<T> = (Vec<T>, Option<String>);

impl Scope {
    pub async fn page<P: Page>(&self, cursor: Option<String>, fresh: bool) -> Result<P> {
        let link = self.link().await?;
        link.require(P::METHOD)?;
        let request =
            cursor.iter().fold(Request::new(P::METHOD), |r, cursor| r.with("cursor", cursor));
        let mut page = self.cached((P::METHOD, cursor), request, fresh, P::ttl_ms).await?;
        page.parts().1.take_if(|cursor| !link.era.continues(cursor));
        page.admit(self, &link);
        Ok(page)
    }

    async fn batch<P: Page>(&self, cursor: Option<String>, fresh: bool) -> Result<Batch<P::Item>> {
        let mut page: P = self.page(cursor, fresh).await?;
        let (items, next) = page.parts();
        Ok((std::mem::take(items), next.take()))
    }

    /// Follows every page, and starts again, once, if a cursor has gone stale.
    pub async fn all_pages<P: Page>(&self, mut fresh: bool) -> Result<Vec<P::Item>> {
        let limit = self.connection().settings.max_pages;
        let (mut all, mut cursor, mut trail) = (Vec::new(), None, Trail::new(limit));
        let mut restarted = false;
        loop {
            let giver = self.connection().last_link().filter(|_| cursor.is_some());
            let batch = self.batch::<P>(cursor.take(), fresh).await;
            // A cursor is good only for the session that gave it.
            let healed = giver.zip(self.connection().last_link());
            let healed = healed.is_some_and(|(giver, now)| !Arc::ptr_eq(&giver, &now));
            // A cached page may point to one that is no more.
            let refused = batch.as_ref().is_err_and(|e| e.has_code(RpcError::INVALID_PARAMS));
            if !restarted && (healed || refused && !fresh && self.core.cache.forget(P::METHOD)) {
                (all, trail, fresh, restarted) = (Vec::new(), Trail::new(limit), true, true);
                continue;
            }
            let (mut items, next) = batch?;
            if all.is_empty() {
                all = items
            } else {
                all.append(&mut items)
            }
            match next {
                Some(next) => cursor = Some(trail.follow(next)?),
                None => return Ok(all),
            }
        }
    }
}

/// The cursors that a listing has followed.
struct Trail {
    seen: HashSet<String>,
    limit: usize,
}

impl Trail {
    fn new(limit: usize) -> Self {
        Self { seen: HashSet::new(), limit }
    }

    fn follow(&mut self, cursor: String) -> Result<String> {
        if !self.seen.insert(cursor.clone()) {
            let message = "the server repeated a cursor, so the listing would never end";
            Err(Error::new(ErrorKind::InvalidResponse, message))
        } else if self.seen.len() >= self.limit {
            let message = format!("the listing has over {} pages (max_pages)", self.limit);
            Err(Error::new(ErrorKind::Limit, message))
        } else {
            Ok(cursor)
        }
    }
}

/// A listing as a [`Stream`], which fetches each page only when its items are wanted. An error is
/// yielded once, and ends it.
///
/// ```no_run
/// use mcp_dial::futures::TryStreamExt;
///
/// # async fn run(client: mcp_dial::Client) -> mcp_dial::Result<()> {
/// let mut tools = client.iter_tools();
/// while let Some(tool) = tools.try_next().await? {
///     println!("{}", tool.name);
/// }
/// # Ok(()) }
/// ```
#[must_use = "a stream does nothing until it is polled"]
pub struct Items<T> {
    client: Client,
    method: &'static str,
    fetch: fn(&Client, Option<String>) -> Call<Batch<T>>,
    items: std::vec::IntoIter<T>,
    next_page: Option<Call<Batch<T>>>,
    trail: Trail,
}

impl<T: Send> Items<T> {
    pub(super) fn new<P: Page<Item = T>>(client: &Client) -> Self {
        let fetch = |client: &Client, cursor| {
            client.call(P::METHOD, async |scope| scope.batch::<P>(cursor, false).await)
        };
        Self {
            client: client.clone(),
            method: P::METHOD,
            fetch,
            items: Vec::new().into_iter(),
            next_page: Some(fetch(client, None)),
            trail: Trail::new(client.core.connection.settings.max_pages),
        }
    }
}

impl<T> Items<T> {
    /// Starts at the page that a `next_cursor` points to.
    pub fn starting_at(self, cursor: impl Into<String>) -> Self {
        let next_page = Some((self.fetch)(&self.client, Some(cursor.into())));
        Self { next_page, items: Vec::new().into_iter(), ..self }
    }
}

impl<T> Unpin for Items<T> {}

impl<T> Stream for Items<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        loop {
            if let Some(item) = self.items.next() {
                return Poll::Ready(Some(Ok(item)));
            }
            let Some(page) = &mut self.next_page else { return Poll::Ready(None) };
            let batch = ready!(page.poll_unpin(cx));
            self.next_page = None;
            let (items, next) = batch?;
            self.items = items.into_iter();
            self.next_page = next.map(|next| match self.trail.follow(next) {
                Ok(cursor) => (self.fetch)(&self.client, Some(cursor)),
                Err(error) => Call::failed(error.during(self.method)),
            });
        }
    }
}

impl<T> fmt::Debug for Items<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").field("method", &self.method).finish_non_exhaustive()
    }
}
