//! The tools, prompts and resources that one server has listed.

pub mod fetch;
pub mod names;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use crate::error::excerpt;
use crate::protocol::{Prompt, Resource, ResourceTemplate, Tool};
use crate::uri_template::UriTemplate;

/// All that one server has. Clones share the lists.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    pub tools: Arc<Index<Tool>>,
    pub prompts: Arc<Index<Prompt>>,
    pub resources: Arc<Resources>,
    pub instructions: Option<Arc<str>>,
    /// These are the lists of a server that was replaced, shown until its successor has its own.
    pub is_inherited: bool,
}

/// One of a listing's lists.
pub(crate) enum Part {
    Tools(Index<Tool>),
    Prompts(Index<Prompt>),
    Resources(Resources),
}

impl Listing {
    /// Returns whether that changed anything.
    pub fn set(&mut self, part: Part) -> bool {
        match part {
            Part::Tools(tools) => replace(&mut self.tools, tools),
            Part::Prompts(prompts) => replace(&mut self.prompts, prompts),
            Part::Resources(resources) => replace(&mut self.resources, resources),
        }
    }
}

/// Keeps the old allocation if nothing changed, so that later comparisons take one step.
fn replace<T: PartialEq>(old: &mut Arc<T>, new: T) -> bool {
    let new = Arc::new(new);
    let differs = !same(old, &new);
    if differs {
        *old = new;
    }
    differs
}

#[derive(Default)]
pub(crate) struct Resources {
    pub listed: Vec<Resource>,
    pub templates: Vec<ResourceTemplate>,
    uris: HashSet<String>,
    /// One for each template. It is compiled for the first URI that starts as the template does.
    matchers: Vec<OnceLock<Option<Box<UriTemplate>>>>,
}

impl Resources {
    pub fn new(listed: Vec<Resource>, templates: Vec<ResourceTemplate>) -> Self {
        let uris = listed.iter().map(|resource| resource.uri.clone()).collect();
        let matchers = templates.iter().map(|_| OnceLock::new()).collect();
        Self { listed, templates, uris, matchers }
    }

    /// How well these cover a URI, if they do. A listed URI ranks above every template.
    pub fn rank(&self, uri: &str) -> Option<usize> {
        if self.uris.contains(uri) {
            return Some(usize::MAX);
        }
        let ranks = self.templates.iter().zip(&self.matchers).filter_map(|(template, matcher)| {
            let text = &template.uri_template;
            uri.strip_prefix(text.split('{').next()?)?;
            let matcher =
                matcher.get_or_init(|| UriTemplate::new(text).ok().map(Box::new)).as_ref()?;
            matcher.matches(uri).map(|_| matcher.fixed_length)
        });
        ranks.max()
    }
}

impl PartialEq for Resources {
    fn eq(&self, other: &Self) -> bool {
        self.listed == other.listed && self.templates == other.templates
    }
}

/// Where a merged name leads.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Route {
    server: Arc<str>,
    name: String,
}

impl Route {
    /// The server's name.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The name by which that server knows the tool or prompt.
    pub fn name(&self) -> &str {
        &self.name
    }
}

pub(crate) trait Item: Clone {
    fn name(&self) -> &str;

    fn rename(&mut self, name: String);
}

impl Item for Tool {
    fn name(&self) -> &str {
        &self.name
    }

    fn rename(&mut self, name: String) {
        self.name = name;
    }
}

impl Item for Prompt {
    fn name(&self) -> &str {
        &self.name
    }

    fn rename(&mut self, name: String) {
        self.name = name;
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Named<T> {
    pub merged_name: String,
    pub route: Route,
    /// As its server sent it.
    pub item: T,
}

impl<T: Item> Named<T> {
    /// A copy of the item, under its merged name.
    pub fn merged(&self) -> T {
        let mut item = self.item.clone();
        item.rename(self.merged_name.clone());
        item
    }
}

/// One server's tools or prompts under their merged names, in the server's own order.
pub(crate) struct Index<T> {
    items: Vec<Arc<Named<T>>>,
    /// Built at the first look-up, which many servers of a large hub never get.
    by_name: OnceLock<HashMap<String, Arc<Named<T>>>>,
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    by_own_name: OnceLock<HashMap<String, Arc<Named<T>>>>,
}

impl<T: Item> Index<T> {
    pub fn new(server: &Arc<str>, items: Vec<T>) -> Self {
        let merged = names::merge(&names::prefix(server), items.iter().map(Item::name));
        let named = items.into_iter().zip(merged).filter_map(|(item, merged_name)| {
            if merged_name.is_none() {
                tracing::warn!(server = &**server, name = excerpt(item.name()), "a name is taken");
            }
            let route = Route { server: server.clone(), name: item.name().to_owned() };
            Some(Arc::new(Named { merged_name: merged_name?, route, item }))
        });
        named.collect()
    }

    pub fn get(&self, merged_name: &str) -> Option<&Arc<Named<T>>> {
        let build =
            || self.iter().map(|named| (named.merged_name.clone(), Arc::clone(named))).collect();
        self.by_name.get_or_init(build).get(merged_name)
    }

    #[cfg(feature = "server")]
    pub fn get_unmerged(&self, name: &str) -> Option<&Arc<Named<T>>> {
        let build =
            || self.iter().map(|named| (named.item.name().to_owned(), Arc::clone(named))).collect();
        self.by_own_name.get_or_init(build).get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Named<T>>> {
        self.items.iter()
    }

    pub fn merged(&self) -> impl Iterator<Item = T> {
        self.iter().map(|named| named.merged())
    }

    pub fn as_sent(&self) -> impl Iterator<Item = &T> {
        self.iter().map(|named| &named.item)
    }
}

impl<T> FromIterator<Arc<Named<T>>> for Index<T> {
    fn from_iter<I: IntoIterator<Item = Arc<Named<T>>>>(items: I) -> Self {
        let (by_name, by_own_name) = Default::default();
        Self { items: Vec::from_iter(items), by_name, by_own_name }
    }
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<T: PartialEq> PartialEq for Index<T> {
    fn eq(&self, other: &Self) -> bool {
        self.items.len() == other.items.len()
            && self.items.iter().zip(&other.items).all(|(ours, theirs)| same(ours, theirs))
    }
}

/// Compares by content, unless both are one allocation.
pub(crate) fn same<T: PartialEq + ?Sized>(a: &Arc<T>, b: &Arc<T>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}
