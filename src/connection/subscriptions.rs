//! What the caller has asked to hear, and getting a server of either era to send it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::{Caller, Connection, Link, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::{LoggingLevel, Notification, NotificationKind, SubscriptionFilter, method};
use crate::util::{OnDrop, lock};

/// Hears the notifications of one subscription, beginning with its acknowledgement.
pub(crate) type Tap = Arc<dyn Fn(NotificationKind) + Send + Sync>;

/// What a new session must be told again.
#[derive(Default)]
pub(super) struct Wishes {
    pub level: Option<LoggingLevel>,
    subscribed: BTreeSet<String>,
    /// How many watches want each resource.
    watched: BTreeMap<String, usize>,
}

#[derive(Default)]
pub(super) struct Taps {
    /// By the id of their `listen` request.
    subscriptions: Mutex<BTreeMap<i64, Tap>>,
    /// Those that hear all that a session brings, by an id of their own.
    session: Mutex<BTreeMap<i64, Tap>>,
}

impl Taps {
    /// Taps request `id` until the result is dropped.
    pub fn subscription(&self, id: i64, caller: &Arc<Caller>, tap: &Tap) -> impl Sized + use<'_> {
        let (caller, tap) = (caller.clone(), tap.clone());
        let tap = Arc::new(move |kind| {
            if matches!(kind, NotificationKind::Acknowledged(_)) {
                caller.exempt();
            }
            tap(kind);
        });
        lock(&self.subscriptions).insert(id, tap);
        OnDrop::new(move || drop(lock(&self.subscriptions).remove(&id)))
    }

    pub fn deliver(&self, notification: &Notification) {
        let mut taps: Vec<Tap> = lock(&self.session).values().cloned().collect();
        if taps.is_empty() && lock(&self.subscriptions).is_empty() {
            return;
        }
        let kind = notification.kind();
        let id = match &kind {
            NotificationKind::Cancelled(cancelled) => Some(cancelled.request_id.clone()),
            _ => notification.subscription_id(),
        };
        taps.extend(id.and_then(|id| lock(&self.subscriptions).get(&id.as_number()?).cloned()));
        taps.iter().for_each(|tap| tap(kind.clone()));
    }
}

impl Connection {
    pub async fn set_level(
        self: &Arc<Self>,
        level: LoggingLevel,
        caller: &Arc<Caller>,
    ) -> Result<()> {
        if let Some(request) = self.link().await?.era.set_level(&level) {
            self.send(&request, caller).await?;
        }
        lock(&self.wishes).level = Some(level);
        Ok(())
    }

    pub async fn subscribe(self: &Arc<Self>, uri: String, caller: &Arc<Caller>) -> Result<()> {
        if self.link().await?.has(method::SUBSCRIBE) {
            self.send(&Request::about(method::SUBSCRIBE, &uri), caller).await?;
        }
        lock(&self.wishes).subscribed.insert(uri);
        Ok(())
    }

    pub async fn unsubscribe(self: &Arc<Self>, uri: String, caller: &Arc<Caller>) -> Result<()> {
        lock(&self.wishes).subscribed.remove(&uri);
        if self.link().await?.has(method::UNSUBSCRIBE) && !lock(&self.wishes).wants(&uri) {
            self.send(&Request::about(method::UNSUBSCRIBE, &uri), caller).await?;
        }
        Ok(())
    }

    /// `filter` with the subscribed resources added.
    pub fn with_subscribed(&self, filter: SubscriptionFilter) -> SubscriptionFilter {
        let mut uris = lock(&self.wishes).subscribed.clone();
        filter.uris().iter().for_each(|uri| _ = uris.remove(uri));
        uris.into_iter().fold(filter, SubscriptionFilter::resource)
    }

    /// Tells a new session what the last one knew.
    pub(super) async fn restore(self: &Arc<Self>, link: &Link, caller: &Arc<Caller>) -> Result<()> {
        let requests: Vec<Request> = {
            let wishes = lock(&self.wishes);
            let watched = wishes.watched.keys().filter(|_| link.offers_subscriptions());
            let uris: BTreeSet<_> = wishes.subscribed.iter().chain(watched).collect();
            let subscribes = uris.into_iter().map(|uri| Request::about(method::SUBSCRIBE, uri));
            wishes
                .level
                .iter()
                .flat_map(|level| link.era.set_level(level))
                .chain(subscribes)
                .collect()
        };
        for request in requests {
            match self.exchange(link, &request, caller, self.request_timeout()).await {
                Err(error) if error.is_retryable() && error.kind() != ErrorKind::Timeout => {
                    return Err(error);
                }
                Err(error) => {
                    tracing::warn!(%error, "the new session refused what the last one had")
                }
                Ok(_) => {}
            }
        }
        Ok(())
    }

