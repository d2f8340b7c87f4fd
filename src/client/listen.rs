//! Subscriptions as the protocol has them. `watch` is the easier way.

use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::watch;

use super::{Call, Client};
use crate::connection::Tap;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{NotificationKind, SubscriptionFilter, method};
use crate::util::Background;

impl Client {
    /// Subscribes to changes of a resource, which arrive as notifications. The subscription is
    /// restored after a reconnection. In 2026-07-28 this sends nothing, and adds the resource to
    /// the next [`listen`](Self::listen).
    #[doc(alias = "Subscribe")]
    pub fn subscribe(&self, uri: impl Into<String>) -> Call<()> {
        let uri = uri.into();
        self.call(method::SUBSCRIBE, async |scope| {
            scope.connection().subscribe(uri, &scope.caller).await
        })
    }

    /// Undoes [`subscribe`](Self::subscribe).
    #[doc(alias = "Unsubscribe")]
    pub fn unsubscribe(&self, uri: impl Into<String>) -> Call<()> {
        let uri = uri.into();
        self.call(method::UNSUBSCRIBE, async |scope| {
            scope.connection().unsubscribe(uri, &scope.caller).await
        })
    }

    /// What [`subscribe`](Self::subscribe) has collected for the next [`listen`](Self::listen).
    #[doc(alias = "PendingSubscriptionFilter")]
    pub fn pending_subscription_filter(&self) -> SubscriptionFilter {
        self.core.connection.with_subscribed(SubscriptionFilter::new())
    }

    /// Has a 2026-07-28 server send changes to the [`on_notification`](Self::on_notification)
    /// callbacks, until it ends the subscription or this call is dropped. The first notification,
    /// [`Acknowledged`](NotificationKind::Acknowledged), says which it agreed to.
    ///
    /// This fails on a legacy server, and does not start again after a break.
    /// [`watch`](Self::watch) has neither drawback.
    #[doc(alias = "Listen")]
    pub fn listen(&self, filter: SubscriptionFilter) -> Call<()> {
        self.listen_with(filter, Arc::new(drop))
    }

    /// Runs [`listen`](Self::listen) in the background, until the guard is dropped.
    ///
    /// # Panics
    ///
    /// If called outside a tokio runtime.
    #[doc(alias = "ListenAsync")]
    pub fn listen_async(
        &self,
        filter: SubscriptionFilter,
        on_error: impl FnOnce(Error) + Send + 'static,
    ) -> ListenGuard {
        let (report, first_word) = watch::channel(None);
        let acknowledge = report.clone();
        let tap = Arc::new(move |kind| {
            if let NotificationKind::Acknowledged(agreed) = kind {
                acknowledge.send_replace(Some(Ok(agreed)));
            }
        });
        let listening = self.listen_with(filter, tap).map(move |outcome| {
            if let Err(error) = outcome {
                report.send_modify(|first_word| _ = first_word.get_or_insert(Err(error.clone())));
                if error.kind() != ErrorKind::Closed {
                    on_error(error);
                }
            }
        });
        ListenGuard { first_word, _task: Background::spawn(listening) }
    }

    fn listen_with(&self, filter: SubscriptionFilter, tap: Tap) -> Call<()> {
        self.call(method::LISTEN, async move |scope| {
            let filter = scope.connection().with_subscribed(filter);
            scope.connection().listen(&filter, tap, &scope.caller).await
        })
    }
}

/// Keeps a [`Client::listen_async`] running.
#[derive(Debug)]
#[must_use = "dropping the guard stops the subscription"]
pub struct ListenGuard {
    first_word: watch::Receiver<Option<Result<SubscriptionFilter>>>,
    _task: Background,
}

impl ListenGuard {
    /// Waits for the subscription to begin, and returns the part of the filter that the server
    /// agreed to.
    pub async fn acknowledged(&self) -> Result<SubscriptionFilter> {
        let word =
            self.first_word.clone().wait_for(Option::is_some).await.ok().and_then(|w| w.clone());
        word.unwrap_or_else(|| Err(unacknowledged()))
    }
}

pub(super) fn unacknowledged() -> Error {
    Error::new(ErrorKind::Cancelled, "the server ended the subscription before acknowledging it")
}
