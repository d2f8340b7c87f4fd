//! Tells subscribers of a registry's changes. Repeats that wait for a slow client count as one.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};

use futures::stream::{self, BoxStream, StreamExt};
use serde_json::json;
use tokio::sync::Notify;

use crate::protocol::{Notification, SubscriptionFilter, method};
use crate::util::lock;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Tools,
    Prompts,
    Resources,
    Updated(String),
}

#[derive(Default)]
pub struct Watchers(Mutex<Vec<Weak<Watcher>>>);

struct Watcher {
    wanted: BTreeSet<Change>,
    pending: Mutex<BTreeSet<Change>>,
    changed: Notify,
}

impl Watchers {
    pub fn watch(&self, filter: SubscriptionFilter) -> BoxStream<'static, Notification> {
        let lists = [
            filter.tools_list_changed.filter(|on| *on).map(|_| Change::Tools),
            filter.prompts_list_changed.filter(|on| *on).map(|_| Change::Prompts),
            filter.resources_list_changed.filter(|on| *on).map(|_| Change::Resources),
        ];
        let uris = filter.resource_subscriptions.into_iter().flatten().map(Change::Updated);
        let wanted = lists.into_iter().flatten().chain(uris).collect();
        let watcher =
            Arc::new(Watcher { wanted, pending: Mutex::default(), changed: Notify::new() });
        let mut all = lock(&self.0);
        if all.len() == all.capacity() {
            all.retain(|watcher| watcher.strong_count() > 0);
        }
        all.push(Arc::downgrade(&watcher));
        let batches = stream::unfold(watcher, |watcher| async {
            watcher.changed.notified().await;
            let pending = std::mem::take(&mut *lock(&watcher.pending));
            Some((stream::iter(pending), watcher))
        });
        batches.flatten().map(notification).boxed()
    }

    pub fn announce(&self, change: &Change) {
        for watcher in lock(&self.0).iter().filter_map(Weak::upgrade) {
            if watcher.wanted.contains(change) {
                lock(&watcher.pending).insert(change.clone());
                watcher.changed.notify_one();
            }
        }
    }
}

fn notification(change: Change) -> Notification {
    match change {
        Change::Tools => Notification::new(method::TOOLS_CHANGED, None),
        Change::Prompts => Notification::new(method::PROMPTS_CHANGED, None),
        Change::Resources => Notification::new(method::RESOURCES_CHANGED, None),
        Change::Updated(uri) => {
            Notification::new(method::RESOURCE_UPDATED, Some(json!({"uri": uri}).into()))
        }
    }
}
