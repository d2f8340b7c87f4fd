//! Hearing notifications and losses, by callback or as a stream.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::broadcast::{self, error::RecvError};

use super::client::Client;
use crate::error::Error;
use crate::protocol::Notification;

impl Client {
    /// Calls `callback` for each notification, in the order of arrival. One that was sent before a
    /// response has been delivered by the time that its call returns.
    ///
    /// Callbacks run in the order added, on the task that reads from the server, so keep them
    /// brief. A panic in one is contained. A 2026-07-28 server sends changes only while a
    /// [`watch`](Self::watch) or [`listen`](Self::listen) is running.
    ///
    /// ```no_run
    /// # use mcp_dial::protocol::NotificationKind;
    /// # fn run(client: mcp_dial::Client) {
    /// client.on_notification(|notification| {
    ///     if let NotificationKind::Log(line) = notification.kind() {
    ///         eprintln!("{}: {}", line.level, line.data);
    ///     }
    /// });
    /// # }
    /// ```
    #[doc(alias = "OnNotification")]
    pub fn on_notification(&self, callback: impl Fn(&Notification) + Send + Sync + 'static) {
        self.core.listeners.add(Arc::new(callback));
    }

    /// The notifications from now on, as a stream. It ends when the client closes.
    pub fn notifications(&self) -> Notifications {
        Notifications(receive(self.core.listeners.subscribe()))
    }

    /// Calls `callback` once for each loss of the session, the stream or the child, with the cause.
    /// Stateless HTTP has no connection to lose, and closing is no loss.
    #[doc(alias = "OnConnectionLost")]
    pub fn on_connection_lost(&self, callback: impl Fn(&Error) + Send + Sync + 'static) {
        self.core.listeners.on_lost.add(Arc::new(callback));
    }
}

pub(super) fn receive<T: Clone + Send + 'static>(
    receiver: broadcast::Receiver<T>,
) -> BoxStream<'static, Result<T, Lagged>> {
    let next = async |mut receiver: broadcast::Receiver<T>| match receiver.recv().await {
        Ok(item) => Some((Ok(item), receiver)),
        Err(RecvError::Lagged(skipped)) => Some((Err(Lagged { skipped }), receiver)),
        Err(RecvError::Closed) => None,
    };
    stream::unfold(receiver, next).fuse().boxed()
}

/// The [`Stream`] of [`Client::notifications`]. It holds up to 1,024 unread ones, and then drops
/// the oldest and says so.
#[must_use = "a stream does nothing until it is polled"]
pub struct Notifications(BoxStream<'static, Result<Notification, Lagged>>);

impl Stream for Notifications {
    type Item = Result<Notification, Lagged>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Notifications {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notifications").finish_non_exhaustive()
    }
}

/// A stream fell behind. It goes on with the oldest item that is left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the stream fell behind, and {skipped} notifications were dropped")]
#[non_exhaustive]
pub struct Lagged {
    /// How many items were dropped.
    pub skipped: u64,
}
