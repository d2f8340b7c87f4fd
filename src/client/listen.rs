//! Subscriptions as the protocol has them. `watch` is the easier way.

use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::watch;

use super::call::Call;
use super::client::Client;
use super::steps::watch::unacknowledged;
use super::steps::{Plan, perform};
use crate::connection::{Request, Tap};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{NotificationKind, SubscriptionFilter, method};
use crate::runtime::AbortOnDropHandle;
use crate::util::spawn;

impl Client {
    /// Subscribes to changes of a resource, which arrive as notifications. The subscription is
    /// restored after a reconnection. In 2026-07-28 this sends nothing, and adds the resource to
    /// the next [`listen`](Self::listen).
    #[doc(alias = "Subscribe")]
    pub fn subscribe(&self, uri: impl Into<String>) -> Call<()> {
        self.request_call(
            Ok(Request::about(method::SUBSCRIBE, &uri.into())),
            Plan::SessionSetting,
            |_, _| Ok(()),
        )
    }

    /// Undoes [`subscribe`](Self::subscribe).
    #[doc(alias = "Unsubscribe")]
    pub fn unsubscribe(&self, uri: impl Into<String>) -> Call<()> {
        self.request_call(
            Ok(Request::about(method::UNSUBSCRIBE, &uri.into())),
            Plan::SessionSetting,
            |_, _| Ok(()),
        )
    }

    /// What [`subscribe`](Self::subscribe) has collected for the next [`listen`](Self::listen).
    #[doc(alias = "PendingSubscriptionFilter")]
    pub fn pending_subscription_filter(&self) -> SubscriptionFilter {
        self.core.connection.subscriptions().with_subscribed(SubscriptionFilter::new())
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
        let (report, beginning) = watch::channel(None);
        let acknowledge = report.clone();
        let tap = Arc::new(move |kind| {
            if let NotificationKind::Acknowledged(agreed) = kind {
                acknowledge.send_replace(Some(Ok(agreed)));
            }
        });
        let listening = self.listen_with(filter, tap).map(move |outcome| {
            if let Err(error) = outcome {
                report.send_modify(|beginning| _ = beginning.get_or_insert(Err(error.clone())));
                if error.kind() != ErrorKind::Closed {
                    on_error(error);
                }
            }
        });
        ListenGuard { beginning, _task: spawn(listening) }
    }

    fn listen_with(&self, filter: SubscriptionFilter, tap: Tap) -> Call<()> {
        self.new_call(method::LISTEN, async move |scope| {
            let filter = scope.connection().subscriptions().with_subscribed(filter);
            let request = Request::new(method::LISTEN).with("notifications", &filter);
            perform(&scope, request, Plan::Listen(tap)).await.map(drop)
        })
    }
}

/// Keeps a [`Client::listen_async`] running.
#[derive(Debug)]
#[must_use = "dropping the guard stops the subscription"]
pub struct ListenGuard {
    beginning: watch::Receiver<Option<Result<SubscriptionFilter>>>,
    _task: AbortOnDropHandle<()>,
}

impl ListenGuard {
    /// Waits for the subscription to begin, and returns the part of the filter that the server
    /// agreed to.
    pub async fn acknowledged(&self) -> Result<SubscriptionFilter> {
        let word =
            self.beginning.clone().wait_for(Option::is_some).await.ok().and_then(|w| w.clone());
        word.unwrap_or_else(|| Err(unacknowledged()))
    }
}
