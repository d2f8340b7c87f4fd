//! The entries of a registry and of those that it includes, and the subscribers to their changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};

use futures::stream::{self, BoxStream, StreamExt};
use serde_json::json;
use tokio::sync::Notify;

use super::prompt::PromptEntry;
use super::resource::{ResourceEntry, TemplateEntry};
use super::tool::ToolEntry;
use crate::protocol::{Notification, SubscriptionFilter, method};
use crate::util::lock;

pub type Table<E> = BTreeMap<String, Arc<E>>;

/// An entry may be dropped only after the lock is released, since it owns a handler.
#[derive(Default)]
pub struct Catalog {
    own: Mutex<Tables>,
    /// [`include`](Self::include) keeps these free of circles.
    included: Mutex<Vec<Arc<Catalog>>>,
    includers: Mutex<Vec<Weak<Catalog>>>,
    pub watchers: Watchers,
}

#[derive(Default)]
pub struct Tables {
    tools: Table<ToolEntry>,
    prompts: Table<PromptEntry>,
    resources: Table<ResourceEntry>,
    templates: Table<TemplateEntry>,
}

/// A kind of entry.
pub trait Entry: Sized {
    const CHANGE: Change;

    fn table(tables: &mut Tables) -> &mut Table<Self>;
}

macro_rules! entries {
    ($($entry:ty: $table:ident, $change:ident;)*) => {$(
        impl Entry for $entry {
            const CHANGE: Change = Change::$change;

            fn table(tables: &mut Tables) -> &mut Table<Self> {
                &mut tables.$table
            }
        }
    )*};
}

entries! {
    ToolEntry: tools, Tools;
    PromptEntry: prompts, Prompts;
    ResourceEntry: resources, Resources;
    TemplateEntry: templates, Resources;
}

impl Catalog {
    pub fn find<E: Entry>(&self, key: &str) -> Option<Arc<E>> {
        let own = E::table(&mut lock(&self.own)).get(key).cloned();
        own.or_else(|| self.find_included(key))
    }

    /// Where keys clash the catalog's own entry wins, and then the one that was included first.
    pub fn all<E: Entry>(&self) -> Table<E> {
        let included = lock(&self.included).clone();
        let mut all: Table<E> = included.iter().rev().flat_map(|other| other.all()).collect();
        all.extend(E::table(&mut lock(&self.own)).clone());
        all
    }

    pub fn any<E: Entry>(&self, condition: fn(&E) -> bool) -> bool {
        let own = E::table(&mut lock(&self.own)).values().any(|entry| condition(entry));
        own || lock(&self.included).iter().any(|other| other.any(condition))
    }

    /// `false` if the key is taken.
    pub fn insert<E: Entry>(&self, key: &str, entry: E) -> bool {
        let mut own = lock(&self.own);
        if E::table(&mut own).contains_key(key) || self.find_included::<E>(key).is_some() {
            return false;
        }
        E::table(&mut own).insert(key.to_owned(), Arc::new(entry));
        drop(own);
        self.announce(&E::CHANGE);
        true
    }

    pub fn remove<E: Entry>(&self, key: &str) -> bool {
        let removed = E::table(&mut lock(&self.own)).remove(key);
        removed.inspect(|_| self.announce(&E::CHANGE)).is_some()
    }

    /// Gives the table that was there. Nothing is announced.
    pub fn replace<E: Entry>(&self, table: Table<E>) -> Table<E> {
        std::mem::replace(E::table(&mut lock(&self.own)), table)
    }

    /// A key of this kind that both catalogs have.
    pub fn clash<E: Entry>(&self, other: &Self) -> Option<String> {
        other.all::<E>().into_keys().find(|key| self.find::<E>(key).is_some())
    }

    /// Offers the entries of `other` too, whatever they are at the time. `false` if this catalog
    /// would then include itself.
    pub fn include(self: &Arc<Self>, other: &Arc<Self>) -> bool {
        // Otherwise two catalogs could include each other at the same moment.
        static INCLUDING: Mutex<()> = Mutex::new(());
        let _one_at_a_time = lock(&INCLUDING);
        if other.reaches(self) {
            return false;
        }
        lock(&self.included).push(other.clone());
        let mut includers = lock(&other.includers);
        includers.retain(|includer| includer.strong_count() > 0);
        includers.push(Arc::downgrade(self));
        drop(includers);
        self.announce(&Change::Tools);
        if other.any::<PromptEntry>(|_| true) {
            self.announce(&Change::Prompts);
        }
        if other.has_resources() {
            self.announce(&Change::Resources);
        }
        true
    }

    pub fn has_resources(&self) -> bool {
        self.any::<ResourceEntry>(|_| true) || self.any::<TemplateEntry>(|_| true)
    }

    pub fn announce(&self, change: &Change) {
        let includers: Vec<_> = lock(&self.includers).iter().filter_map(Weak::upgrade).collect();
        includers.iter().for_each(|includer| includer.announce(change));
        self.watchers.announce(change);
    }

    fn reaches(&self, target: &Self) -> bool {
        std::ptr::eq(self, target) || lock(&self.included).iter().any(|other| other.reaches(target))
    }

    fn find_included<E: Entry>(&self, key: &str) -> Option<Arc<E>> {
        lock(&self.included).iter().find_map(|other| other.find(key))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Tools,
    Prompts,
    Resources,
    Updated(String),
}

/// The subscribers to a registry's changes. Repeats that wait for a slow client count as one.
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
