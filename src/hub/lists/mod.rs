//! What one server has.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::index::{Index, same};
use crate::protocol::{Prompt, Resource, ResourceTemplate, Tool};
use crate::uri_template::UriTemplate;

/// Clones share the lists.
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
