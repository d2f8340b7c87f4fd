//! What the caller has asked to hear, and who is told of each notification.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use tokio::sync::Notify;

use super::request::Tap;
use crate::protocol::{LoggingLevel, Notification, NotificationKind, SubscriptionFilter};
use crate::util::lock;

/// How many resources are subscribed to, or unsubscribed from, at once.
pub(crate) const AT_ONCE: usize = 8;

#[derive(Default)]
pub(crate) struct Subscriptions {
    settings: Mutex<SessionSettings>,
    /// By the id of their `listen` request.
    listens: Mutex<BTreeMap<i64, Tap>>,
    /// The watches on a session, which brings all its notifications on one stream.
    watches: Mutex<BTreeMap<i64, Tap>>,
    /// Wakes the watches when notifications may have been lost.
    pub gaps: Notify,
}

/// What a new session must be told again.
#[derive(Default)]
struct SessionSettings {
    level: Option<LoggingLevel>,
    subscribed: BTreeSet<String>,
    /// The ids of the watches that want each resource.
    watched: BTreeMap<String, BTreeSet<i64>>,
}

impl Subscriptions {
    pub fn level(&self) -> Option<LoggingLevel> {
        lock(&self.settings).level.clone()
    }

    pub fn set_level(&self, level: LoggingLevel) {
        lock(&self.settings).level = Some(level);
    }

    pub fn subscribe(&self, uri: String) {
        lock(&self.settings).subscribed.insert(uri);
    }

    pub fn unsubscribe(&self, uri: &str) {
        lock(&self.settings).subscribed.remove(uri);
    }

    pub fn watch(&self, id: i64, uris: &[String]) {
        let watched = &mut lock(&self.settings).watched;
        uris.iter().for_each(|uri| _ = watched.entry(uri.clone()).or_default().insert(id));
    }

    pub fn unwatch(&self, id: i64, uris: &[String]) {
        let watched = &mut lock(&self.settings).watched;
        for uri in uris {
            if watched.get_mut(uri).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                watched.remove(uri);
            }
        }
    }

    pub fn wants(&self, uri: &str) -> bool {
        let settings = lock(&self.settings);
        settings.watched.contains_key(uri) || settings.subscribed.contains(uri)
    }

    /// The resources that a new session must be subscribed to.
    pub(super) fn to_restore(&self, with_watched: bool) -> BTreeSet<String> {
        let settings = lock(&self.settings);
        let watched = settings.watched.keys().filter(|_| with_watched);
        settings.subscribed.iter().chain(watched).cloned().collect()
    }

    /// `filter` with the subscribed resources added.
    pub fn with_subscribed(&self, filter: SubscriptionFilter) -> SubscriptionFilter {
        let mut uris = lock(&self.settings).subscribed.clone();
        filter.uris().iter().for_each(|uri| _ = uris.remove(uri));
        uris.into_iter().fold(filter, SubscriptionFilter::resource)
    }

    /// Sets or removes the tap of a `listen` request.
    pub(super) fn tap_listen(&self, id: i64, tap: Option<Tap>) {
        set(&self.listens, id, tap);
    }

    /// Sets or removes the tap of a watch on a session.
    pub fn tap_session(&self, id: i64, tap: Option<Tap>) {
        set(&self.watches, id, tap);
    }

    pub(super) fn deliver(&self, notification: &Notification) {
        if lock(&self.watches).is_empty() && lock(&self.listens).is_empty() {
            return;
        }
        let kind = notification.kind();
        let listen = match &kind {
            NotificationKind::Cancelled(cancelled) => Some(cancelled.request_id.clone()),
            _ => notification.subscription_id(),
        };
        let mut taps: Vec<Tap> = match &kind {
            NotificationKind::ResourceUpdated(updated) => {
                let (ids, watches) = (self.watches_of(&updated.uri), lock(&self.watches));
                ids.iter().filter_map(|id| watches.get(id)).cloned().collect()
            }
            _ => lock(&self.watches).values().cloned().collect(),
        };
        taps.extend(listen.and_then(|id| lock(&self.listens).get(&id.as_number()?).cloned()));
        taps.iter().for_each(|tap| tap(kind.clone()));
    }

    /// Whether watch `id` wants `uri`, or a resource that it is a part of.
    pub fn is_watched_by(&self, id: i64, uri: &str) -> bool {
        let watched = &lock(&self.settings).watched;
        wholes(uri).filter_map(|whole| watched.get(whole)).any(|ids| ids.contains(&id))
    }

    fn watches_of(&self, uri: &str) -> BTreeSet<i64> {
        let watched = &lock(&self.settings).watched;
        wholes(uri).filter_map(|whole| watched.get(whole)).flatten().copied().collect()
    }
}

fn set(taps: &Mutex<BTreeMap<i64, Tap>>, id: i64, tap: Option<Tap>) {
    let _dropped_unlocked = match tap {
        Some(tap) => lock(taps).insert(id, tap),
        None => lock(taps).remove(&id),
    };
}

/// `uri` and each resource that it is a part of: its start, up to or through any separator.
fn wholes(uri: &str) -> impl Iterator<Item = &str> {
    let ends = uri.match_indices(['/', '#', '?']).flat_map(|(at, _)| [at, at + 1]);
    ends.filter_map(|end| uri.get(..end)).chain([uri])
}
