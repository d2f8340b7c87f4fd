//! Changes as a stream that works in every revision and subscribes again after a break.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::{BoxStream, Stream, StreamExt};

use super::call::Call;
use super::client::Client;
use super::notifications::{Lagged, receive};
use super::steps::Plan;
use super::steps::watch::{Change, Running, WatchSlot, unacknowledged};
use crate::connection::Request;
use crate::error::Result;
use crate::protocol::{SubscriptionFilter, method};
use crate::runtime::AbortOnDropHandle;
use crate::util::lock;

impl Client {
    /// Subscribes to changes, and once the server is sending them, returns their stream. They
    /// reach the [`on_notification`](Self::on_notification) callbacks too.
    ///
    /// A temporary failure at the start, such as a 500, is tried up to four times. A reader that
    /// falls 256 changes behind gets [`Change::Missed`].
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
        let (client, slot) = (self.clone(), WatchSlot::default());
        let request = Request::new(method::LISTEN).with("notifications", &filter);
        self.request_call(Ok(request), Plan::Watch(slot.clone()), move |_, _| {
            let Running { changes, acknowledged, task } =
                lock(&slot).take().ok_or_else(unacknowledged)?;
            Ok(Watch { changes: receive(changes), acknowledged, _task: task, _client: client })
        })
    }
}

/// The [`Stream`] of [`Client::watch`]. Dropping it ends the subscription.
///
/// After a break it subscribes again by itself, and yields [`Change::Missed`]. An error that
/// is not temporary is yielded once, and ends it. Closing the client ends it too.
#[must_use = "dropping a watch ends it"]
pub struct Watch {
    changes: BoxStream<'static, Result<Result<Change>, Lagged>>,
    acknowledged: SubscriptionFilter,
    _task: AbortOnDropHandle<()>,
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
