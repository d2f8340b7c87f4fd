//! A listing as a stream.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Stream};

use super::call::Call;
use super::client::Client;
use super::scope::Scope;
use super::steps::listing::{Batch, Cursor, Page, Pager, SeenCursors};
use super::steps::{Plan, perform};
use crate::error::Result;

/// The pager for a listing that the caller asked for.
pub(super) fn pager(scope: &Scope) -> Pager<'_> {
    Pager {
        scope,
        fetch: |scope, request, fresh| perform(scope, request, Plan::Cached { fresh }).boxed(),
        is_intercepted: !scope.core.interceptors.is_empty(),
    }
}

/// A listing as a [`Stream`], which fetches each page only when its items are wanted. An error is
/// yielded once, and ends it. That includes a connection that is replaced between two pages, since
/// the new one may order the items differently.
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
    fetch: fn(&Client, Option<Cursor>) -> Call<Batch<T>>,
    items: std::vec::IntoIter<T>,
    next_page: Option<Call<Batch<T>>>,
    cursors: SeenCursors,
}

impl<T: Send> Items<T> {
    pub(super) fn new<P: Page<Item = T>>(client: &Client) -> Self {
        let fetch = |client: &Client, cursor| {
            client.new_call(P::METHOD, async |scope| {
                let page = pager(&scope).batch::<P>(cursor, false).await;
                page.inspect_err(|e| _ = pager(&scope).forget_if_refused::<P>(e))
            })
        };
        Self {
            client: client.clone(),
            method: P::METHOD,
            fetch,
            items: Vec::new().into_iter(),
            next_page: Some(fetch(client, None)),
            cursors: SeenCursors::new(client.core.connection.settings().max_pages),
        }
    }
}

impl<T> Items<T> {
    /// Starts at the page that a `next_cursor` points to.
    pub fn starting_at(self, cursor: impl Into<String>) -> Self {
        let next_page = Some((self.fetch)(&self.client, Some(cursor.into().into())));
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
            self.next_page = next.map(|next| match self.cursors.follow(next) {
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