    /// Runs one `subscriptions/listen` to its end.
    pub async fn listen(
        self: &Arc<Self>,
        filter: &SubscriptionFilter,
        tap: Tap,
        caller: &Arc<Caller>,
    ) -> Result<()> {
        self.link().await?.require(method::LISTEN)?;
        let torn_down = Arc::new(Notify::new());
        let signal = torn_down.clone();
        let tap = Arc::new(move |kind| match kind {
            NotificationKind::Cancelled(_) => signal.notify_one(),
            kind => tap(kind),
        });
        let request = Request { tap: Some(tap), ..Request::new(method::LISTEN) };
        let request = request.with("notifications", filter);
        tokio::select! {
            biased;
            response = self.send(&request, caller) => response.map(drop),
            () = torn_down.notified() => {
                Err(Error::new(ErrorKind::Cancelled, "the server cancelled the subscription"))
            }
        }
    }

    /// Has changes sent to `tap` in the way of the server's era, until some may have been missed.
    pub async fn hear(
        self: &Arc<Self>,
        filter: &SubscriptionFilter,
        tap: Tap,
        caller: &Arc<Caller>,
    ) -> Result<()> {
        let link = self.link().await?;
        if link.has(method::LISTEN) {
            return self.listen(filter, tap, caller).await;
        }
        let disturbed = self.disturbed.notified();
        let id = self.new_id();
        lock(&self.taps.session).insert(id, tap.clone());
        let _tapped = OnDrop::new(|| drop(lock(&self.taps.session).remove(&id)));

        // Like a modern server, leave out what is not on offer instead of failing.
        let agreed = link.offered_part(filter);
        for uri in agreed.uris() {
            self.send(&Request::about(method::SUBSCRIBE, uri), caller).await?;
        }
        // Any answer shows that the session is alive, or else has it healed.
        if agreed.uris().is_empty()
            && let Err(error) = self.send(&link.era.ping(), caller).await
            && error.kind() != ErrorKind::Rpc
        {
            return Err(error);
        }
        tap(NotificationKind::Acknowledged(agreed));
        disturbed.await;
        Ok(())
    }

    /// Keeps the filter's resources subscribed across sessions, until the result is dropped.
    pub fn keep_watching(
        self: &Arc<Self>,
        filter: &SubscriptionFilter,
        caller: &Arc<Caller>,
    ) -> impl Sized + use<> {
        let (this, uris, caller) = (self.clone(), filter.uris().to_vec(), caller.clone());
        for uri in &uris {
            *lock(&self.wishes).watched.entry(uri.clone()).or_default() += 1;
        }
        OnDrop::new(move || {
            let link = this.live_link().filter(|link| link.has(method::UNSUBSCRIBE));
            for uri in uris {
                lock(&this.wishes).unwatch(&uri);
                if let Some(link) = link.clone().filter(|link| link.offers_subscriptions()) {
                    this.chores.spawn(this.clone().let_go(link, uri, caller.clone()));
                }
            }
        })
    }

    /// Unsubscribes from a resource, unless somebody wants it.
    async fn let_go(self: Arc<Self>, link: Arc<Link>, uri: String, caller: Arc<Caller>) {
        let is_wanted = || lock(&self.wishes).wants(&uri);
        let send = async |method| {
            let request = Request::about(method, &uri);
            let _ = self.exchange(&link, &request, &caller, self.request_timeout()).await;
        };
        if is_wanted() {
            return;
        }
        send(method::UNSUBSCRIBE).await;
        // A subscription that was made meanwhile may have reached the server first.
        if is_wanted() {
            send(method::SUBSCRIBE).await;
            self.disturb();
        }
    }
}

impl Wishes {
    fn unwatch(&mut self, uri: &str) {
        match self.watched.get_mut(uri) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.watched.remove(uri)),
        }
    }

    fn wants(&self, uri: &str) -> bool {
        self.watched.contains_key(uri) || self.subscribed.contains(uri)
    }
}
