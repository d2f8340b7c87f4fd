//! The entries of a registry, and of those that it includes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use super::prompt::PromptEntry;
use super::resource::{ResourceEntry, TemplateEntry};
use super::tool::entry::ToolEntry;
use super::watchers::{Change, Watchers};
use crate::util::lock;

pub type Table<E> = BTreeMap<String, Arc<E>>;

/// An entry may be dropped only after the lock is released, since it owns a handler.
#[derive(Default)]
pub struct Catalog {
    own: Mutex<Tables>,
    /// Only a server's private catalog includes others, so there are no cycles.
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

    /// Offers the entries of `other` too, whatever they are at the time.
    pub fn include(self: &Arc<Self>, other: &Arc<Self>) {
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
    }

    pub fn has_resources(&self) -> bool {
        self.any::<ResourceEntry>(|_| true) || self.any::<TemplateEntry>(|_| true)
    }

    pub fn announce(&self, change: &Change) {
        let includers: Vec<_> = lock(&self.includers).iter().filter_map(Weak::upgrade).collect();
        includers.iter().for_each(|includer| includer.watchers.announce(change));
        self.watchers.announce(change);
    }

    fn find_included<E: Entry>(&self, key: &str) -> Option<Arc<E>> {
        lock(&self.included).iter().find_map(|other| other.find(key))
    }
}
