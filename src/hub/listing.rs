//! What one server has.

use std::collections::HashSet;
use std::sync::Arc;

use super::index::{Index, same};
use super::template;
use crate::protocol::{Prompt, Resource, ResourceTemplate, Tool};

/// Clones share the lists.
#[derive(Clone, Default)]
pub(super) struct Listing {
    pub tools: Arc<Index<Tool>>,
    pub prompts: Arc<Index<Prompt>>,
    pub resources: Arc<Resources>,
    pub instructions: Option<Arc<str>>,
}

/// One of a listing's lists.
pub(super) enum Part {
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

#[derive(Default, PartialEq)]
pub(super) struct Resources {
    pub listed: Vec<Resource>,
    pub templates: Vec<ResourceTemplate>,
    uris: HashSet<String>,
}

impl Resources {
    pub fn new(listed: Vec<Resource>, templates: Vec<ResourceTemplate>) -> Self {
        let uris = listed.iter().map(|resource| resource.uri.clone()).collect();
        Self { listed, templates, uris }
    }

    /// How well these cover a URI, if they do. A listed URI ranks above every template.
    pub fn rank(&self, uri: &str) -> Option<usize> {
        if self.uris.contains(uri) {
            return Some(usize::MAX);
        }
        self.templates.iter().filter_map(|it| template::specificity(&it.uri_template, uri)).max()
    }
}
